"""The list of checks, and the events that the engine passes to them.

The calls are bound when the engine is compiled, so a check that is off costs one test.
"""

import ctypes
from collections.abc import Sequence
from typing import Protocol

from labkit.core.arrays import Array
from labkit.vgpu.checks import (
    aliases,
    arrivals,
    assigned,
    async_copies,
    bounds,
    caches,
    convergence,
    counters,
    extents,
    fragments,
    happens_before,
    races,
    recording,
    textures,
    undefined,
    unwritten,
)
from labkit.vgpu.checks.faults import Faults, has_reported
from labkit.vgpu.checks.shadows import Shadow
from labkit.vgpu.isa.micro_op import MicroOp, Role
from labkit.vgpu.isa.program import Program, Relocation
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.memory import Allocation, Memory
from labkit.vgpu.state.barriers import NamedBarrier
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, inlined, lanes_within, table_of
from labkit.vgpu.state.patterns import Pattern
from labkit.vgpu.state.records import Block, Launch, Region, Warp, block_at


@record
class States(Record):
    counters: counters.State
    caches: caches.State
    recording: recording.State
    undefined: undefined.State
    assigned: assigned.State
    unwritten: unwritten.State
    extents: extents.State
    aliases: aliases.State
    races: races.State
    clock: happens_before.Clock
    async_copies: async_copies.State
    textures: textures.State


@record
class Permit(Record):
    """Lets one warp load in one pattern from one region, for as long as it does nothing but load."""

    #: The least address that its first lane may have, and the greatest. These bits of it have to be 0.
    lowest: int
    highest: int
    alignment: int
    races: races.Permit


_states_at = table_of(States)


class Arguments(Protocol):
    def resolve(self, constant: Relocation) -> int: ...

    def pointee(self, constant: Relocation) -> Allocation | None:
        """The allocation that a parameter or a variable's address points to."""

    def sampled(self) -> list[int]:
        """The numbers of the regions that textures and surfaces lie in."""


class Checks:
    """Sets every check up, and holds what they find in a run."""

    def __init__(
        self,
        launch: Launch,
        program: Program,
        buffers: Buffers,
        *,
        finds_faults: bool,
        is_probe: bool,
        counts: bool,
        debug: bool,
    ) -> None:
        """For all launches of one shape. What a run changes must lie in tables that `buffers` restores."""
        states = self.states = buffers.record(States)
        self._launch, self._finds_faults, self._counts = launch, finds_faults, counts
        launch.checks = ctypes.addressof(states)
        self.faults = Faults(launch, buffers, finds_faults or is_probe)
        self.counters = counters.Counters(states.counters, launch, buffers, counts)
        self.caches: caches.Caches | None = None
        self.recording = self._no_recording = recording.Recording(states.recording, 0)
        happens_before.set_up(states.clock, launch, program, buffers)
        undefined.set_up(states.undefined, launch, program, buffers)
        if finds_faults:
            unwritten.set_up(states.unwritten, program)
            async_copies.set_up(states.async_copies, launch, program, buffers)
            races.set_up(states.races, launch, program, buffers)
            aliases.set_up(states.aliases, launch, program, buffers)
        if debug:
            assigned.set_up(states.assigned, launch, buffers)

    def begin(
        self,
        program: Program,
        buffers: Buffers,
        arguments: Arguments,
        arrays: Sequence[Array],
        keep: int,
        cache_setup: caches.Setup | None,
    ) -> None:
        """What depends on the arguments or the memory, or is large. `buffers` last for this run."""
        states, launch = self.states, self._launch
        self.counters.begin(launch, buffers)
        if cache_setup:
            self.caches = caches.Caches(states.caches, launch, buffers, cache_setup)
        if keep and self._counts:
            self.recording = recording.Recording(states.recording, keep)
        extents.begin(states.extents, program, buffers, arrays, arguments.resolve)
        if self._finds_faults:
            happens_before.begin(states.clock, launch, program, buffers)
            textures.begin(states.textures, launch, program, buffers, arguments.sampled)
            races.begin(states.races, launch, program, buffers, arguments.pointee)

    def end(self) -> None:
        """Let go of what `begin` made."""
        self.caches, self.recording = None, self._no_recording

    def settle(self, memory: Memory, allocations: Sequence[Allocation]) -> None:
        """The run has paused or ended, and others may now look at the memory."""
        unwritten.settle(self.states.unwritten, memory, allocations)

    def shadow(self, region: int) -> Shadow:
        return races.shadow_of(self.states.races, region)

    def forget(self, region: int, offset: int, size: int) -> None:
        """These bytes of global memory have been freed, and their next use has no part in the last."""
        races.forget(self.states.races, region, offset, size)


def may_begin_to_watch(program: Program) -> bool:
    """Whether `has_begun_to_watch` can follow a load of this program."""
    return undefined.is_in_memory(program)


# Blocks.


@inlined
def on_new_slot(launch: Launch, block: Block) -> bool:
    """A block's slot is used for the first time. False if there is no memory for a check's state."""
    states = _states_at(launch.checks, 0)
    return (
        happens_before.on_new_slot(states.clock, launch, block)
        and undefined.on_new_slot(states.undefined, launch, block)
        and assigned.on_new_slot(states.assigned, launch, block)
        and async_copies.on_new_slot(states.async_copies, launch, block)
    )


@inlined
def depends_on_order(launch: Launch) -> bool:
    """Whether a block has met a fault, or has read what an earlier one left in shared memory."""
    return has_reported(launch) or _states_at(launch.checks, 0).races.has_read_leftovers != 0


@inlined
def wants_no_block(launch: Launch) -> bool:
    """Whether the resident blocks should finish before another starts, for `on_no_block`."""
    return happens_before.should_rewind(_states_at(launch.checks, 0).clock)


@compiled
def on_no_block(launch: Launch) -> bool:
    """Wind the clock back, and forget every time of a block's own. False if there is no memory."""
    states, is_done = _states_at(launch.checks, 0), True
    happens_before.rewind(states.clock, launch)
    races.rewind(states.races, launch)
    for index in range(launch.schedule.resident_limit):
        block = block_at(launch.schedule.blocks, index)
        if block.warps:
            is_done &= happens_before.on_new_slot(states.clock, launch, block)
            is_done &= async_copies.on_new_slot(states.async_copies, launch, block)
    return is_done


@inlined
def on_block_start(launch: Launch, block: Block) -> None:
    states = _states_at(launch.checks, 0)
    happens_before.on_block_start(states.clock, launch, block)
    undefined.on_block_start(states.undefined, launch, block)
    assigned.on_block_start(states.assigned, launch, block)


# Instructions.


@inlined
def watches_each_step(launch: Launch, block: Block, warp: Warp) -> bool:
    """Whether a check needs `on_issue` and `on_execute` for each micro-op of a run."""
    states = _states_at(launch.checks, 0)
    return (
        recording.wants_steps(states.recording, block)
        or undefined.is_tracking(states.undefined, warp)
        or states.assigned.warps != 0
    )


@inlined
def has_begun_to_watch(launch: Launch, warp: Warp) -> bool:
    """Whether an access has just made `watches_each_step` true, by loading an undefined value."""
    return undefined.is_tracking(_states_at(launch.checks, 0).undefined, warp)


@inlined
def on_stretch(launch: Launch, block: Block, warp: Warp, start: int, end: int, lanes: int) -> None:
    """`lanes` have been at each of these micro-ops. Every micro-op that is issued is in one stretch."""
    states = _states_at(launch.checks, 0)
    if states.counters.enabled:
        counters.on_stretch(states.counters, start, end, lanes)
        caches.on_issue(states.caches, launch, block, warp, end - start)


@inlined
def on_issue(launch: Launch, block: Block, warp: Warp, pc: int, lanes: int, active: int) -> None:
    """`lanes` are at the micro-op, and `active` are those of them whose guard is true."""
    states = _states_at(launch.checks, 0)
    if states.counters.enabled:
        if active != lanes:
            counters.on_guard(states.counters, pc, lanes ^ active)
        recording.on_issue(states.recording, block, warp, pc, lanes)
    undefined.on_issue(states.undefined, launch, warp, pc, lanes, active)


@inlined
def on_execute(launch: Launch, warp: Warp, uop: MicroOp, active: int) -> None:
    """At least one lane is about to execute the micro-op."""
    assigned.on_execute(_states_at(launch.checks, 0).assigned, warp, uop, active)


@inlined
def on_divergence(launch: Launch, pc: int) -> None:
    counters.on_divergence(_states_at(launch.checks, 0).counters, pc)


@inlined
def on_index(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    bounds.check_index(launch, warp, uop, lanes)


@inlined
def doubts_index(index: int, length: int) -> bool:
    """If not, a compiled run may leave `on_index` out."""
    return (index < 0) | (index >= length)


@inlined
def doubted_lanes(indices: int, length: int) -> int:
    """The same for a row of indices."""
    return ~lanes_within(indices, 0, max(length, 0))


@inlined
def on_declare(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    undefined.on_declare(_states_at(launch.checks, 0).undefined, launch, warp, uop, lanes)


# Memory. The lanes' addresses are in `launch.addresses`.


@inlined
def on_request(
    launch: Launch, warp: Warp, uop: MicroOp, pc: int, region: Region, lanes: int, is_new: bool
) -> int:
    """Lanes ask for one region. Returns those that may go ahead.

    `is_new` is false for the further parts of a request that spans several regions of one space.
    """
    count_request(launch, warp, uop, pc, region, lanes, is_new)
    inside = extents.on_request(_states_at(launch.checks, 0).extents, launch, warp, uop, region, lanes)
    return bounds.legal_lanes(launch, warp, uop, region, inside)


@inlined
def sees_each_request(launch: Launch, uop: MicroOp) -> bool:
    """Whether `on_request` asks more of this micro-op than `is_plainly_legal` does."""
    return extents.holds(_states_at(launch.checks, 0).extents, uop)


@inlined
def sets_flags(launch: Launch, region: Region) -> bool:
    """Whether a store changes `region.written`."""
    return unwritten.is_on(_states_at(launch.checks, 0).unwritten, region)


@inlined
def is_plainly_legal(region: Region, pattern: Pattern, first: int) -> bool:
    """Whether `on_request` would let all these addresses go ahead in silence. `count_request` then does."""
    return bounds.contains(region, pattern, first)


@inlined
def count_request(
    launch: Launch, warp: Warp, uop: MicroOp, pc: int, region: Region, lanes: int, is_new: bool
) -> None:
    states = _states_at(launch.checks, 0)
    if _is_counted(states.counters, uop):
        cost = counters.on_request(states.counters, launch, uop, pc, region, lanes, is_new)
        recording.on_request(states.recording, launch, warp, pc, region, lanes, cost)
        if states.caches.enabled:
            caches.on_request(states.caches, states.counters, launch, warp, uop, pc, region, lanes)


@inlined
def _is_counted(state: counters.State, uop: MicroOp) -> bool:
    return state.enabled != 0 and uop.role != Role.FRAME and not uop.is_uncounted


@inlined
def on_access(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int, changed: int
) -> None:
    """Lanes have accessed one region. `changed` holds those that stored a new value."""
    states = _states_at(launch.checks, 0)
    unwritten.on_access(states.unwritten, launch, warp, uop, region, lanes)
    async_copies.on_access(states.async_copies, states.clock, launch, block, warp, uop, region, lanes)
    textures.on_access(states.textures, launch, warp, uop, region, lanes, changed)
    undefined.on_access(states.undefined, launch, block, warp, uop, region, lanes)
    aliases.on_access(states.aliases, launch, block, warp, uop, region, lanes)
    races.on_access(states.races, states.clock, launch, block, warp, uop, region, lanes, changed)


@inlined
def grant(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, pattern: Pattern, permit: Permit
) -> bool:
    """For a whole warp's plain loads of global or shared memory. False if a check has to see each in full.

    Every check of an access has its say here or in `on_permitted`, as tests/vgpu/test_structure.py holds.
    """
    states = _states_at(launch.checks, 0)
    if (
        extents.holds(states.extents, uop)
        or recording.wants_requests(states.recording)
        or states.caches.enabled
        or happens_before.orders(states.clock, uop)
        or unwritten.is_on(states.unwritten, region)
        or async_copies.is_on(states.async_copies)
        or textures.is_on(states.textures)
        or undefined.is_on(states.undefined)
        or aliases.is_on(states.aliases)
    ):
        return False
    size = races.grant(states.races, states.clock, launch, block, warp, uop, region, permit.races)
    permit.lowest, permit.highest, permit.alignment = bounds.legal_starts(region, pattern, size)
    return True


@inlined
def covers(permit: Permit, first: int) -> bool:
    return permit.lowest <= first <= permit.highest and first & permit.alignment == 0


@inlined
def on_permitted(
    launch: Launch, uop: MicroOp, pc: int, region: Region, pattern: Pattern, permit: Permit, first: int
) -> bool:
    """Stands for all the events of a load that the permit covers. False, with nothing done, if it cannot."""
    state = _states_at(launch.checks, 0).counters
    if not races.has_room(permit.races, region):
        return False
    if _is_counted(state, uop) and not counters.on_permitted(state, uop, pc, region, pattern, first):
        return False
    races.on_permitted(permit.races, uop, region, pattern, first)
    return True


@inlined
def after_access(launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """The micro-op is complete, in all its regions."""
    happens_before.after_access(_states_at(launch.checks, 0).clock, launch, block, warp, uop, lanes)


# Synchronisation.


@inlined
def on_fence(launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int) -> None:
    happens_before.on_fence(_states_at(launch.checks, 0).clock, block, warp, lanes, uop.is_block_scoped)


@inlined
def on_barrier(launch: Launch, block: Block, leader: Warp) -> None:
    """Every live thread waits at a barrier, and is about to go on. `leader` is the first live warp."""
    convergence.on_barrier(launch, block, leader)
    happens_before.on_barrier(_states_at(launch.checks, 0).clock, launch, block)


@inlined
def on_grid_barrier(launch: Launch) -> None:
    happens_before.on_grid_barrier(_states_at(launch.checks, 0).clock, launch)


@inlined
def on_sync_warp(launch: Launch, warp: Warp, lanes: int) -> None:
    happens_before.on_sync_warp(_states_at(launch.checks, 0).clock, launch, warp, lanes)


@inlined
def on_collective(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """Lanes have arrived at a collective."""
    convergence.on_collective(launch, warp, uop, lanes)


@inlined
def on_collective_result(launch: Launch, warp: Warp, uop: MicroOp, lane: int) -> None:
    """A lane is about to get its result."""
    states = _states_at(launch.checks, 0)
    undefined.on_collective_result(states.undefined, warp, uop, lane)
    assigned.on_collective_result(states.assigned, warp, uop, lane)


@inlined
def on_shuffle(launch: Launch, warp: Warp, uop: MicroOp, lane: int, source: int, is_absent: bool) -> None:
    """A lane's result comes from the lane `source`."""
    undefined.on_shuffle(_states_at(launch.checks, 0).undefined, launch, warp, uop, lane, source, is_absent)


@inlined
def on_deadlock(launch: Launch, warp: Warp) -> None:
    """Lanes wait at a collective for others that wait elsewhere."""
    convergence.on_deadlock(launch, warp)


@inlined
def on_copy_step(launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """Lanes commit asynchronous copies or wait for them, or an mbarrier's phase ends."""
    states = _states_at(launch.checks, 0)
    async_copies.on_step(states.async_copies, states.clock, launch, block, warp, uop, lanes)


# Named barriers.


@inlined
def on_arrival(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, barrier: NamedBarrier, number: int, expected: int
) -> None:
    """A warp, which expects that many threads, is about to be counted."""
    arrivals.on_arrival(launch, warp, uop, barrier, number, expected)
    happens_before.on_arrival(_states_at(launch.checks, 0).clock, launch, block, warp, number)


@inlined
def on_named_barrier(launch: Launch, block: Block, barrier: NamedBarrier, number: int) -> None:
    """The warps that wait at it are about to go on."""
    arrivals.on_open(launch, barrier, number)
    happens_before.on_open(_states_at(launch.checks, 0).clock, block, barrier.waiting, number)


@inlined
def on_barrier_deadlock(launch: Launch, warp: Warp, lane: int, barrier: NamedBarrier, number: int) -> None:
    """The lane is at a barrier that can never open."""
    arrivals.on_deadlock(launch, warp, lane, barrier, number)


# Tensor cores.


@inlined
def on_whole_warp(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """Lanes begin an instruction that needs all 32."""
    fragments.check_whole_warp(launch, warp, uop, lanes)


@inlined
def on_tile(launch: Launch, warp: Warp, uop: MicroOp) -> None:
    """A warp is about to load or store a matrix."""
    fragments.check_tile(launch, warp, uop)


# Textures and surfaces.


@inlined
def on_object(launch: Launch, warp: Warp, uop: MicroOp, handle: int, lanes: int) -> bool:
    """Lanes name a texture or a surface. Returns whether they may use it."""
    return textures.is_usable(launch, warp, uop, handle, lanes)


@inlined
def on_stray_texel(launch: Launch, uop: MicroOp, thread: int, handle: int, x: int, y: int, z: int) -> None:
    """A surface access is refused, since it is misaligned or out of range."""
    textures.on_stray_texel(launch, uop, thread, handle, x, y, z)
