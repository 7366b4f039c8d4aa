"""Running a grid. Few blocks are resident at a time, and more only while those wait for others."""

from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import block_order
from labkit.vgpu.engine.block import Turn, allocate_slot, run_block, start_block
from labkit.vgpu.state.native import compiled, copy_bytes, inlined, release, words
from labkit.vgpu.state.records import BLOCK_BYTES, Launch, Status, block_at


@compiled
def run_grid(launch: Launch) -> None:
    """Run until `launch.status` is no longer RUNNING. A later call resumes from the same place."""
    schedule = launch.schedule
    while launch.status == Status.RUNNING:
        if _should_start_another(launch):
            _start_another(launch)
        elif schedule.resident == 0:
            launch.status = Status.FINISHED
        elif schedule.at_grid_barrier == schedule.resident and schedule.started == launch.block_count:
            _pass_grid_barrier(launch)
        else:
            _take_turn(launch)
            if launch.status == Status.RUNNING and launch.executed >= launch.slice_end:
                launch.status = Status.SLICE_ENDED


@compiled
def run_share(launch: Launch) -> None:
    """Run to the end without Python. Give up on anything that needs it, or that depends on other blocks."""
    share, finished, finished_at = launch.share, 0, 0
    given_up = words(share.given_up)
    while launch.status != Status.FINISHED and not given_up[0]:
        launch.status, launch.slice_end = Status.RUNNING, launch.executed + share.slice
        run_grid(launch)
        if launch.schedule.finished > finished:
            finished, finished_at = launch.schedule.finished, launch.executed
        has_stopped = launch.status != Status.FINISHED and launch.status != Status.SLICE_ENDED
        if (
            has_stopped
            or hooks.depends_on_order(launch)
            or launch.executed - finished_at > share.longest_block
        ):
            given_up[0] = 1
    share.has_ended = 1


@inlined
def _should_start_another(launch: Launch) -> bool:
    schedule = launch.schedule
    if schedule.started == schedule.end or schedule.resident == schedule.resident_limit:
        return False
    has_room = schedule.resident < schedule.resident_target and not hooks.wants_no_block(launch)
    return has_room or schedule.stalled >= schedule.resident


@inlined
def _start_another(launch: Launch) -> None:
    schedule = launch.schedule
    block = block_at(schedule.blocks, schedule.resident)
    is_ready = schedule.order != 0 or block_order.shuffle(launch)
    if schedule.resident == 0 and hooks.wants_no_block(launch):
        is_ready &= hooks.on_no_block(launch)
    if not is_ready or (block.warps == 0 and not allocate_slot(launch, block, schedule.resident)):
        launch.status = Status.OUT_OF_MEMORY
        return
    position = schedule.started % schedule.order_length
    wave = schedule.started - position
    if wave + schedule.order_length > launch.block_count:
        position += schedule.order_length
    start_block(launch, block, wave + words(schedule.order)[position])
    if schedule.stalled >= schedule.resident:
        schedule.current = schedule.resident
    schedule.started += 1
    schedule.resident += 1


@inlined
def _take_turn(launch: Launch) -> None:
    schedule = launch.schedule
    turn = run_block(launch, block_at(schedule.blocks, schedule.current))
    if turn == Turn.INTERRUPTED:
        return
    schedule.stalled = schedule.stalled + 1 if turn == Turn.STALLED else 0
    if turn == Turn.FINISHED:
        schedule.finished += 1
        schedule.resident -= 1
        _swap(launch, schedule.current, schedule.resident)
    else:
        # Counted as work, so that blocks which only wait still use up the budget.
        launch.executed += 1
        schedule.current += 1
    if schedule.current >= schedule.resident:
        schedule.current = 0


@inlined
def _swap(launch: Launch, first: int, second: int) -> None:
    if first != second:
        blocks, spare = launch.schedule.blocks, launch.results
        copy_bytes(spare, blocks + first * BLOCK_BYTES, BLOCK_BYTES)
        copy_bytes(blocks + first * BLOCK_BYTES, blocks + second * BLOCK_BYTES, BLOCK_BYTES)
        copy_bytes(blocks + second * BLOCK_BYTES, spare, BLOCK_BYTES)


@inlined
def _pass_grid_barrier(launch: Launch) -> None:
    hooks.on_grid_barrier(launch)
    schedule = launch.schedule
    schedule.at_grid_barrier = schedule.stalled = 0
    for index in range(schedule.resident):
        block_at(schedule.blocks, index).at_grid_barrier = 0


@compiled
def release_heap(launch: Launch) -> None:
    while launch.heap:
        allocation = launch.heap
        launch.heap = words(allocation)[0]
        release(allocation)
