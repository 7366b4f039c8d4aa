"""Filling in the Launch record from which the engine starts."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

import numpy as np
import psutil

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.engine.compiled_tier import tier_of
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, SHARED_WINDOW, STACK_START, Space
from labkit.vgpu.isa.micro_op import ROW_BYTES
from labkit.vgpu.isa.operations import Unit
from labkit.vgpu.isa.program import Program, Relocation
from labkit.vgpu.memory import Allocation, device_address
from labkit.vgpu.plan import LaunchPlan
from labkit.vgpu.state.buffers import Buffers, address_of_bytes
from labkit.vgpu.state.records import REGION_BYTES, AddressSpace, Block, Launch, Region

#: Blocks are shuffled within waves of this many. A real GPU also starts them roughly in order.
_LONGEST_WAVE = 256
#: Blocks that take turns in a kernel with a plain `+=`, so that they lose each other's updates.
_OVERLAPPING_BLOCKS = 4
#: The last rows in the table of regions, which last for one run.
OWN_REGIONS = 2
#: Rows in the table of regions for the slabs that the heap adds during a launch.
_NEW_SLABS = 1024


@functools.cache
def _working_memory() -> int:
    """What the engine may take for registers and for the race detector."""
    return psutil.virtual_memory().total // 2


def _seed_bytes(seed: Sequence[int]) -> bytes:
    """Each number takes as many words of 32 bits as it needs."""
    return b"".join([int(n).to_bytes(4 * (-(-int(n).bit_length() // 32) or 1), "little") for n in seed])


def _word(value: int) -> bytes:
    return (value % 2**64).to_bytes(8, "little")


def _packer(parameters: Sequence[tuple[int, int]]) -> struct.Struct:
    """Cuts or pads each to its size. A word of zeros follows, so that one can be read at any offset."""
    ends = [0, *(offset + size for offset, size in parameters)]
    fields = (f"{offset - end}x{size}s" for (offset, size), end in zip(parameters, ends, strict=False))
    return struct.Struct(f"{''.join(fields)}8x")


def shape_of(plan: LaunchPlan, program: Program) -> tuple:
    """All that a Loader takes from the plan that it is made with."""
    board = plan.board
    room = board.multiprocessors, board.max_threads_per_multiprocessor, program.waits and plan.resident_limit
    return plan.grid, plan.block, plan.dynamic_shared_bytes, room


class Loader:
    """Fills in what a program's launches of one shape have in common. `load` adds the rest."""

    def __init__(self, plan: LaunchPlan, program: Program, buffers: Buffers) -> None:
        self.tier = tier_of(program)
        self.launch = launch = buffers.record(Launch)
        launch.code, launch.code_length = buffers.address(program.code), len(program.code)
        launch.entry, launch.runs = program.entry, self.tier.address
        launch.register_bytes, launch.stack_bytes = program.row_count * ROW_BYTES, program.stack_bytes
        launch.grid_x, launch.grid_y, _ = plan.grid
        launch.block_x, launch.block_y, _ = plan.block
        launch.threads_per_block, launch.block_count = plan.threads_per_block, plan.block_count
        launch.warps_per_block = -(-plan.threads_per_block // WARP_SIZE)
        launch.block_shift, launch.multiprocessors = plan.block_shift, plan.board.multiprocessors
        self._schedule, self._space = launch.schedule, launch.memory
        self._plan_schedule(plan, program, buffers)
        self._lay_out_own_memory(plan, program, buffers)
        self._lay_out_constants(plan, program, buffers)
        self._packer = _packer(program.parameters)
        self._spare_regions = OWN_REGIONS + _NEW_SLABS * program.uses_heap
        self._uses_textures = bool((program.code["unit"] == Unit.TEXTURE).any())

    def _plan_schedule(self, plan: LaunchPlan, program: Program, buffers: Buffers) -> None:
        schedule = self._schedule
        limit = min(plan.block_count, plan.resident_limit if program.waits else _LONGEST_WAVE)
        schedule.order_length, schedule.end = min(limit, _LONGEST_WAVE), plan.block_count
        schedule.resident_target = _OVERLAPPING_BLOCKS if program.has_updates else 1
        schedule.resident_limit = limit if program.waits else min(limit, schedule.resident_target)
        schedule.blocks = buffers.table(Block, schedule.resident_limit)

    def _lay_out_own_memory(self, plan: LaunchPlan, program: Program, buffers: Buffers) -> None:
        space, count = self._space, len(program.shared_arrays)
        space.shared_arrays, space.shared_count = buffers.table(Region, count), count
        for number, array in enumerate(program.shared_arrays):
            region = Region.from_address(space.shared_arrays + number * REGION_BYTES)
            region.space, region.number, region.address = Space.SHARED, number, SHARED_WINDOW + array.address
            region.size = plan.dynamic_shared_bytes if array.size is None else array.size
        space.stack = Region(space=Space.LOCAL, address=LOCAL_WINDOW + STACK_START, size=program.stack_bytes)
        space.nowhere = Region(space=Space.NOWHERE)

    def _lay_out_constants(self, plan: LaunchPlan, program: Program, buffers: Buffers) -> None:
        """They lie below their end, the first last. Two rows of working space follow."""
        self.values = {
            **dict(zip(("%ntid.x", "%ntid.y", "%ntid.z"), plan.block, strict=True)),
            **dict(zip(("%nctaid.x", "%nctaid.y", "%nctaid.z"), plan.grid, strict=True)),
            "%dynamic_smem_size": plan.dynamic_shared_bytes,
            "%total_smem_size": plan.shared_bytes,
            "%nsmid": plan.board.multiprocessors,
            "%nwarpid": plan.board.max_threads_per_multiprocessor // WARP_SIZE,
        }
        start, rows = buffers.view((len(program.constants) + 2) * ROW_BYTES)
        self.launch.results = self.launch.constants_end = start + len(program.constants) * ROW_BYTES
        self.launch.addresses = self.launch.results + ROW_BYTES
        self._relocations: list[tuple[memoryview, Relocation]] = []
        for at, item in enumerate(reversed(program.constants)):
            row = rows[at * ROW_BYTES : (at + 1) * ROW_BYTES]
            if isinstance(item, int):
                row[:] = _word(item) * WARP_SIZE
            elif item.source == "launch" and item.name in self.values:
                row[:] = _word(self.values[item.name] + item.offset) * WARP_SIZE
            else:
                self._relocations.append((row, item))
        self._addresses_parameters = ("launch", "parameters") in {item[:2] for _, item in self._relocations}

    def load(self, plan: LaunchPlan, buffers: Buffers) -> Arguments:
        """`buffers` last for this run."""
        memory = plan.kernel.module.memory
        # An allocation may be freed while the engine still has the addresses of its data.
        buffers.keep(memory.dropped_from_now())
        parameters, regions = self._packer.pack(*plan.parameters), memory.regions(self._spare_regions)
        arguments = Arguments(plan, parameters, regions, self.values)
        for row, constant in self._relocations:
            row[:] = arguments.word(constant) * WARP_SIZE
        self.launch.heap_left = max(_working_memory(), plan.memory_limit)
        seed = _seed_bytes(plan.seed)
        self._schedule.seed, self._schedule.seed_length = buffers.holding(seed), len(seed) // 4

        space, count = self._space, len(regions)
        space.regions, space.region_count = address_of_bytes(regions), count
        # Two regions last for this run only: the parameters, and the counter behind C's `grid.sync()`.
        if self._addresses_parameters:
            _add_region(space, buffers, count - 2, Space.PARAMETER, parameters[:-8])
        if plan.cooperative:
            _add_region(space, buffers, count - 1, Space.GLOBAL, bytes(8))
        if memory.host_allocations:
            on_host = np.array([item.number for item in memory.host_allocations], np.int64)
            space.host_regions, space.host_region_count = buffers.address(on_host), len(on_host)
        if memory.heap.block_count:
            space.heap_blocks = buffers.address(memory.heap.blocks)
            space.heap_block_count = memory.heap.block_count
        if self._uses_textures:
            space.textures = buffers.address(memory.textures.table)
            space.texture_count = memory.textures.count
        return arguments


def _add_region(space: AddressSpace, buffers: Buffers, number: int, kind: Space, contents: bytes) -> None:
    region = Region.from_address(space.regions + number * REGION_BYTES)
    region.space, region.number, region.address = kind, number, device_address(number)
    region.data, region.size = buffers.holding(contents), len(contents)


class Arguments:
    """What a program's relocations come to in one run."""

    def __init__(
        self, plan: LaunchPlan, parameters: bytes, regions: np.ndarray, values: dict[str, int]
    ) -> None:
        self._plan, self._parameters, self._values = plan, parameters, values
        self._memory, self.regions = plan.kernel.module.memory, regions

    def word(self, constant: Relocation) -> bytes:
        source, name, offset = constant
        if source == "parameter":
            return self._parameters[offset : offset + 8].ljust(8, b"\0")
        if source == "variable":
            variable = self._plan.kernel.module.variables.get(name)
            return _word(variable.address + offset if variable else 0)
        workspace = device_address(len(self.regions) - 1) if self._plan.cooperative else 0
        own = {
            "parameters": device_address(len(self.regions) - 2),
            "%envreg1": workspace >> 32,
            "%envreg2": workspace % 2**32,
        }
        return _word((own | self._values)[name] + offset)

    def resolve(self, constant: Relocation) -> int:
        return int.from_bytes(self.word(constant), "little")

    def pointee(self, constant: Relocation) -> Allocation | None:
        return self._memory.find(int.from_bytes(self.word(constant), "little", signed=True))

    def sampled(self) -> list[int]:
        """The regions that textures and surfaces lie in."""
        textures = self._memory.textures
        found = (self._memory.find(textures[handle].address) for handle in textures.live)
        return [allocation.number for allocation in found if allocation]
