"""Memory that compiled code knows only by its addresses."""

from __future__ import annotations

import ctypes
from typing import TypeVar

import numpy as np

from labkit.vgpu.isa.record import Record

_R = TypeVar("_R", bound=Record)

_CACHE_LINE = 64
#: Small tables are cut from a slab, since a launch needs a dozen and each allocation costs microseconds.
_SLAB_BYTES = 2**13
#: NumPy leaves the pages of a table this large untouched until they are used.
_LARGE = 2**17


def address_of_bytes(data: bytearray | np.ndarray) -> int:
    """A tenth of the cost of NumPy's `ctypes.data`. They must be writable, and not empty."""
    return ctypes.addressof(ctypes.c_char.from_buffer(data))  # type: ignore[arg-type]


def bytes_at(address: int, size: int) -> np.ndarray:
    """The engine's own memory, in place."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)) if size else b"", np.uint8)


class Buffers:
    """Keeps memory alive for as long as the engine may use it."""

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._slabs: list[memoryview] = []
        self._saved: list[tuple[memoryview, bytes]] = []
        self._start = self._used = self._size = 0

    def keep(self, owner: object) -> None:
        self._kept.append(owner)

    def address(self, array: np.ndarray) -> int:
        """`restore` leaves it alone."""
        self._kept.append(array)
        return array.ctypes.data

    def zeros(self, size: int) -> int:
        """The address of new bytes. They start on a cache line, as vector instructions like."""
        if self._used + size >= self._size:
            self._size = max(size + 2 * _CACHE_LINE, _SLAB_BYTES)
            slab = np.zeros(self._size, np.uint8) if size >= _LARGE else bytearray(self._size)
            self._start = address_of_bytes(slab)
            self._used = -self._start % _CACHE_LINE
            self._slabs.append(memoryview(slab))  # type: ignore[arg-type]
        address = self._start + self._used
        self._used += size + -size % _CACHE_LINE
        return address

    def view(self, size: int) -> tuple[int, memoryview]:
        """New bytes: their address, and a view that keeps them alive."""
        at = (address := self.zeros(size)) - self._start
        return address, self._slabs[-1][at : at + size]

    def holding(self, contents: bytes) -> int:
        """The address of a copy."""
        address, view = self.view(len(contents))
        view[:] = contents
        return address

    def record(self, kind: type[_R]) -> _R:
        return kind.from_buffer(self.view(ctypes.sizeof(kind))[1])

    def table(self, kind: type[Record], length: int) -> int:
        """The address of a new table of zeroed records."""
        return self.zeros(length * ctypes.sizeof(kind))

    def words(self, rows: int, columns: int) -> tuple[int, np.ndarray]:
        """A new table of zeros: its address, and an array of it that keeps it alive."""
        address, view = self.view(8 * rows * columns)
        return address, np.ndarray((rows, columns), np.int64, view)

    def save(self) -> None:
        self._saved = [(slab, bytes(slab)) for slab in self._slabs]

    def restore(self) -> None:
        """Put every table back as it was at `save`."""
        for slab, contents in self._saved:
            slab[:] = contents

    def release(self) -> None:
        self._kept.clear()
        self._slabs.clear()
        self._size = 0
