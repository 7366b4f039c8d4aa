"""Running one block: its warps take turns, and meet at barriers."""

from enum import IntEnum, auto

from labkit.vgpu.engine import collectives
from labkit.vgpu.engine.codes import ALL_LANES, ROW_BYTES, STACK_START, WARP_SIZE, Fixed, Op, Problem, Status
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.native import (
    compiled,
    copy_bytes,
    fill_lanes,
    inlined,
    lanes_within,
    lowest_bit,
    words,
)
from labkit.vgpu.engine.ordering import tick
from labkit.vgpu.engine.records import (
    NO_REGION,
    PCS,
    REGION_BYTES,
    WARP_BYTES,
    WARP_ROWS_BYTES,
    Block,
    Launch,
    Warp,
    allocate,
    instruction_at,
    region_at,
    warp_at,
)
from labkit.vgpu.engine.warp import run_warp


class Outcome(IntEnum):
    FINISHED = auto()
    #: It can go on, but other blocks should have a turn.
    GAVE_WAY = auto()
    #: It waits for another block.
    STALLED = auto()
    INTERRUPTED = auto()


@compiled
def furnish(launch: Launch, block: Block) -> bool:
    """Give a place on the GPU its registers and shared memory. Later blocks inherit what is left in them."""
    table_bytes = (launch.register_bytes // WARP_SIZE + ROW_BYTES) & -ROW_BYTES
    warp_bytes = launch.register_bytes + WARP_ROWS_BYTES + table_bytes + WARP_SIZE * launch.stack_bytes
    storage = allocate(launch, launch.warps_per_block * warp_bytes)
    warps = allocate(launch, launch.warps_per_block * WARP_BYTES)
    block.shared = allocate(launch, launch.shared_count * REGION_BYTES)
    if storage == 0 or warps == 0 or block.shared == 0:
        return False
    copy_bytes(block.shared, launch.shared_layout, launch.shared_count * REGION_BYTES)
    for index in range(launch.shared_count):
        array = region_at(block.shared, index)
        array.host = allocate(launch, array.size)
        if array.host == 0:
            return False
    for index in range(launch.warps_per_block):
        warp = warp_at(warps, index)
        warp.index, warp.registers = index, storage + index * warp_bytes
        warp.rows = warp.registers + launch.register_bytes
        warp.undefined = warp.rows + WARP_ROWS_BYTES
        warp.stacks = warp.undefined + table_bytes
        for lane in range(WARP_SIZE):
            thread = index * WARP_SIZE + lane
            words(_fixed(warp, Fixed.THREAD_X))[lane] = thread % launch.block_x
            words(_fixed(warp, Fixed.THREAD_Y))[lane] = thread // launch.block_x % launch.block_y
            words(_fixed(warp, Fixed.THREAD_Z))[lane] = thread // (launch.block_x * launch.block_y)
            words(_fixed(warp, Fixed.LANE))[lane] = lane
            words(_fixed(warp, Fixed.WARP))[lane] = index
    block.warps = warps
    return True


@inlined
def _fixed(warp: Warp, register: Fixed) -> int:
    return warp.registers + register.value * ROW_BYTES


@compiled
def start_block(launch: Launch, block: Block, number: int) -> None:
    block.number = number
    block.started = block.synchronised = tick(launch)
    block.next_warp = block.gave_way = block.fenced = block.acquired = block.votes = 0
    x, y = number % launch.grid_x, number // launch.grid_x % launch.grid_y
    z = number // (launch.grid_x * launch.grid_y)
    for index in range(launch.warps_per_block):
        warp = warp_at(block.warps, index)
        warp.thread = (number << launch.block_shift) + index * WARP_SIZE
        warp.live = _all_threads(launch, warp)
        warp.acquired = warp.idle_turns = warp.has_undefined = 0
        fill_lanes(warp.rows + PCS, launch.entry, ALL_LANES)
        fill_lanes(_fixed(warp, Fixed.STACK_POINTER), STACK_START, ALL_LANES)
        fill_lanes(_fixed(warp, Fixed.BLOCK_X), x, ALL_LANES)
        fill_lanes(_fixed(warp, Fixed.BLOCK_Y), y, ALL_LANES)
        fill_lanes(_fixed(warp, Fixed.BLOCK_Z), z, ALL_LANES)
        fill_lanes(
            _fixed(warp, Fixed.MULTIPROCESSOR), launch.started_blocks % launch.multiprocessors, ALL_LANES
        )


@inlined
def _all_threads(launch: Launch, warp: Warp) -> int:
    return (1 << min(WARP_SIZE, launch.threads_per_block - warp.index * WARP_SIZE)) - 1


@compiled
def run_block(launch: Launch, block: Block) -> Outcome:
    while not block.at_grid_barrier:
        changes = launch.atomic_changes
        while block.next_warp < launch.warps_per_block:
            run_warp(launch, block, warp_at(block.warps, block.next_warp))
            if launch.status != Status.RUNNING:
                return Outcome.INTERRUPTED
            block.next_warp += 1
        block.next_warp = 0

        live = asleep = at_collective = 0
        for index in range(launch.warps_per_block):
            warp = warp_at(block.warps, index)
            live, asleep, at_collective = (
                live | warp.live,
                asleep | warp.asleep,
                at_collective | warp.at_collective,
            )
            warp.asleep = 0
        if live == 0:
            return Outcome.FINISHED
        if block.gave_way:
            block.gave_way = 0
            return Outcome.GAVE_WAY
        if asleep:
            return Outcome.STALLED if changes == launch.atomic_changes else Outcome.GAVE_WAY
        if at_collective:
            _break_deadlock(launch, block)
        else:
            _pass_barrier(launch, block)
    return Outcome.STALLED


@inlined
def _site_of(launch: Launch, warp: Warp, lane: int) -> int:
    """Where a waiting lane waits."""
    return instruction_at(launch.code, words(warp.rows + PCS)[lane] - 1).site


@compiled
def _break_deadlock(launch: Launch, block: Block) -> None:
    """Lanes wait at a shuffle for others that wait elsewhere. Say so, and let them go on without."""
    nowhere = region_at(launch.scratch + NO_REGION, 0)
    for index in range(launch.warps_per_block):
        warp = warp_at(block.warps, index)
        if warp.at_collective:
            lane = lowest_bit(warp.at_collective)
            site, thread = _site_of(launch, warp, lane), warp.thread + lane
            note(launch, Problem.COLLECTIVE_INCOMPLETE.value, site, nowhere, thread, warp.at_collective, 0, 0)
            collectives.complete(launch, warp, warp.at_collective)


@compiled
def _pass_barrier(launch: Launch, block: Block) -> None:
    nowhere = region_at(launch.scratch + NO_REGION, 0)
    index = 0
    while warp_at(block.warps, index).live == 0:
        index += 1
    leader = warp_at(block.warps, index)
    leading_thread, pc = (
        leader.thread + lowest_bit(leader.live),
        words(leader.rows + PCS)[lowest_bit(leader.live)],
    )
    barrier = instruction_at(launch.code, pc - 1)

    for index in range(launch.warps_per_block):
        warp = warp_at(block.warps, index)
        absent = _all_threads(launch, warp) & ~(warp.live & lanes_within(warp.rows + PCS, pc, 1))
        while absent:
            lane = lowest_bit(absent)
            absent &= absent - 1
            thread = warp.thread + lane
            if not (warp.live >> lane) & 1:
                note(launch, Problem.BARRIER_SKIPPED.value, barrier.site, nowhere, thread, 0, 0, 0)
            elif _site_of(launch, warp, lane) != barrier.site:
                site = _site_of(launch, warp, lane)
                note(
                    launch,
                    Problem.BARRIER_MISMATCH.value,
                    site,
                    nowhere,
                    thread,
                    0,
                    leading_thread,
                    barrier.site,
                )
        warp.at_barrier = 0
        block.acquired = max(block.acquired, warp.acquired)

    block.synchronised = tick(launch)
    block.counted_votes, block.votes = block.votes, 0
    if barrier.op == Op.GRID_BARRIER:
        block.at_grid_barrier = 1
        launch.at_grid_barrier += 1
