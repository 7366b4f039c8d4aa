"""From an address back to the array and the element that the source speaks of."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from labkit.core.arrays import Array
from labkit.core.symbols import plain_name
from labkit.vgpu.host.run import EngineRun
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, SHARED_WINDOW, STACK_START, Space
from labkit.vgpu.memory import device_address

_FIRST_GUESS_ITEMSIZE = 4


class Names:
    def __init__(self, run: EngineRun) -> None:
        plan = self._plan = run.plan
        self._program, self._allocations, module = run.program, run.allocations, plan.kernel.module
        self._arguments: dict[int, list[Array]] = defaultdict(list)
        for array in plan.arrays:
            if allocation := module.memory.find(array.address):
                self._arguments[allocation.number].append(
                    array if array.memory == allocation.kind else replace(array, memory=allocation.kind)
                )

    def start(self, space: int, region: int) -> int:
        """The address from which the engine measures offsets into a region."""
        if space == Space.SHARED:
            return SHARED_WINDOW + self._program.shared_arrays[region].address
        if space == Space.LOCAL:
            return LOCAL_WINDOW + STACK_START
        if space == Space.NOWHERE:
            return 0
        return (
            self._allocations[region].address if region < len(self._allocations) else device_address(region)
        )

    def array(
        self, space: int, region: int, address: int, itemsize: int = _FIRST_GUESS_ITEMSIZE
    ) -> Array | None:
        """`itemsize` serves where the source's own type is not known."""
        if space == Space.GLOBAL and len(self._arguments[region]) == 1:
            return self._arguments[region][0]
        plan, start = self._plan, self.start(space, region)
        if space == Space.NOWHERE:
            # Host memory has no reservations, so look for an array that was narrowly missed.
            nearest = min(plan.arrays, key=lambda array: array.distance(address), default=None)
            return nearest if nearest and nearest.address and nearest.distance(address) < 2**20 else None
        if space == Space.SHARED:
            symbol, _, size = self._program.shared_arrays[region]
            return self._declared(
                symbol, "shared", start, plan.dynamic_shared_bytes if size is None else size, itemsize
            )
        if space == Space.LOCAL:
            return Array("local memory", "local", start, (self._program.stack_bytes // itemsize,), itemsize)
        if region >= len(self._allocations):
            return Array(
                "the parameters",
                "constant",
                start,
                (sum(map(len, plan.parameters)) // itemsize,),
                itemsize,
            )
        if self._arguments[region]:
            return min(self._arguments[region], key=lambda array: array.distance(address))
        allocation, memory = self._allocations[region], plan.kernel.module.memory
        if slab := memory.heap.slab_at(start):
            name, size = slab[1].name, slab[1].slot_bytes
            slot = address - (address - start) % size
            return Array(name, "global", slot, (size // itemsize,), itemsize, is_flat=True)
        if allocation in memory.textures.arrays:
            return memory.textures.arrays[allocation]
        name = "constant" if space == Space.CONSTANT else "global"
        symbols = {item.number: symbol for symbol, item in plan.kernel.module.variables.items()}
        array = self._declared(symbols.get(region, "buffer"), name, start, allocation.size, itemsize)
        return replace(array, memory=allocation.kind)

    def _declared(self, symbol: str, space: str, address: int, size: int, itemsize: int) -> Array:
        known = self._plan.kernel.image.declared_arrays
        array = known.get(symbol.split("@")[0]) or known.get(plain_name(symbol))
        if array is None:
            return Array(plain_name(symbol), space, address, (size // itemsize,), itemsize)
        # The shape may be that of a namesake in another function.
        divides = array.size and size % array.size == 0
        itemsize = array.itemsize or (size // array.size if divides else itemsize)
        fits = array.size * itemsize == size
        shape = array.shape if fits else (size // max(itemsize, 1),)
        return replace(array, space=space, address=address, shape=shape, itemsize=max(itemsize, 1))

    def is_dynamic(self, space: int, region: int) -> bool:
        return space == Space.SHARED and self._program.shared_arrays[region].size is None
