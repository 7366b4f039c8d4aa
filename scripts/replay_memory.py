"""The memory in which a launch runs, with its heap and its textures, to a recording's JSON and back."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np
from replay_format import Entry, Recording, digest, words
from replay_values import from_array, from_location, to_array

from labkit.core.findings import Location
from labkit.core.launch_spec import LaunchSpec
from labkit.vgpu.heap import Pool
from labkit.vgpu.isa.addresses import DEVICE_RESERVATION_BITS
from labkit.vgpu.isa.micro_op import Geometry
from labkit.vgpu.isa.record import Record
from labkit.vgpu.memory import Allocation, Memory
from labkit.vgpu.module import Kernel
from labkit.vgpu.state.resources import Axis, Texture

_HEAP_FIELDS = "limit", "is_in_use", "used_bytes", "block_count"


def _fields(record: Record) -> Entry:
    values = {name: getattr(record, name) for name, *_ in record._fields_}
    return {name: _fields(item) if isinstance(item, Record) else item for name, item in values.items()}


def _bounds(allocations: list[Allocation]) -> np.ndarray:
    return np.array(sorted((item.address, item.address + item.size) for item in allocations) or [(0, 0)]).T


def _pointers(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which of its words point into one of the allocations."""
    values, (starts, ends) = words(data), bounds
    places = np.flatnonzero((values >= starts[0]) & (values < ends[-1]))
    return places[values[places] < ends[np.searchsorted(starts, values[places], "right") - 1]]


class Reach:
    """A memory, and those of its allocations that a launch has a pointer to. Only their bytes are stored."""

    def __init__(self, memory: Memory, allocations: list[Allocation]) -> None:
        self.memory, self.allocations = memory, allocations

    @classmethod
    def of_launch(cls, kernel: Kernel, spec: LaunchSpec) -> Reach:
        """The allocations are in the order in which they are found, which is the same in every run."""
        memory, ptx = kernel.module.memory, "".join(kernel.image.ptx)
        roots = [array.address for array in spec.arrays]
        roots += [word for parameter in spec.parameters for word in words(parameter).tolist()]
        roots += [variable.address for variable in kernel.module.variables.values()]
        roots += map(int, re.findall(r"\b\d{14,15}\b", ptx))
        roots += [memory.textures[handle].address for handle in sorted(memory.textures.live)]
        roots += [start for start, _ in memory.heap.slabs.values()]
        found = list(dict.fromkeys(filter(None, map(memory.find, roots))))
        bounds = _bounds(memory.allocations)
        for allocation in found:
            addresses = words(allocation.data)[_pointers(allocation.data, bounds)]
            pointees = map(memory.find, dict.fromkeys(addresses.tolist()))
            found += [item for item in dict.fromkeys(pointees) if item and item not in found]
        return cls(memory, found)

    def relative(self, address: int) -> Any:
        """An address as [which allocation, offset], which is the same in every run."""
        allocation = self.memory.find(address)
        if allocation not in self.allocations:
            return address
        return [self.allocations.index(allocation), address - allocation.address]

    def absolute(self, word: Any) -> int:
        return self.allocations[word[0]].address + word[1] if isinstance(word, list) else word

    def _contents(self, allocation: Allocation) -> Entry:
        """Digests that are the same in every run, also if it holds pointers."""
        data, written = allocation.data, allocation.written
        if len(places := _pointers(data, _bounds(self.allocations))):
            data = data.copy()
            targets = repr([places.tolist(), *map(self.relative, words(data)[places].tolist())])
            words(data)[places] = 0
            data = np.append(data, np.frombuffer(targets.encode(), np.uint8))
        return {"data": digest(data), "written": None if written is None else digest(written)}

    def store(self, recording: Recording) -> Entry:
        """What `restored` needs."""
        memory, put, texels = self.memory, recording.put, self.memory.textures.arrays
        # The caches' sets depend on every allocation, and a new slab of the heap takes a freed one's number.
        layout = {
            "allocations": [[item.address, item.size, item.kind, item.freed] for item in memory.allocations],
            "freed": list(memory._freed),
        }
        return {
            "memory": [
                {
                    "kind": item.kind,
                    "name": item.name,
                    "size": item.size,
                    "freed": item.freed,
                    **self._contents(item),
                    "texels": [from_array(texels[item]), self.relative(texels[item].address)]
                    if item in texels
                    else None,
                }
                for item in self.allocations
            ],
            "heap": self._heap(),
            "textures": [self._texture(handle) for handle in memory.textures.descriptions],
            "placement": {
                "layout": put(json.dumps(layout, default=int).encode()),
                "reached": [
                    [item.number, put(item.data), None if item.written is None else put(item.written)]
                    for item in self.allocations
                ],
            },
        }

    @classmethod
    def restored(cls, entry: Entry, recording: Recording) -> Reach:
        """Every allocation lies where it did. Those that the launch has no pointer to hold zeros."""

        def contents(name: str) -> np.ndarray:
            return np.frombuffer(recording.get(name), np.uint8).copy()

        layout = json.loads(recording.get(entry["placement"]["layout"]))
        allocations = [
            Allocation(number, address, size, kind, np.zeros(0 if freed else size, np.uint8), freed=freed)
            for number, (address, size, kind, freed) in enumerate(layout["allocations"])
        ]
        reached = []
        for (number, data, written), item in zip(entry["placement"]["reached"], entry["memory"], strict=True):
            reached.append(allocation := allocations[number])
            allocation.name, allocation.data = item["name"], contents(data)
            allocation.written = written and contents(written)
        reach = cls(Memory.restore(allocations, len(allocations)), reached)
        reach.memory._freed.extend(layout["freed"])
        for allocation, item in zip(reached, entry["memory"], strict=True):
            if item["texels"]:
                array, address = item["texels"]
                reach.memory.textures.arrays[allocation] = to_array(array, reach.absolute(address))
        reach._restore_heap(entry["heap"])
        for texture in entry["textures"]:
            reach._restore_texture(texture)
        return reach

    def results(self) -> Entry:
        """What a launch has left. The slabs that it added to the heap count as reached from now on."""
        slabs = (self.memory.find(start) for start, _ in self.memory.heap.slabs.values())
        self.allocations += [slab for slab in slabs if slab and slab not in self.allocations]
        return {"memory": [*map(self._contents, self.allocations)], "heap": self._heap()}

    def _heap(self) -> Entry:
        heap = self.memory.heap
        return {name: getattr(heap, name) for name in _HEAP_FIELDS} | {
            "blocks": [
                [self.relative(backing), *rest] for backing, *rest in heap.blocks[: heap.block_count].tolist()
            ],
            "lines": [from_location(line) for line in heap.lines],
            "pools": [
                {
                    "made_at": from_location(pool.made_at),
                    "slot_bytes": pool.slot_bytes,
                    "slots": count,
                    "slabs": [self.relative(start) for start, owner in heap.slabs.values() if owner == pool],
                    "free": [self.relative(slot) for slot in heap._free_slots[pool]],
                }
                for pool, count in heap._slot_counts.items()
            ],
        }

    def _restore_heap(self, fields: Entry) -> None:
        heap = self.memory.heap
        for name in _HEAP_FIELDS:
            setattr(heap, name, fields[name])
        blocks = [(self.absolute(backing), *rest) for backing, *rest in fields["blocks"]]
        heap.blocks = np.array(blocks, heap.blocks.dtype)
        heap.lines = [Location(*line) for line in fields["lines"]]
        for item in fields["pools"]:
            pool = Pool(Location(*item["made_at"]), item["slot_bytes"])
            heap._slot_counts[pool], heap._free_slots[pool] = (
                item["slots"],
                [*map(self.absolute, item["free"])],
            )
            for start in map(self.absolute, item["slabs"]):
                heap.slabs[start >> DEVICE_RESERVATION_BITS] = start, pool

    def _texture(self, handle: int) -> Entry:
        texture, described = self.memory.textures[handle], self.memory.textures.descriptions[handle]
        # A destroyed object is never read, and its address may be another allocation's by now.
        address = 0 if described.destroyed_at else self.relative(texture.address)
        return {
            "record": _fields(texture) | {"address": address, "border": 0},
            "name": described.name,
            "geometry": described.geometry,
            "border": described.border.tolist(),
            "made_at": from_location(described.made_at),
            "destroyed_at": from_location(described.destroyed_at),
        }

    def _restore_texture(self, fields: Entry) -> None:
        record, textures = fields["record"], self.memory.textures
        axes = {name: Axis(**record[name]) for name in "xyz"}
        texture = Texture(**record | axes | {"address": self.absolute(record["address"])})
        handle = textures.add(
            texture,
            fields["name"],
            Geometry(fields["geometry"]),
            fields["border"],
            Location(*fields["made_at"]),
        )
        if fields["destroyed_at"]:
            textures.destroy(handle, Location(*fields["destroyed_at"]))
