"""Memory that compiled code knows only by its addresses."""

from __future__ import annotations

import ctypes

import numpy as np

from labkit.vgpu.isa.record import Record

_CACHE_LINE = 64
#: Small tables are cut from a slab, since a launch needs a dozen and each allocation costs microseconds.
_SLAB_BYTES = 2**15


class Buffers:
    """Keeps memory alive for as long as the engine may use it."""

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._slab: bytearray | np.ndarray = bytearray()
        self._start = self._used = 0

    def keep(self, owner: object) -> None:
        self._kept.append(owner)

    def address(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def zeros(self, size: int) -> int:
        """The address of new bytes. They start on a cache line, as vector instructions like."""
        if self._used + size >= len(self._slab):
            # NumPy leaves the pages of a large table untouched until they are used.
            self._slab = (
                np.zeros(size + 2 * _CACHE_LINE, np.uint8)
                if size + 2 * _CACHE_LINE >= _SLAB_BYTES
                else bytearray(_SLAB_BYTES)
            )
            self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._slab))  # type: ignore[arg-type]
            self._used = -self._start % _CACHE_LINE
            self._kept.append(self._slab)
        address = self._start + self._used
        self._used += size + -size % _CACHE_LINE
        return address

    def holding(self, contents: bytes) -> int:
        """The address of a copy."""
        at = (address := self.zeros(len(contents))) - self._start
        memoryview(self._slab)[at : at + len(contents)] = contents  # type: ignore[arg-type]
        return address

    def table(self, kind: type[Record], length: int) -> int:
        """The address of a new table of zeroed records."""
        return self.zeros(length * ctypes.sizeof(kind))

    def words(self, rows: int, columns: int) -> tuple[int, np.ndarray]:
        """A new table of zeros: its address, and an array of it that keeps it alive."""
        address = self.zeros(8 * rows * columns)
        return address, np.ndarray((rows, columns), np.int64, self._slab, address - self._start)

    def release(self) -> None:
        self._kept.clear()
        self._slab = bytearray()
