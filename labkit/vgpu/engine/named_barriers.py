"""Barriers for some of a block's warps. Arrivals are counted after each round, when no warp can go on."""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state.barriers import BARRIER_COUNT, BARRIERS_BYTES, NamedBarrier, barrier_at
from labkit.vgpu.state.native import compiled, count_ones, fill_bytes, inlined, lanes_with, lowest_bit, words
from labkit.vgpu.state.records import Block, Launch, Warp, require, row, waiting_at, warp_at


@inlined
def prepare(launch: Launch, block: Block) -> None:
    """A slot gets its barriers when a warp first comes to one, so that other kernels pay nothing."""
    block.named_barriers = block.named_barriers or require(launch, BARRIERS_BYTES)


@inlined
def reset(block: Block) -> None:
    if block.named_barriers:
        fill_bytes(block.named_barriers, 0, BARRIERS_BYTES)


@compiled
def release(launch: Launch, block: Block) -> bool:
    """Count the new arrivals, and open each barrier that is complete. True if any warp can go on."""
    counted = live = 0
    for number in range(BARRIER_COUNT):
        counted |= barrier_at(block.named_barriers, number).waiting
    # Barriers of the whole block come second: one takes part only if another warp has named its number.
    has_moved = False
    for turn in range(2 * launch.warps_per_block):
        warp = warp_at(block.warps, turn % launch.warps_per_block)
        live |= int(warp.live != 0) << warp.index
        if warp.live and warp.at_barrier == warp.live and not (counted >> warp.index) & 1:
            has_moved |= _arrive(launch, block, warp, turn >= launch.warps_per_block)
    for number in range(BARRIER_COUNT):
        barrier = barrier_at(block.named_barriers, number)
        is_full = WARP_SIZE * count_ones(barrier.arrived) >= barrier.expected
        if barrier.arrived and (is_full or (barrier.is_for_all and live & ~barrier.arrived == 0)):
            hooks.on_named_barrier(launch, block, barrier, number)
            _open(launch, block, barrier)
            has_moved = True
    return has_moved


@inlined
def _arrive(launch: Launch, block: Block, warp: Warp, of_whole_block: bool) -> bool:
    """A warp arrives once all its lanes are at barriers of one number. True if it goes straight on."""
    first = lowest_bit(warp.live)
    uop = waiting_at(launch, warp, first)
    if uop.op == Op.GRID_BARRIER or (uop.op == Op.BARRIER) != of_whole_block:
        return False
    number, votes = words(row(launch, warp, uop.b))[first], 0
    for lane in range(WARP_SIZE):
        if (warp.live >> lane) & 1:
            own = waiting_at(launch, warp, lane)
            if own.op != uop.op or words(row(launch, warp, own.b))[lane] != number:
                return False
            votes += (lanes_with(row(launch, warp, own.a), 1) >> lane) & 1
    barrier = barrier_at(block.named_barriers, number % BARRIER_COUNT)
    if of_whole_block and barrier.arrived == 0:
        return False
    count = 0 if of_whole_block else words(row(launch, warp, uop.c))[first]
    expected = count or WARP_SIZE * launch.warps_per_block
    if barrier.arrived == 0:
        barrier.expected, barrier.site, barrier.thread = expected, uop.site, warp.thread + first
    hooks.on_arrival(launch, block, warp, uop, barrier, number, expected)
    barrier.arrived |= 1 << warp.index
    barrier.is_for_all |= int(count == 0)
    if uop.op == Op.ARRIVE:
        warp.at_barrier = 0
        return True
    barrier.waiting |= 1 << warp.index
    barrier.votes += votes
    return False


@inlined
def _open(launch: Launch, block: Block, barrier: NamedBarrier) -> None:
    for index in range(launch.warps_per_block):
        warp = warp_at(block.warps, index)
        while (barrier.waiting >> index) & 1 and warp.at_barrier:
            lane = lowest_bit(warp.at_barrier)
            warp.at_barrier &= warp.at_barrier - 1
            uop = waiting_at(launch, warp, lane)
            if uop.op == Op.NAMED_BARRIER:
                words(warp.registers + uop.d)[lane] = barrier.votes
            else:
                block.counted_votes, block.votes = barrier.votes, 0
    barrier.arrived = barrier.waiting = barrier.is_for_all = barrier.votes = 0


@compiled
def is_deadlocked(launch: Launch, block: Block) -> bool:
    """For a block in which every thread is at a barrier, and none of the named ones can open."""
    # A warp that could not arrive, because its lanes are at different barriers, is the cause: it goes first.
    for turn in range(2 * launch.warps_per_block):
        warp = warp_at(block.warps, turn % launch.warps_per_block)
        for lane in range(WARP_SIZE):
            if (warp.live >> lane) & 1:
                uop = waiting_at(launch, warp, lane)
                number = words(row(launch, warp, uop.b))[lane]
                barrier = barrier_at(block.named_barriers, number % BARRIER_COUNT)
                is_named = uop.op == Op.NAMED_BARRIER or uop.op == Op.ARRIVE
                if turn >= launch.warps_per_block if (barrier.waiting >> warp.index) & 1 else is_named:
                    hooks.on_barrier_deadlock(launch, warp, lane, barrier, number)
                    return True
    return False
