"""Interpreting one warp. Each lane has its own program counter, and the lanes with the lowest go first."""

from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import access, arithmetic, chains, collectives, matrices, named_barriers, textures
from labkit.vgpu.isa.micro_op import ALL_LANES, MicroOp
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.state.native import (
    compiled,
    copy_lanes,
    count_ones,
    fill_lanes,
    inlined,
    lanes_with,
    lanes_within,
    lowest_bit,
    words,
)
from labkit.vgpu.state.records import Block, Launch, Status, Warp, micro_op_at, row

#: How often a spin loop may go round with nothing changed before its lanes let others run.
_SPIN_LIMIT = 4


@compiled
def run_warp(launch: Launch, block: Block, warp: Warp) -> None:
    """Run until every lane has exited or waits, or the engine must return to Python."""
    while launch.status == Status.RUNNING:
        if warp.at_collective:
            collectives.complete(launch, warp, warp.live)
        ready = warp.live & ~(warp.at_barrier | warp.at_collective | warp.sleeping)
        if ready == 0:
            return
        pc, lanes, rejoin = _lowest_pc(launch, warp, ready)
        if not _run_converged(launch, block, warp, pc, lanes, rejoin):
            block.yielded = 1
            return


@inlined
def _lowest_pc(launch: Launch, warp: Warp, ready: int) -> tuple[int, int, int]:
    """The lowest program counter, the lanes that are there, and the next lowest."""
    pcs = words(warp.pcs)
    pc, lanes, rejoin = launch.code_length, 0, launch.code_length
    while ready:
        candidate = pcs[lowest_bit(ready)]
        there = ready & lanes_within(warp.pcs, candidate, 1)
        ready ^= there
        if candidate < pc:
            pc, lanes, rejoin = candidate, there, pc
        else:
            rejoin = min(rejoin, candidate)
    return pc, lanes, rejoin


@inlined
def _run_converged(launch: Launch, block: Block, warp: Warp, pc: int, lanes: int, rejoin: int) -> bool:
    """Run lanes together until they wait or reach `rejoin`. False if the warp yields to others."""
    # The lanes have issued every micro-op from `first` up to `pc`.
    carry_on, first = True, pc
    while pc < rejoin:
        uop = micro_op_at(launch.code, pc)
        is_straight = uop.run_end != 0 or access.may_repeat(launch, pc)
        if is_straight and not launch.has_breakpoints and not hooks.watches_each_step(launch, block, warp):
            end = _go_straight(launch, block, warp, pc, rejoin, lanes)
            launch.executed += end - pc
            pc, uop = end, micro_op_at(launch.code, end)
            if pc == rejoin or launch.status != Status.RUNNING:
                break
        unit, active = uop.unit, lanes
        if uop.guard:
            active &= lanes_with(row(launch, warp, uop.guard), 1) ^ uop.guard_flip
        if uop.is_update | uop.breakpoint:
            must_yield = uop.is_update != 0 and active & ~warp.yielded != 0
            if uop.breakpoint and not must_yield and _stops_at_breakpoint(launch, block):
                _pause(launch, warp, Status.BREAKPOINT, pc, lanes)
                break
            if uop.is_update:
                warp.yielded ^= active
            if must_yield:
                carry_on = False
                break
        launch.executed += 1
        hooks.on_issue(launch, block, warp, pc, lanes, active)
        pc += 1
        if active == 0:
            continue
        hooks.on_execute(launch, warp, uop, active)

        if unit == Unit.INTEGER or unit == Unit.FLOAT or uop.op == Op.CHECK_INDEX:
            arithmetic.interpret(launch, warp, pc - 1, pc, active)
        elif unit == Unit.MEMORY:
            access.execute(launch, block, warp, uop, pc - 1, active)
            if launch.status != Status.RUNNING:
                break
        elif unit == Unit.BRANCH:
            hooks.on_stretch(launch, block, warp, first, pc, lanes)
            first = pc
            if active != lanes:
                hooks.on_divergence(launch, pc - 1)
                fill_lanes(warp.pcs, uop.target, active)
                lanes, rejoin = lanes ^ active, min(rejoin, uop.target)
                continue
            first = pc = uop.target
            if launch.executed >= launch.slice_end:
                _pause(launch, warp, Status.SLICE_ENDED, pc, lanes)
                break
            if uop.spins and _reaches_spin_limit(warp):
                warp.sleeping |= lanes
                break
        elif unit == Unit.SPECIAL:
            _special(launch, block, warp, uop, active)
        elif unit == Unit.TEXTURE:
            textures.execute(launch, block, warp, uop, pc - 1, active)
            if launch.status != Status.RUNNING:
                break
        elif unit == Unit.MATRIX:
            matrices.execute(launch, warp, uop, active)
            if launch.status != Status.RUNNING:
                break
        else:
            hooks.on_stretch(launch, block, warp, first, pc, lanes)
            fill_lanes(warp.pcs, pc, lanes)
            _leave_group(launch, block, warp, uop, pc - 1, active)
            return True
    hooks.on_stretch(launch, block, warp, first, pc, lanes)
    fill_lanes(warp.pcs, pc, lanes)
    return carry_on


@compiled
def _go_straight(launch: Launch, block: Block, warp: Warp, pc: int, end: int, lanes: int) -> int:
    """Most of a kernel: runs, and accesses that repeat. Returns the first micro-op that is neither."""
    while pc < end:
        uop = micro_op_at(launch.code, pc)
        if uop.run_end:
            # All the lanes are together, so none waits further on.
            if lanes == ALL_LANES:
                run = arithmetic.run_at(launch.runs, pc)
                following = chains.execute(launch, block, warp, run.chain, pc) if run.chain else pc
                if following != pc:
                    pc = following
                    continue
                run.visits += 1
            arithmetic.execute(launch, warp, pc, min(uop.run_end, end), lanes)
            pc = min(uop.run_end, end)
        elif access.repeat(launch, block, warp, uop, pc, lanes, access.FORMS):
            pc += 1
            if launch.status != Status.RUNNING or hooks.has_begun_to_watch(launch, warp):
                break
        else:
            break
    return pc


@inlined
def _stops_at_breakpoint(launch: Launch, block: Block) -> bool:
    if launch.resumes:
        launch.resumes = 0
        return False
    return launch.breakpoint_block < 0 or launch.breakpoint_block == block.number


@inlined
def _reaches_spin_limit(warp: Warp) -> bool:
    warp.spins = (warp.spins + 1) % _SPIN_LIMIT
    return warp.spins == 0


@inlined
def _pause(launch: Launch, warp: Warp, status: Status, pc: int, lanes: int) -> None:
    launch.status, pause = status, launch.pause
    pause.pc, pause.lanes, pause.thread = pc, lanes, warp.thread


@compiled
def _special(launch: Launch, block: Block, warp: Warp, uop: MicroOp, lanes: int) -> None:
    if uop.op == Op.FENCE:
        hooks.on_fence(launch, block, warp, uop, lanes)
    elif uop.op == Op.DECLARE:
        hooks.on_declare(launch, warp, uop, lanes)
    elif uop.op == Op.ACTIVE_LANES:
        fill_lanes(warp.registers + uop.d, lanes, lanes)
    elif uop.op == Op.CLOCK:
        fill_lanes(warp.registers + uop.d, launch.executed & uop.result_mask, lanes)
    elif uop.op == Op.BARRIER_VOTES:
        fill_lanes(warp.registers + uop.d, block.counted_votes, lanes)
    elif (
        uop.op == Op.CLOSE_BATCH
        or uop.op == Op.AWAIT_GROUPS
        or uop.op == Op.END_PHASE
        or uop.op == Op.SEE_PHASE
    ):
        hooks.on_copy_step(launch, block, warp, uop, lanes)


@compiled
def _leave_group(launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, lanes: int) -> None:
    """The micro-ops after which the lanes that run together must be chosen anew."""
    if uop.op == Op.EXIT:
        warp.live ^= lanes
    elif uop.op == Op.RETURN:
        # The return address lies on the stack, where a stray store can reach it.
        if lanes & ~lanes_within(row(launch, warp, uop.a), 0, launch.code_length):
            _pause(launch, warp, Status.CRASHED, pc, lanes)
            return
        copy_lanes(warp.pcs, row(launch, warp, uop.a), -1, lanes)
        if launch.executed >= launch.slice_end:
            _pause(launch, warp, Status.SLICE_ENDED, pc, lanes)
    elif uop.unit == Unit.COLLECTIVE:
        collectives.arrive(launch, warp, uop, lanes)
    elif uop.unit == Unit.BARRIER:
        warp.at_barrier |= lanes
        if uop.op == Op.BARRIER:
            block.votes += count_ones(lanes & lanes_with(row(launch, warp, uop.a), 1))
        elif uop.op != Op.GRID_BARRIER:
            named_barriers.prepare(launch, block)
    elif uop.op != Op.PRINT or not launch.skips_printf:
        _pause(launch, warp, Status.HOST_CALL, pc, lanes)
