"""Filling in the Launch record from which the engine starts."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Sequence

import numpy as np
import psutil

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.engine.compiled_tier import Tier, tier_of
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, SHARED_WINDOW, STACK_START, Space
from labkit.vgpu.isa.micro_op import ROW_BYTES
from labkit.vgpu.isa.operations import Unit
from labkit.vgpu.isa.program import Program, Relocation
from labkit.vgpu.lower.assembler import as_word
from labkit.vgpu.memory import Allocation, device_address
from labkit.vgpu.plan import LaunchPlan
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.records import REGION_BYTES, AddressSpace, Block, Launch, Region, Schedule

#: Blocks are shuffled within waves of this many. A real GPU also starts them roughly in order.
_LONGEST_WAVE = 256
#: Blocks that take turns in a kernel with a plain `+=`, so that they lose each other's updates.
_OVERLAPPING_BLOCKS = 4
#: The last rows in the table of regions, which last for one run.
OWN_REGIONS = 2
#: Rows in the table of regions for the slabs that the heap adds during a launch.
_NEW_SLABS = 1024
_MOST_TEMPLATES = 16


@functools.cache
def _working_memory() -> int:
    """What the engine may take for registers and for the race detector."""
    return psutil.virtual_memory().total // 2


def _seed_bytes(seed: Sequence[int]) -> bytes:
    """Each number takes as many words of 32 bits as it needs."""
    return b"".join(
        [int(number).to_bytes(4 * max(-(-int(number).bit_length() // 32), 1), "little") for number in seed]
    )


class _Template:
    """All that a program's launches have in common while their shape and their board stay the same."""

    def __init__(self, plan: LaunchPlan, program: Program) -> None:
        self.tier: Tier = tier_of(program)
        self.values = {
            **dict(zip(("%ntid.x", "%ntid.y", "%ntid.z"), plan.block, strict=True)),
            **dict(zip(("%nctaid.x", "%nctaid.y", "%nctaid.z"), plan.grid, strict=True)),
            "%dynamic_smem_size": plan.dynamic_shared_bytes,
            "%total_smem_size": plan.shared_bytes,
            "%nsmid": plan.board.multiprocessors,
            "%nwarpid": plan.board.max_threads_per_multiprocessor // WARP_SIZE,
        }
        # Constants lie below their end, the first last. Two rows of working space follow.
        self.constants: list[int] = [0] * (len(program.constants) + 2)
        self.relocations: list[tuple[int, Relocation]] = []
        for at, item in enumerate(reversed(program.constants)):
            if isinstance(item, int):
                self.constants[at] = item
            elif item.source == "launch" and item.name in self.values:
                self.constants[at] = self.values[item.name] + item.offset
            else:
                self.relocations.append((at, item))
        self.addresses_parameters = any(item[:2] == ("launch", "parameters") for _, item in self.relocations)
        self.uses_textures = bool((program.code["unit"] == Unit.TEXTURE).any())
        self._shared = (Region * len(program.shared_arrays))()
        for number, (region, array) in enumerate(zip(self._shared, program.shared_arrays, strict=True)):
            region.space, region.number, region.address = Space.SHARED, number, SHARED_WINDOW + array.address
            region.size = plan.dynamic_shared_bytes if array.size is None else array.size
        limit = min(plan.block_count, plan.resident_limit if program.waits else _LONGEST_WAVE)
        target = _OVERLAPPING_BLOCKS if program.has_updates else 1
        self.launch = Launch(
            code=program.code.ctypes.data,
            code_length=len(program.code),
            entry=program.entry,
            runs=self.tier.address,
            register_bytes=program.row_count * ROW_BYTES,
            stack_bytes=program.stack_bytes,
            grid_x=plan.grid[0],
            grid_y=plan.grid[1],
            block_x=plan.block[0],
            block_y=plan.block[1],
            threads_per_block=plan.threads_per_block,
            warps_per_block=-(-plan.threads_per_block // WARP_SIZE),
            block_count=plan.block_count,
            block_shift=plan.block_shift,
            multiprocessors=plan.board.multiprocessors,
            schedule=Schedule(
                order_length=min(limit, _LONGEST_WAVE),
                resident_target=target,
                resident_limit=limit if program.waits else min(limit, target),
            ),
            memory=AddressSpace(
                shared_arrays=ctypes.addressof(self._shared),
                shared_count=len(self._shared),
                stack=Region(space=Space.LOCAL, address=LOCAL_WINDOW + STACK_START, size=program.stack_bytes),
                nowhere=Region(space=Space.NOWHERE),
            ),
        )


_templates: weakref.WeakKeyDictionary[Program, dict[tuple, _Template]] = weakref.WeakKeyDictionary()


def _template(plan: LaunchPlan, program: Program) -> _Template:
    board, known = plan.board, _templates.setdefault(program, {})
    room = board.multiprocessors, board.max_threads_per_multiprocessor, program.waits and plan.resident_limit
    key = plan.grid, plan.block, plan.dynamic_shared_bytes, room
    if key not in known:
        if len(known) == _MOST_TEMPLATES:
            known.clear()
        known[key] = _Template(plan, program)
    return known[key]


class Loader:
    """Lays out one run's address space, and resolves its program's relocations."""

    def __init__(self, plan: LaunchPlan, program: Program, buffers: Buffers) -> None:
        self._plan, self._buffers, self._memory = plan, buffers, plan.kernel.module.memory
        self._template = _template(plan, program)
        self.tier = self._template.tier
        self._parameters = bytearray(sum(program.parameters[-1]) if program.parameters else 0)
        for (offset, length), value in zip(program.parameters, plan.parameters, strict=True):
            self._parameters[offset : offset + length] = value[:length].ljust(length, b"\0")
        # An allocation may be freed while the engine still has the addresses of its data.
        buffers.keep((self._memory.dropped_from_now(), self._template, program))
        self.regions = self._memory.regions(spare=OWN_REGIONS + _NEW_SLABS * program.uses_heap)

    def resolve(self, constant: Relocation) -> int:
        source, name, offset = constant
        if source == "parameter":
            return int.from_bytes(self._parameters[offset : offset + 8], "little")
        if source == "variable":
            variable = self._plan.kernel.module.variables.get(name)
            return variable.address + offset if variable else 0
        workspace = device_address(len(self.regions) - 1) if self._plan.cooperative else 0
        own = {
            "parameters": device_address(len(self.regions) - 2),
            "%envreg1": workspace >> 32,
            "%envreg2": workspace % 2**32,
        }
        return (own | self._template.values)[name] + offset

    def pointee(self, constant: Relocation) -> Allocation | None:
        return self._memory.find(as_word(self.resolve(constant)))

    def sampled(self) -> list[int]:
        """The regions that textures and surfaces lie in."""
        textures = self._memory.textures
        found = (self._memory.find(textures[handle].address) for handle in textures.live)
        return [allocation.number for allocation in found if allocation]

    def launch(self) -> Launch:
        template, buffers = self._template, self._buffers
        launch, values = Launch.from_buffer_copy(template.launch), template.constants.copy()
        launch.heap_left = max(_working_memory(), self._plan.memory_limit)
        for at, constant in template.relocations:
            values[at] = as_word(self.resolve(constant))
        start, rows = buffers.words(len(values), WARP_SIZE)
        rows.T[:] = values
        launch.results = launch.constants_end = start + (len(values) - 2) * ROW_BYTES
        launch.addresses = launch.results + ROW_BYTES

        schedule, seed = launch.schedule, _seed_bytes(self._plan.seed)
        schedule.blocks = buffers.table(Block, schedule.resident_limit)
        schedule.seed, schedule.seed_length = buffers.holding(seed), len(seed) // 4
        self._fill_in(launch.memory)
        return launch

    def _fill_in(self, space: AddressSpace) -> None:
        memory, buffers, count = self._memory, self._buffers, len(self.regions)
        space.regions, space.region_count = buffers.address(self.regions), count
        # Two regions last for this run only: the parameters, and the counter behind C's `grid.sync()`.
        if self._template.addresses_parameters:
            self._add_region(space, count - 2, Space.PARAMETER, bytes(self._parameters))
        if self._plan.cooperative:
            self._add_region(space, count - 1, Space.GLOBAL, bytes(8))
        if on_host := [item.number for item in memory.host_allocations]:
            space.host_regions = buffers.address(np.array(on_host, np.int64))
            space.host_region_count = len(on_host)
        if memory.heap.block_count:
            space.heap_blocks = buffers.address(memory.heap.blocks)
            space.heap_block_count = memory.heap.block_count
        if self._template.uses_textures:
            space.textures, space.texture_count = (
                buffers.address(memory.textures.table),
                memory.textures.count,
            )

    def _add_region(self, space: AddressSpace, number: int, kind: Space, contents: bytes) -> None:
        region = Region.from_address(space.regions + number * REGION_BYTES)
        region.space, region.number, region.address = kind, number, device_address(number)
        region.data, region.size = self._buffers.holding(contents), len(contents)
