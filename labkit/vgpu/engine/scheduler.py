"""Running a grid. Few blocks are resident at a time, and more only while those wait for others."""

from labkit.vgpu.engine.block import Outcome, furnish, run_block, start_block
from labkit.vgpu.engine.codes import Status
from labkit.vgpu.engine.native import compiled, copy_bytes, inlined, release, words
from labkit.vgpu.engine.ordering import tick
from labkit.vgpu.engine.records import BLOCK_BYTES, RESULT, Launch, block_at


@compiled
def run_grid(launch: Launch) -> None:
    """Run until `launch.status` says why not. A later call goes on from the same place."""
    while launch.status == Status.RUNNING:
        if _should_start_another(launch):
            _start_another(launch)
        elif launch.resident == 0:
            launch.status = Status.FINISHED.value
        elif launch.at_grid_barrier == launch.resident and launch.started_blocks == launch.block_count:
            _pass_grid_barrier(launch)
        else:
            _take_turn(launch)
            if launch.status == Status.RUNNING and launch.executed >= launch.pause_at:
                launch.status = Status.PAUSED.value


@inlined
def _should_start_another(launch: Launch) -> bool:
    if launch.started_blocks == launch.block_count or launch.resident == launch.resident_limit:
        return False
    return launch.resident < launch.resident_target or launch.stalled >= launch.resident


@inlined
def _start_another(launch: Launch) -> None:
    block = block_at(launch.blocks, launch.resident)
    if block.warps == 0 and not furnish(launch, block):
        launch.status = Status.OUT_OF_MEMORY.value
        return
    position = launch.started_blocks % launch.order_length
    wave = launch.started_blocks - position
    if wave + launch.order_length > launch.block_count:
        position += launch.order_length
    start_block(launch, block, wave + words(launch.order)[position])
    if launch.stalled >= launch.resident:
        launch.current = launch.resident
    launch.started_blocks += 1
    launch.resident += 1


@inlined
def _take_turn(launch: Launch) -> None:
    outcome = run_block(launch, block_at(launch.blocks, launch.current))
    if outcome == Outcome.INTERRUPTED:
        return
    launch.stalled = launch.stalled + 1 if outcome == Outcome.STALLED else 0
    if outcome == Outcome.FINISHED:
        launch.finished_blocks += 1
        launch.resident -= 1
        _swap(launch, launch.current, launch.resident)
    else:
        # Counted as work, so that blocks which only wait still use up the budget.
        launch.executed += 1
        launch.current += 1
    if launch.current >= launch.resident:
        launch.current = 0


@inlined
def _swap(launch: Launch, first: int, second: int) -> None:
    if first != second:
        spare = launch.scratch + RESULT
        copy_bytes(spare, launch.blocks + first * BLOCK_BYTES, BLOCK_BYTES)
        copy_bytes(launch.blocks + first * BLOCK_BYTES, launch.blocks + second * BLOCK_BYTES, BLOCK_BYTES)
        copy_bytes(launch.blocks + second * BLOCK_BYTES, spare, BLOCK_BYTES)


@inlined
def _pass_grid_barrier(launch: Launch) -> None:
    launch.grid_synchronised = tick(launch)
    launch.at_grid_barrier = launch.stalled = 0
    for index in range(launch.resident):
        block = block_at(launch.blocks, index)
        block.at_grid_barrier, block.synchronised = 0, launch.grid_synchronised


@compiled
def release_memory(launch: Launch) -> None:
    while launch.allocations:
        allocation = launch.allocations
        launch.allocations = words(allocation)[0]
        release(allocation)
