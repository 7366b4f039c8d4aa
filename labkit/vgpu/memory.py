"""The virtual GPU's address space."""

from __future__ import annotations

import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labkit.vgpu.heap import Heap
from labkit.vgpu.isa.addresses import DEVICE_RESERVATION_BITS, DEVICE_WINDOW, Space
from labkit.vgpu.isa.record import dtype_of
from labkit.vgpu.state.records import Region
from labkit.vgpu.textures import Textures

Kind = Literal["device", "constant", "pinned", "write-combined", "mapped", "registered", "managed"]

REGION = dtype_of(Region)
#: A Region's fields in their order. One call packs them faster than ctypes sets each.
_ROW = struct.Struct(f"{len(Region._fields_)}q")
LARGEST_ALLOCATION = 2 ** (DEVICE_RESERVATION_BITS - 1)
#: This many freed allocations keep their addresses, so that a late access can be named.
_QUARANTINE = 256
_PAGE, _CACHE_LINE = 4096, 64
_NO_BYTES = np.zeros(0, np.uint8)


class OutOfMemory(MemoryError):
    pass


class InvalidAddress(ValueError):
    pass


def device_address(number: int) -> int:
    """Where the region of that number starts: in the middle of its reservation."""
    return DEVICE_WINDOW + (2 * number + 1) * LARGEST_ALLOCATION


def is_device_address(address: int) -> bool:
    """Whether an address can only be the virtual GPU's."""
    return address >= DEVICE_WINDOW


def _zeros(size: int, padding: int = 0) -> np.ndarray:
    storage = np.zeros(size + 2 * padding + _CACHE_LINE, np.uint8)
    start = -storage.ctypes.data % (padding or _CACHE_LINE) + padding
    return storage[start : start + size]


def _address(data: np.ndarray | None) -> int:
    return 0 if data is None else data.ctypes.data


@dataclass(eq=False)
class Allocation:
    number: int
    address: int
    size: int
    kind: Kind
    data: np.ndarray
    #: A flag for each byte, while some have never been written.
    written: np.ndarray | None = None
    #: The name of a `__device__` or `__constant__` variable.
    name: str = ""
    freed: bool = False

    @property
    def on_host(self) -> bool:
        return self.kind not in ("device", "constant")


class Memory:
    def __init__(self) -> None:
        self.allocations: list[Allocation] = []
        self.host_allocations: list[Allocation] = []
        self.used_bytes = 0
        self.heap, self.textures = Heap(), Textures()
        self.lock = threading.RLock()
        self._regions = bytearray()
        self._changed: set[int] = set()
        self._freed: deque[int] = deque()
        self._dropped: list[object] = []
        #: Gives the bytes of a host kind, and their address, where another process has to see them.
        self.host_allocator: Callable[[int], tuple[np.ndarray, int]] | None = None

    @classmethod
    def restore(cls, allocations: Iterable[Allocation], count: int) -> Memory:
        """Memory that has made `count` allocations, and holds these under their own numbers and addresses."""
        memory, nothing = cls(), np.zeros(0, np.uint8)
        memory.allocations = [
            Allocation(n, device_address(n), 0, "device", nothing, freed=True) for n in range(count)
        ]
        for allocation in allocations:
            memory.allocations[allocation.number] = allocation
            memory._mark_changed(allocation)
        live = [item for item in memory.allocations if not item.freed]
        memory.host_allocations = [item for item in live if item.on_host]
        memory.used_bytes = sum(item.size for item in live)
        return memory

    def allocate(
        self, size: int, kind: Kind = "device", *, limit: int | None = None, name: str = ""
    ) -> Allocation:
        """Fresh device memory counts as unwritten; variables and the host's kinds do not."""
        self._require_room(size, limit)
        if self.host_allocator and kind not in ("device", "constant"):
            data, address = self.host_allocator(size)
            return self._enter(data, kind, None, name, address)
        # With a page to spare on each side, a small overrun of a host kind reaches no neighbour.
        padding = 0 if kind in ("device", "constant") else _PAGE
        written = np.zeros(size, np.uint8) if kind == "device" and size and not name else None
        return self._enter(_zeros(size, padding), kind, written, name)

    def _require_room(self, size: int, limit: int | None) -> None:
        room = min(LARGEST_ALLOCATION, LARGEST_ALLOCATION if limit is None else limit - self.used_bytes)
        if not 0 <= size <= room:
            raise OutOfMemory(
                f"Cannot allocate {size:,} bytes on the virtual GPU: {max(room, 0):,} are free."
            )

    def take_over(self, data: np.ndarray, *, limit: int | None = None) -> Allocation:
        self._require_room(data.size, limit)
        return self._enter(data, "device", None, "")

    def register(self, data: np.ndarray, kind: Kind = "registered", address: int | None = None) -> Allocation:
        """Let kernels reach bytes that the host owns. `address` is theirs in another process's mapping."""
        return self._enter(data, kind, None, "", address)

    def _enter(
        self, data: np.ndarray, kind: Kind, written: np.ndarray | None, name: str, address: int | None = None
    ) -> Allocation:
        with self.lock:
            number = self._freed.popleft() if len(self._freed) > _QUARANTINE else len(self.allocations)
            allocation = Allocation(number, device_address(number), data.size, kind, data, written, name)
            if allocation.on_host:
                allocation.address = address or data.ctypes.data
                self.host_allocations.append(allocation)
            self.allocations[number : number + 1] = [allocation]
            self.used_bytes += allocation.size
            self._mark_changed(allocation)
            return allocation

    def free(self, allocation: Allocation) -> None:
        with self.lock:
            if not allocation.freed:
                self.unmap(allocation)
                self._freed.append(allocation.number)

    def unmap(self, allocation: Allocation) -> None:
        """Free its bytes, and keep its address for `map`."""
        with self.lock:
            if allocation.freed:
                return
            self._drop(allocation.data, allocation.written)
            allocation.freed, allocation.data, allocation.written = True, _NO_BYTES, None
            if allocation.on_host:
                self.host_allocations.remove(allocation)
            self.used_bytes -= allocation.size
            self._mark_changed(allocation)

    def map(self, allocation: Allocation, *, limit: int | None = None) -> None:
        """Give unmapped device memory fresh bytes."""
        with self.lock:
            self.unmap(allocation)
            self._require_room(size := allocation.size, limit)
            allocation.freed, allocation.data, allocation.written = False, _zeros(size), _zeros(size)
            self.used_bytes += size
            self._mark_changed(allocation)

    def dropped_from_now(self) -> object:
        """Whoever holds this keeps alive all the bytes that allocations give up from now on."""
        return self._dropped

    def _drop(self, *contents: object) -> None:
        # A chain, of which only the empty last link is held here.
        earlier, self._dropped = self._dropped, []
        earlier += [*contents, self._dropped]

    def reset_heap(self) -> None:
        with self.lock:
            for start, _ in self.heap.slabs.values():
                self.free(self.span(start, 0)[0])
            self.heap = Heap()

    def _mark_changed(self, allocation: Allocation) -> None:
        """Its row is filled in when a launch needs it. Most of CuPy's arrays are gone before that."""
        self._changed.add(allocation.number)

    def _update_regions(self) -> None:
        self._regions = self._regions.ljust(len(self.allocations) * REGION.itemsize, b"\0")
        while self._changed:
            item = self.allocations[self._changed.pop()]
            space = Space.CONSTANT if item.kind == "constant" else Space.GLOBAL
            data, written = (0, 0) if item.freed else (_address(item.data), _address(item.written))
            fields = space, item.number, item.address, data, item.size, item.freed, written, False
            _ROW.pack_into(self._regions, item.number * _ROW.size, *fields)

    def regions(self, spare: int) -> np.ndarray:
        """A launch's own copy of the table of regions, with empty rows at the end."""
        with self.lock:
            self._update_regions()
            return np.frombuffer(self._regions + bytes(spare * REGION.itemsize), REGION)

    def find(self, address: int) -> Allocation | None:
        """The allocation that an address is meant for, even if it is freed or the address is past its end."""
        if address < DEVICE_WINDOW:
            for item in self.host_allocations:
                if item.address <= address < item.address + item.size:
                    return item
            return None
        number = (address - DEVICE_WINDOW) >> DEVICE_RESERVATION_BITS
        if number < len(self.allocations) and (found := self.allocations[number]).address >= DEVICE_WINDOW:
            return found
        return None

    def span(self, address: int, size: int) -> tuple[Allocation, slice]:
        allocation = self.find(address)
        if allocation is None or allocation.freed:
            state = "has been freed" if allocation else "is not on the virtual GPU"
            raise InvalidAddress(f"The memory at {address:#x} {state}.")
        start = address - allocation.address
        if start < 0 or size < 0 or start + size > allocation.size:
            raise InvalidAddress(
                f"{size:,} bytes at offset {start:,} do not fit an allocation of {allocation.size:,}."
            )
        return allocation, slice(start, start + size)

    def read(self, address: int, size: int) -> np.ndarray:
        allocation, part = self.span(address, size)
        return allocation.data[part]

    def write(
        self, address: int, size: int, data: np.ndarray | int, written: np.ndarray | None = None
    ) -> None:
        """`written` carries over which of the bytes had ever been written."""
        allocation, part = self.span(address, size)
        allocation.data[part] = data
        if allocation.written is None:
            return
        if written is None and size == allocation.size:
            self.mark_written(allocation)
        else:
            allocation.written[part] = 1 if written is None else written

    def copy(self, target: int, source: int, size: int) -> None:
        allocation, part = self.span(source, size)
        self.write(
            target,
            size,
            allocation.data[part],
            None if allocation.written is None else allocation.written[part],
        )

    def mark_written(self, allocation: Allocation) -> None:
        with self.lock:
            self._drop(allocation.written)
            allocation.written = None
            self._mark_changed(allocation)
