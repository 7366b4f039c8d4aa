"""Accesses to shared memory that an asynchronous copy may not yet have reached.

The engine completes a copy at once, and the race detector sees it as a store. Here each word keeps the epoch
of the copy that last went to it, and each thread its latest batches of copies, with what has waited for them.
"""

import ctypes
from enum import IntEnum, auto

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.checks.happens_before import Clock, comes_before, fits_in_epoch, last_heard, thread_of, tick
from labkit.vgpu.isa.addresses import SHARED_RESERVATION_BITS, Space
from labkit.vgpu.isa.micro_op import MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, inlined, lowest_bit, table_of, words
from labkit.vgpu.state.records import Block, Launch, Region, Warp, allocate, require, row

#: The batches that a thread remembers. A copy older than them all is taken to have arrived.
_KEPT = 16
#: mbarriers whose addresses collide share a record, which can only hide a fault.
_BARRIERS = 251


class Progress(IntEnum):
    """How far a copy has come, as the thread that touches its target sees it."""

    ARRIVED = 0
    UNCOMMITTED = auto()
    IN_GROUP = auto()
    ON_BARRIER = auto()
    #: Its own thread has waited for it, but has not synchronised with this one since.
    UNANNOUNCED = auto()


@record
class Batch(Record):
    """The copies that a thread had started when it committed a group, or tied them to an mbarrier."""

    closed: int
    #: A group: when its thread waited for it, or 0.
    waited: int
    #: The number of the mbarrier's `Phases`, or -1 for a group, and how many of those had ended.
    barrier: int
    phase: int


@record
class Phases(Record):
    ended: int
    #: How many had ended at the latest wait to see a new one, and at the one before that.
    seen: int
    seen_before: int
    #: When that latest wait returned, and the warps in which one has returned since.
    seen_at: int
    waiters: int


@record
class Slot(Record):
    #: For each shared array, the address of its words' epochs, which are negative for a bulk copy.
    shadows: int
    #: For each thread, how many batches it has closed, and a ring of the latest.
    counts: int
    batches: int
    phases: int


@record
class State(Record):
    #: A table of Slots, or 0 if the check is off.
    slots: int


_slot_at, _batch_at, _phases_at = table_of(Slot), table_of(Batch), table_of(Phases)
_RING_BYTES, _PHASES_BYTES = _KEPT * ctypes.sizeof(Batch), _BARRIERS * ctypes.sizeof(Phases)


def set_up(state: State, launch: Launch, program: Program, buffers: Buffers) -> None:
    if program.has_async_copies:
        state.slots = buffers.table(Slot, launch.schedule.resident_limit)


@compiled
def on_new_slot(state: State, launch: Launch, block: Block) -> bool:
    """Nothing needs clearing for a later block, since all its times are later."""
    if state.slots == 0:
        return True
    slot, threads = _slot_at(state.slots, block.slot), launch.threads_per_block
    slot.phases = allocate(
        launch, _PHASES_BYTES + (8 + _RING_BYTES) * threads + 8 * launch.memory.shared_count
    )
    slot.counts = slot.phases + _PHASES_BYTES
    slot.batches = slot.counts + 8 * threads
    slot.shadows = slot.batches + _RING_BYTES * threads
    return slot.phases != 0


@inlined
def _batch(slot: Slot, thread: int, number: int) -> Batch:
    return _batch_at(slot.batches, thread * _KEPT + number % _KEPT)


@compiled
def on_step(
    state: State, clock: Clock, launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int
) -> None:
    if state.slots == 0:
        return
    slot = _slot_at(state.slots, block.slot)
    now = tick(clock) if uop.op == Op.CLOSE_BATCH else clock.now
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        thread, operand = warp.index * WARP_SIZE + lane, words(row(launch, warp, uop.a))[lane] & 0xFFFFFFFF
        index = ((operand >> 3) + 16 * (operand >> SHARED_RESERVATION_BITS)) % _BARRIERS
        count, phases = words(slot.counts)[thread], _phases_at(slot.phases, index)
        if uop.op == Op.CLOSE_BATCH:
            batch = _batch(slot, thread, count)
            batch.closed, batch.waited, batch.barrier, batch.phase = (
                now,
                0,
                index if operand else -1,
                phases.ended,
            )
            words(slot.counts)[thread] = count + 1
        elif uop.op == Op.AWAIT_GROUPS:
            for number in range(count - 1, max(count - _KEPT, 0) - 1, -1):
                batch = _batch(slot, thread, number)
                operand -= int(batch.barrier < 0)
                if batch.barrier < 0 and operand < 0:
                    batch.waited = batch.waited or now
        elif uop.op == Op.END_PHASE:
            phases.ended += 1
        else:
            if phases.seen != phases.ended:
                phases.seen_before, phases.seen, phases.seen_at, phases.waiters = (
                    phases.seen,
                    phases.ended,
                    now,
                    0,
                )
            phases.waiters |= 1 << warp.index


@inlined
def is_on(state: State) -> bool:
    return state.slots != 0


@inlined
def on_access(
    state: State,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    lanes: int,
) -> None:
    if is_on(state) and region.space == Space.SHARED:
        _check(_slot_at(state.slots, block.slot), clock, launch, block, warp, uop, region, lanes)


@compiled
def _check(
    slot: Slot,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    lanes: int,
) -> None:
    is_copy, shadows = uop.role == Role.COPY or uop.role == Role.BULK_COPY, words(slot.shadows)
    if is_copy and shadows[region.number] == 0:
        shadows[region.number] = require(launch, 2 * region.size + 8)
    # The race detector stops the launch when the clock has run out.
    if shadows[region.number] == 0 or not fits_in_epoch(clock):
        return
    epochs, site_bits = words(shadows[region.number]), clock.site_bits
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        thread, offset = warp.thread + lane, words(launch.addresses)[lane] - region.address
        own = (clock.now << clock.time_shift | thread << site_bits | uop.site) if is_copy else 0
        checked = 0
        for word in range(offset >> 2, (offset + uop.size * uop.count + 3) >> 2):
            copy = epochs[word]
            if uop.op != Op.LOAD:
                epochs[word] = -own if uop.role == Role.BULK_COPY else own
            if copy and copy != checked and not is_copy:
                checked, copier = copy, thread_of(clock, abs(copy))
                progress = _progress(slot, clock, launch, block, warp, lane, abs(copy), copy < 0)
                if progress:
                    site = abs(copy) & ((1 << site_bits) - 1)
                    example = report(launch, Problem.COPY_IN_FLIGHT, uop.site, site, region, thread, offset)
                    example.other_thread, example.length = copier, progress


@inlined
def _progress(
    slot: Slot, clock: Clock, launch: Launch, block: Block, warp: Warp, lane: int, copy: int, is_bulk: bool
) -> int:
    started, copier = copy >> clock.time_shift, thread_of(clock, copy)
    # An access that does not even follow the start of the copy is the race detector's to report.
    if copier >> launch.block_shift != block.number or not comes_before(
        clock, launch, block, warp, lane, copy
    ):
        return Progress.ARRIVED
    thread = copier & ((1 << launch.block_shift) - 1)
    count, progress = words(slot.counts)[thread], Progress.UNCOMMITTED
    for number in range(count - 1, -1, -1):
        if number < count - _KEPT:
            return Progress.ARRIVED
        batch = _batch(slot, thread, number)
        if batch.closed <= started:
            break
        if batch.barrier >= 0:
            phases = _phases_at(slot.phases, batch.barrier)
            knows = (phases.waiters >> warp.index) & 1 or last_heard(clock, block, warp) > phases.seen_at
            has_ended = batch.phase < (phases.seen if knows else phases.seen_before)
            progress = Progress.ARRIVED if has_ended else Progress.ON_BARRIER
        elif batch.waited:
            wait = copy + ((batch.waited - started) << clock.time_shift)
            is_known = comes_before(clock, launch, block, warp, lane, wait)
            progress = Progress.ARRIVED if is_known else Progress.UNANNOUNCED
        else:
            progress = Progress.IN_GROUP
        # Any later batch covers an ordinary copy, but only its own mbarrier covers a bulk one.
        if progress == Progress.ARRIVED and not is_bulk:
            break
    return progress
