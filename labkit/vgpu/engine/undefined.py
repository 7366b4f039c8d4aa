"""Following a value that a shuffle read from an absent lane.

Correct kernels read such values and throw them away, so one is a fault only when it reaches memory.
"""

from labkit.vgpu.engine.codes import ROW_BYTES, Op, Problem, Role
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.native import compiled, inlined, lanes_with, lowest_bit, words
from labkit.vgpu.engine.records import NO_REGION, Instruction, Launch, Warp, region_at, row
from labkit.vgpu.engine.transfer import element


@compiled
def start_following(launch: Launch, warp: Warp, site: int) -> None:
    if not warp.has_undefined:
        warp.has_undefined, warp.undefined_site, warp.offers_undefined = 1, site, 0
        for register in range(launch.register_bytes // ROW_BYTES):
            words(warp.undefined)[register] = 0


@inlined
def _lanes_undefined(warp: Warp, operand: int) -> int:
    return words(warp.undefined)[operand // ROW_BYTES] if operand > 0 else 0


@inlined
def set_undefined(warp: Warp, register: int, lanes: int, undefined: int) -> None:
    """Of the `lanes` that write a register, those in `undefined` now hold an undefined value."""
    words(warp.undefined)[register // ROW_BYTES] = (_lanes_undefined(warp, register) & ~lanes) | (
        undefined & lanes
    )


@compiled
def follow(launch: Launch, warp: Warp, ins: Instruction, lanes: int) -> None:
    """Called before the instruction runs."""
    a, b, c = _lanes_undefined(warp, ins.a), _lanes_undefined(warp, ins.b), _lanes_undefined(warp, ins.c)
    if ins.op == Op.SELECT:
        chosen = lanes_with(row(launch, warp, ins.c), 1)
        set_undefined(warp, ins.d, lanes, (a & chosen) | (b & ~chosen) | c)
    elif ins.op < Op.LOAD:
        set_undefined(warp, ins.d, lanes, a | b | c | _lanes_undefined(warp, ins.e))
    elif ins.op <= Op.ATOMIC:
        used = a | b | c if ins.op == Op.ATOMIC else a
        for index in range(ins.count):
            if ins.op == Op.STORE:
                used |= _lanes_undefined(warp, element(ins, index))
            else:
                set_undefined(warp, element(ins, index), lanes, 0)
        if used & lanes and ins.role != Role.FRAME:
            nowhere, thread = region_at(launch.scratch + NO_REGION, 0), warp.thread + lowest_bit(used & lanes)
            note(launch, Problem.ABSENT_LANE.value, warp.undefined_site, nowhere, thread, 0, 0, ins.site)
    elif ins.op == Op.COLLECTIVE:
        warp.offers_undefined = (warp.offers_undefined & ~lanes) | (a & lanes)
    elif ins.op == Op.ACTIVE_LANES or ins.op == Op.CLOCK or ins.op == Op.BARRIER_VOTES:
        set_undefined(warp, ins.d, lanes, 0)
