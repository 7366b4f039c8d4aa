"""Interpreting a run: micro-ops that follow each other, and need nothing but the warp's registers."""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import floats, integers
from labkit.vgpu.isa.micro_op import ALL_LANES, MicroOp, Rounding
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.isa.variants import VARIANTS
from labkit.vgpu.state.native import (
    address_of,
    assuming,
    call_address,
    compiled,
    copy_lanes,
    copy_of,
    inlined,
    lowest_bit,
    set_rounding,
    side_by_side,
    table_of,
    words,
)
from labkit.vgpu.state.records import Launch, Warp, micro_op_at, row


@record
class Run(Record):
    """Of the run that starts at one micro-op."""

    #: Its compiled function or 0, and that function's table of rows.
    function: int
    rows: int
    #: How often it has been interpreted for want of one.
    count: int
    #: The Chain that starts here or 0, and how often a whole warp has come here and found none.
    chain: int
    visits: int


run_at = table_of(Run)


@inlined
def result_of(uop: MicroOp, a: int, b: int, c: int, e: int) -> int:
    """What an operation means, for one lane. The interpreter and the compiled tier are both made of this."""
    if uop.unit == Unit.INTEGER:
        return integers.one_lane(uop, a, b, c, e) & uop.result_mask
    return floats.one_lane(uop, a, b, c) & uop.result_mask


@inlined
def execute(launch: Launch, warp: Warp, start: int, end: int, lanes: int) -> None:
    if lanes & (lanes - 1) and end == micro_op_at(launch.code, start).run_end:
        run = run_at(launch.runs, start)
        if run.function and call_address(run.function, warp.registers, launch.constants_end, lanes, run.rows):
            return
        run.count += 1
    interpret(launch, warp, start, end, lanes)


@inlined
def interpret(launch: Launch, warp: Warp, start: int, end: int, lanes: int) -> None:
    if lanes == ALL_LANES:
        _whole_warp(launch, warp, start, end)
    elif lanes & (lanes - 1):
        _some_lanes(launch, warp, start, end, lanes)
    else:
        _one_lane(launch, warp, start, end, lowest_bit(lanes))


@compiled
def _whole_warp(launch: Launch, warp: Warp, start: int, end: int) -> None:
    _whole_rows(launch, warp, start, end, ALL_LANES)


@compiled
def _some_lanes(launch: Launch, warp: Warp, start: int, end: int, lanes: int) -> None:
    _whole_rows(launch, warp, start, end, lanes)


@inlined
def _whole_rows(launch: Launch, warp: Warp, start: int, end: int, lanes: int) -> None:
    registers, constants = warp.registers, launch.constants_end
    at, last = address_of(micro_op_at(launch.code, start)), address_of(micro_op_at(launch.code, end))
    while at < last:
        uop = micro_op_at(at, 0)
        at += uop.step
        target = registers + uop.d
        if not _as_variant(uop, registers, constants, target if lanes == ALL_LANES else launch.results):
            if uop.op == Op.CHECK_INDEX:
                hooks.on_index(launch, warp, uop, lanes)
            else:
                _lane_by_lane(launch, warp, uop, lanes)
        elif lanes != ALL_LANES:
            copy_lanes(target, launch.results, -1, lanes)


@inlined
def _as_variant(uop: MicroOp, registers: int, constants: int, target: int) -> bool:
    for number, fixed in VARIANTS:
        if uop.variant == number:
            _every_lane(assuming(copy_of(uop), fixed), registers, constants, target)
            return True
    return False


@inlined
def _every_lane(uop: MicroOp, registers: int, constants: int, target: int) -> None:
    a = words(uop.a + (registers if uop.a >= 0 else constants))
    b = words(uop.b + (registers if uop.b >= 0 else constants))
    c = words(uop.c + (registers if uop.c >= 0 else constants))
    for lane in side_by_side(WARP_SIZE):
        words(target)[lane] = result_of(uop, a[lane], b[lane], c[lane], 0)


@compiled
def _one_lane(launch: Launch, warp: Warp, start: int, end: int, lane: int) -> None:
    at, last = address_of(micro_op_at(launch.code, start)), address_of(micro_op_at(launch.code, end))
    while at < last:
        uop = micro_op_at(at, 0)
        at += uop.step
        if uop.op == Op.CHECK_INDEX:
            hooks.on_index(launch, warp, uop, 1 << lane)
        elif uop.unit == Unit.INTEGER:
            _compute(launch, warp, uop, lane)
        else:
            _lane_by_lane(launch, warp, uop, 1 << lane)


@compiled
def _lane_by_lane(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    if uop.rounding != Rounding.NEAREST:
        set_rounding(uop.rounding)
    _compute_each(launch, warp, uop, lanes)
    if uop.rounding != Rounding.NEAREST:
        set_rounding(Rounding.NEAREST)


@compiled
def _compute_each(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """A function of its own, so that LLVM moves no arithmetic past a change of rounding mode."""
    while lanes:
        _compute(launch, warp, uop, lowest_bit(lanes))
        lanes &= lanes - 1


@inlined
def _compute(launch: Launch, warp: Warp, uop: MicroOp, lane: int) -> None:
    a, b = words(row(launch, warp, uop.a))[lane], words(row(launch, warp, uop.b))[lane]
    c, e = words(row(launch, warp, uop.c))[lane], words(row(launch, warp, uop.e))[lane]
    words(warp.registers + uop.d)[lane] = result_of(uop, a, b, c, e)
