"""The happens-before relation, for the race detector.

One clock ticks at every synchronisation. An access leaves an epoch: the time, the thread and the site,
packed into a word. It happens before a later access if the two threads have synchronised since.

The more threads a launch has, the fewer bits are left for the time. So a huge one winds the clock back
between blocks, whose accesses are unordered whatever their times.
"""

import ctypes

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.isa.micro_op import ROW_BYTES, MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.barriers import BARRIER_COUNT
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import (
    Pointer,
    compiled,
    fill_bytes,
    fill_lanes,
    inlined,
    lowest_bit,
    table_of,
    words,
)
from labkit.vgpu.state.records import Block, Launch, Warp, allocate, block_at, require, warp_at

#: A block has at most 32 warps, so a time for each of them fills a row.
_WARP_ROWS_BYTES, _PAIRS_BYTES = 3 * ROW_BYTES, WARP_SIZE * ROW_BYTES


@record
class WarpTimes(Record):
    #: When all its lanes last synchronised, and when one of them last acquired.
    synchronised: int
    acquired: int
    #: Two rows: when each lane last executed a fence for the device, and a fence of any scope.
    fenced: int
    #: A row for each lane: when it last synchronised with each other lane. 0 until some do without the rest.
    pairs: int
    #: A row: for each warp of the block, the time up to which named barriers put its accesses first.
    heard: int
    #: When it last waited at one.
    heard_at: int


@record
class BlockTimes(Record):
    started: int
    synchronised: int
    #: When one of its threads last executed a fence for the device, and a fence of any scope.
    fenced: int
    fenced_locally: int
    acquired: int
    #: For each named barrier, a row like `heard`, and then when any warp that came to it last acquired.
    barriers: int


@record
class Clock(Record):
    now: int
    grid_synchronised: int
    #: An epoch is `time << time_shift | thread << site_bits | site`.
    time_shift: int
    site_bits: int
    warps: int
    blocks: int
    #: For each thread, then each block: its accesses before this time are published. 0 with no fences.
    published: int
    #: The same, for the threads of its own block. It is `published` itself if no fence is a block's.
    published_locally: int


warp_times_at, block_times_at = table_of(WarpTimes), table_of(BlockTimes)
_WARP_TIMES_BYTES = ctypes.sizeof(WarpTimes)


def set_up(clock: Clock, launch: Launch, program: Program, buffers: Buffers) -> None:
    slots, threads = launch.schedule.resident_limit, launch.block_count << launch.block_shift
    clock.now = clock.grid_synchronised = 1
    clock.site_bits = len(program.sites).bit_length()
    clock.time_shift = clock.site_bits + threads.bit_length()
    clock.blocks = buffers.table(BlockTimes, slots)
    clock.warps = buffers.table(WarpTimes, slots * launch.warps_per_block)


def begin(clock: Clock, launch: Launch, program: Program, buffers: Buffers) -> None:
    if program.has_fences and program.has_atomics:
        threads = launch.block_count << launch.block_shift
        scopes = 1 + bool(program.code["is_block_scoped"][program.code["op"] == Op.FENCE].any())
        size = 8 * (threads + launch.block_count)
        # If too little is left, the first block cannot start.
        launch.heap_left -= scopes * size
        if launch.heap_left >= 0:
            clock.published = buffers.zeros(scopes * size)
            clock.published_locally = clock.published + (scopes - 1) * size


@inlined
def tick(clock: Clock) -> int:
    clock.now += 1
    return clock.now


@inlined
def fits_in_epoch(clock: Clock) -> bool:
    return clock.now >> (63 - clock.time_shift) == 0


@inlined
def should_rewind(clock: Clock) -> bool:
    """Whether half the time is spent, and no time will be compared with one of a block that has finished."""
    return clock.now >> (62 - clock.time_shift) != 0 and clock.published == 0 and clock.grid_synchronised == 1


@inlined
def rewind(clock: Clock, launch: Launch) -> None:
    """No block is resident. Each slot then needs `on_new_slot` again."""
    clock.now = 1
    fill_bytes(clock.warps, 0, launch.schedule.resident_limit * launch.warps_per_block * _WARP_TIMES_BYTES)


@inlined
def thread_of(clock: Clock, epoch: int) -> int:
    return (epoch & ((1 << clock.time_shift) - 1)) >> clock.site_bits


@inlined
def on_new_slot(clock: Clock, launch: Launch, block: Block) -> bool:
    size = launch.warps_per_block * _WARP_ROWS_BYTES
    rows = allocate(launch, size + BARRIER_COUNT * (ROW_BYTES + 8))
    block_times_at(clock.blocks, block.slot).barriers = rows + size
    for index in range(launch.warps_per_block):
        times = warp_times_at(clock.warps, warp_at(block.warps, index).slot)
        times.fenced = rows + index * _WARP_ROWS_BYTES
        times.heard = times.fenced + 2 * ROW_BYTES
    return rows != 0


@inlined
def on_block_start(clock: Clock, launch: Launch, block: Block) -> None:
    times = block_times_at(clock.blocks, block.slot)
    times.started = times.synchronised = tick(clock)
    times.fenced = times.fenced_locally = times.acquired = 0
    for index in range(launch.warps_per_block):
        warp_times_at(clock.warps, warp_at(block.warps, index).slot).acquired = 0


@inlined
def on_barrier(clock: Clock, launch: Launch, block: Block) -> None:
    times = block_times_at(clock.blocks, block.slot)
    for index in range(launch.warps_per_block):
        acquired = warp_times_at(clock.warps, warp_at(block.warps, index).slot).acquired
        times.acquired = max(times.acquired, acquired)
    times.synchronised = tick(clock)


@inlined
def on_grid_barrier(clock: Clock, launch: Launch) -> None:
    clock.grid_synchronised = tick(clock)
    for index in range(launch.schedule.resident):
        block_times_at(clock.blocks, block_at(launch.schedule.blocks, index).slot).synchronised = clock.now


@compiled
def on_sync_warp(clock: Clock, launch: Launch, warp: Warp, lanes: int) -> None:
    """Each of the lanes now comes after whatever any of them came after."""
    now, times = tick(clock), warp_times_at(clock.warps, warp.slot)
    if lanes == warp.live:
        times.synchronised = now
        return
    times.pairs = times.pairs or require(launch, _PAIRS_BYTES)
    if times.pairs == 0:
        return
    for earlier in range(WARP_SIZE):
        pairs = times.pairs + earlier * ROW_BYTES
        latest = now if (lanes >> earlier) & 1 else 0
        for lane in range(WARP_SIZE):
            if (lanes >> lane) & 1:
                latest = max(latest, words(pairs)[lane])
        fill_lanes(pairs, latest, lanes)


@inlined
def _named_barrier(clock: Clock, block: Block, number: int) -> Pointer:
    """It is never cleared: the warps of one opening come after those of the one before."""
    return words(block_times_at(clock.blocks, block.slot).barriers + number % BARRIER_COUNT * (ROW_BYTES + 8))


@inlined
def on_arrival(clock: Clock, launch: Launch, block: Block, warp: Warp, number: int) -> None:
    known, times = _named_barrier(clock, block, number), warp_times_at(clock.warps, warp.slot)
    for index in range(launch.warps_per_block):
        known[index] = max(known[index], words(times.heard)[index])
    known[warp.index] = times.synchronised = tick(clock)
    known[WARP_SIZE] = max(known[WARP_SIZE], times.acquired)


@inlined
def on_open(clock: Clock, block: Block, waiting: int, number: int) -> None:
    known, now = _named_barrier(clock, block, number), tick(clock)
    while waiting:
        times = warp_times_at(clock.warps, warp_at(block.warps, lowest_bit(waiting)).slot)
        waiting &= waiting - 1
        for index in range(WARP_SIZE):
            words(times.heard)[index] = max(words(times.heard)[index], known[index])
        times.acquired, times.heard_at = max(times.acquired, known[WARP_SIZE]), now


@compiled
def on_fence(clock: Clock, block: Block, warp: Warp, lanes: int, is_block_scoped: int) -> None:
    times, fenced = block_times_at(clock.blocks, block.slot), warp_times_at(clock.warps, warp.slot).fenced
    times.fenced_locally = tick(clock)
    fill_lanes(fenced + ROW_BYTES, clock.now, lanes)
    if not is_block_scoped:
        times.fenced = clock.now
        fill_lanes(fenced, clock.now, lanes)


@inlined
def orders(clock: Clock, uop: MicroOp) -> bool:
    """Whether the access may publish or acquire."""
    return clock.published != 0 and (uop.op == Op.ATOMIC or uop.role == Role.SIGNAL)


@inlined
def after_access(clock: Clock, launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int) -> None:
    if orders(clock, uop):
        _release_and_acquire(clock, launch, block, warp, uop, lanes)


@compiled
def _release_and_acquire(
    clock: Clock, launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int
) -> None:
    """Writing an atomic or a flag publishes every access that precedes an earlier fence."""
    warp_times, block_times = warp_times_at(clock.warps, warp.slot), block_times_at(clock.blocks, block.slot)
    is_local = clock.published_locally != clock.published
    for scope in range(1 + is_local if uop.op != Op.LOAD else 0):
        block_fenced = block_times.fenced_locally if scope else block_times.fenced
        if block_fenced <= block_times.started:
            continue
        published = words(clock.published_locally if scope else clock.published)
        fenced = words(warp_times.fenced + scope * ROW_BYTES)
        latest = 0
        for lane in range(WARP_SIZE):
            latest = max(latest, fenced[lane])
        whole_warp = min(latest, warp_times.synchronised)
        for lane in range(WARP_SIZE):
            own = fenced[lane] if (lanes >> lane) & 1 else 0
            published[warp.thread + lane] = max(published[warp.thread + lane], own, whole_warp)
        if block_times.started < warp_times.heard_at < latest:
            for thread in range(launch.threads_per_block):
                other = (block.number << launch.block_shift) + thread
                published[other] = max(published[other], words(warp_times.heard)[thread // WARP_SIZE])
        whole_block = (launch.block_count << launch.block_shift) + block.number
        published[whole_block] = max(published[whole_block], min(block_fenced, block_times.synchronised))
        # A fence for the device passes on what the thread has acquired from the rest of its block.
        acquired = min(latest, max(warp_times.acquired, block_times.acquired))
        first = block.number << launch.block_shift
        for thread in range(first, first + (launch.threads_per_block if is_local and acquired else 0)):
            published[thread] = max(published[thread], min(words(clock.published_locally)[thread], acquired))
    if uop.acquires:
        warp_times.acquired = tick(clock)


@compiled
def ordered_indirectly(
    clock: Clock, launch: Launch, block: Block, warp: Warp, lane: int, epoch: int, was_atomic: bool
) -> bool:
    """Whether a partial `__syncwarp`, a named barrier, or a fence and a flag put the epoch first."""
    time, thread = epoch >> clock.time_shift, thread_of(clock, epoch)
    warp_times, earlier = warp_times_at(clock.warps, warp.slot), thread - warp.thread
    is_in_warp = 0 <= earlier < WARP_SIZE and warp_times.pairs != 0
    if is_in_warp and time < words(warp_times.pairs)[earlier * WARP_SIZE + lane]:
        return True
    within = thread - (block.number << launch.block_shift)
    if 0 <= within < launch.threads_per_block and time < words(warp_times.heard)[within // WARP_SIZE]:
        return True
    acquired = max(warp_times.acquired, block_times_at(clock.blocks, block.slot).acquired)
    if clock.published == 0 or time >= acquired:
        return False
    is_neighbour = thread >> launch.block_shift == block.number
    return was_atomic or is_published(clock, launch, epoch, is_neighbour)


@compiled
def is_published(clock: Clock, launch: Launch, epoch: int, locally: bool) -> bool:
    """`locally`: at least for the threads of its own block."""
    time, thread = epoch >> clock.time_shift, thread_of(clock, epoch)
    published = words(clock.published_locally if locally else clock.published)
    whole_block = (launch.block_count << launch.block_shift) + (thread >> launch.block_shift)
    return clock.published != 0 and time < max(published[thread], published[whole_block])


@inlined
def comes_before(clock: Clock, launch: Launch, block: Block, warp: Warp, lane: int, epoch: int) -> bool:
    """Whether an epoch of this block happens before what the lane does now."""
    time, earlier = epoch >> clock.time_shift, thread_of(clock, epoch) - warp.thread
    if earlier == lane or time < block_times_at(clock.blocks, block.slot).synchronised:
        return True
    if 0 <= earlier < WARP_SIZE and time < warp_times_at(clock.warps, warp.slot).synchronised:
        return True
    return ordered_indirectly(clock, launch, block, warp, lane, epoch, False)


@inlined
def last_heard(clock: Clock, block: Block, warp: Warp) -> int:
    """When the warp last synchronised with any other."""
    times = warp_times_at(clock.warps, warp.slot)
    return max(block_times_at(clock.blocks, block.slot).synchronised, times.acquired, times.heard_at)
