"""Running one warp. Each lane has its own program counter, and those furthest behind go first."""

from labkit.vgpu.engine import collectives, floats, integers, lanewise, undefined
from labkit.vgpu.engine.access import access
from labkit.vgpu.engine.codes import HostCall, Op, Problem, Rounding, Status, Tally
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.native import (
    bit_length,
    compiled,
    copy_lanes,
    count_ones,
    fill_lanes,
    inlined,
    lanes_with,
    lanes_within,
    lowest_bit,
    set_rounding,
    words,
)
from labkit.vgpu.engine.ordering import fence
from labkit.vgpu.engine.records import (
    NO_REGION,
    PCS,
    RESULT,
    Block,
    Instruction,
    Launch,
    Warp,
    instruction_at,
    region_at,
    row,
    step_at,
)
from labkit.vgpu.engine.traffic import tally

#: How often a waiting loop may go round with nothing changed before its lanes let others run.
_PATIENCE = 4


@compiled
def run_warp(launch: Launch, block: Block, warp: Warp) -> None:
    """Run until every lane has exited or waits, or the launch must pause."""
    while launch.status == Status.RUNNING:
        if warp.at_collective:
            collectives.complete(launch, warp, warp.live)
        ready = warp.live & ~(warp.at_barrier | warp.at_collective | warp.asleep)
        if ready == 0:
            return
        pc, lanes, rejoin = _furthest_behind(launch, warp, ready)
        if not _run_together(launch, block, warp, pc, lanes, rejoin):
            block.gave_way = 1
            return


@inlined
def _furthest_behind(launch: Launch, warp: Warp, ready: int) -> tuple[int, int, int]:
    """The lowest program counter, the lanes that are there, and where the next ones wait."""
    pcs = words(warp.rows + PCS)
    pc, lanes, rejoin = launch.code_length, 0, launch.code_length
    while ready:
        candidate = pcs[lowest_bit(ready)]
        there = ready & lanes_within(warp.rows + PCS, candidate, 1)
        ready ^= there
        if candidate < pc:
            pc, lanes, rejoin = candidate, there, pc
        else:
            rejoin = min(rejoin, candidate)
    return pc, lanes, rejoin


@inlined
def _run_together(launch: Launch, block: Block, warp: Warp, pc: int, lanes: int, rejoin: int) -> bool:
    """Run lanes until they wait or reach `rejoin`. False if the warp gives way to others."""
    carry_on = True
    while pc < rejoin:
        ins = instruction_at(launch.code, pc)
        op, active = ins.op, lanes
        if ins.guard:
            active &= lanes_with(row(launch, warp, ins.guard), 1) ^ ins.guard_flip
        if ins.gives_way and op == Op.STORE:
            warp.gave_way ^= active
            if warp.gave_way & active:
                carry_on = False
                break
        _count(launch, block, warp, pc, lanes, active)
        pc += 1
        if active == 0:
            continue
        if warp.has_undefined:
            undefined.follow(launch, warp, ins, active)

        if op <= Op.SELECT:
            a, b, c = row(launch, warp, ins.a), row(launch, warp, ins.b), row(launch, warp, ins.c)
            lanewise.compute(ins, warp.registers + ins.d, active, a, b, c)
        elif op < Op.LOAD:
            _compute(launch, warp, ins, active)
        elif op <= Op.ATOMIC:
            access(launch, block, warp, ins, pc - 1, active)
            if launch.status != Status.RUNNING:
                break
        elif op == Op.BRANCH:
            if active != lanes:
                tally(launch, pc - 1, Tally.DIVERGED, 1)
                fill_lanes(warp.rows + PCS, ins.immediate, active)
                lanes, rejoin = lanes ^ active, min(rejoin, ins.immediate)
                continue
            pc = ins.immediate
            if launch.executed >= launch.pause_at:
                _stop(launch, warp, Status.PAUSED, pc, lanes)
                break
            if ins.gives_way and _tires_of_waiting(warp, lanes):
                break
        elif op < Op.EXIT:
            _miscellaneous(launch, block, warp, ins, active)
        else:
            fill_lanes(warp.rows + PCS, pc, lanes)
            _leave_group(launch, block, warp, ins, pc - 1, active)
            return True
    fill_lanes(warp.rows + PCS, pc, lanes)
    return carry_on


@inlined
def _count(launch: Launch, block: Block, warp: Warp, pc: int, lanes: int, active: int) -> None:
    launch.executed += 1
    tally(launch, pc, Tally.ISSUED, 1)
    tally(launch, pc, Tally.LANES, count_ones(active))
    if launch.step_count < launch.step_capacity and block.number == 0:
        step = step_at(launch.steps, launch.step_count)
        step.pc, step.warp, step.lanes = pc, warp.index, lanes
        launch.step_count += 1


@inlined
def _tires_of_waiting(warp: Warp, lanes: int) -> bool:
    warp.idle_turns += 1
    if warp.idle_turns < _PATIENCE:
        return False
    warp.idle_turns = 0
    warp.asleep |= lanes
    return True


@inlined
def _stop(launch: Launch, warp: Warp, status: Status, pc: int, lanes: int) -> None:
    launch.status, launch.stop_pc, launch.stop_lanes = status.value, pc, lanes
    launch.stop_thread, launch.stop_registers, launch.stop_stacks = warp.thread, warp.registers, warp.stacks


@inlined
def _compute(launch: Launch, warp: Warp, ins: Instruction, lanes: int) -> None:
    out = words(launch.scratch + RESULT)
    a, b, c = (
        words(row(launch, warp, ins.a)),
        words(row(launch, warp, ins.b)),
        words(row(launch, warp, ins.c)),
    )
    if ins.rounding != Rounding.NEAREST:
        set_rounding(ins.rounding)
    if ins.op <= Op.FMA64:
        floats.multiply_add(ins, out, a, b, c, bit_length(lanes))
    else:
        _lane_by_lane(launch, warp, ins, lanes)
    if ins.rounding != Rounding.NEAREST:
        set_rounding(Rounding.NEAREST.value)
    if lanes & (lanes - 1):
        copy_lanes(warp.registers + ins.d, launch.scratch + RESULT, ins.keep, lanes)
    else:
        words(warp.registers + ins.d)[lowest_bit(lanes)] = out[lowest_bit(lanes)] & ins.keep


@compiled
def _lane_by_lane(launch: Launch, warp: Warp, ins: Instruction, lanes: int) -> None:
    out, a, b = (
        words(launch.scratch + RESULT),
        words(row(launch, warp, ins.a)),
        words(row(launch, warp, ins.b)),
    )
    c, e = words(row(launch, warp, ins.c)), words(row(launch, warp, ins.e))
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        if ins.op < Op.FLOAT_COMPARE:
            out[lane] = integers.one_lane(ins, a[lane], b[lane], c[lane], e[lane])
        else:
            out[lane] = floats.one_lane(ins, a[lane], b[lane], c[lane])


@compiled
def _miscellaneous(launch: Launch, block: Block, warp: Warp, ins: Instruction, lanes: int) -> None:
    if ins.op == Op.CHECK_INDEX:
        _check_index(launch, warp, ins, lanes)
    elif ins.op == Op.FENCE:
        fence(launch, block, warp, lanes)
    elif ins.op == Op.ACTIVE_LANES:
        fill_lanes(warp.registers + ins.d, lanes, lanes)
    elif ins.op == Op.CLOCK:
        fill_lanes(warp.registers + ins.d, launch.executed & ins.keep, lanes)
    elif ins.op == Op.BARRIER_VOTES:
        fill_lanes(warp.registers + ins.d, block.counted_votes, lanes)


@inlined
def _check_index(launch: Launch, warp: Warp, ins: Instruction, lanes: int) -> None:
    """Hold a Numba index to the length of its axis. `mode` says that a negative one is meant."""
    indices, lengths = row(launch, warp, ins.a), words(row(launch, warp, ins.b))
    length = lengths[lowest_bit(lanes)]
    fine = lanes_within(indices, 0, max(length, 0)) & lanes_within(row(launch, warp, ins.b), length, 1)
    doubtful = lanes & ~fine
    nowhere = region_at(launch.scratch + NO_REGION, 0)
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        index, length = words(indices)[lane], lengths[lane]
        if index >= length or index < -length:
            note(launch, Problem.INDEX_OUTSIDE.value, ins.site, nowhere, warp.thread + lane, index, length, 0)
        elif index < 0 and not ins.mode:
            note(
                launch, Problem.INDEX_NEGATIVE.value, ins.site, nowhere, warp.thread + lane, index, length, 0
            )


@compiled
def _leave_group(launch: Launch, block: Block, warp: Warp, ins: Instruction, pc: int, lanes: int) -> None:
    if ins.op == Op.EXIT:
        warp.live ^= lanes
    elif ins.op == Op.RETURN:
        # The return address lies on the stack, where a stray store can reach it.
        if lanes & ~lanes_within(row(launch, warp, ins.a), 0, launch.code_length):
            _stop(launch, warp, Status.CRASHED, pc, lanes)
            return
        copy_lanes(warp.rows + PCS, row(launch, warp, ins.a), -1, lanes)
        if launch.executed >= launch.pause_at:
            _stop(launch, warp, Status.PAUSED, pc, lanes)
    elif ins.op == Op.COLLECTIVE:
        collectives.arrive(launch, warp, ins, lanes)
    elif ins.op == Op.CALL_HOST:
        if ins.mode != HostCall.PRINT or not launch.silent:
            _stop(launch, warp, Status.HOST_CALL, pc, lanes)
    else:
        warp.at_barrier |= lanes
        block.votes += count_ones(lanes & lanes_with(row(launch, warp, ins.a), 1))
