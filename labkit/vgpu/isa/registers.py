"""What is known of the registers at each micro-op: which may still be read, and which differ by lane."""

from __future__ import annotations

import numpy as np

from labkit.vgpu.isa.addresses import LOCAL_WINDOW
from labkit.vgpu.isa.micro_op import ROW_BYTES, Fixed, MicroOp
from labkit.vgpu.isa.operations import OPERATIONS, Op, Unit

_FIXED = 2 ** len(Fixed) - 1
_BY_LANE = sum(1 << row for row in (Fixed.THREAD_X, Fixed.THREAD_Y, Fixed.THREAD_Z, Fixed.LANE))
_EVERY = -1


def micro_ops(code: np.ndarray) -> list[MicroOp]:
    return list((MicroOp * len(code)).from_buffer_copy(code.tobytes()))


def operands(uop: MicroOp, names: tuple[str, ...]) -> list[int]:
    return [getattr(uop, name) for name in names]


def as_set(registers: list[int]) -> int:
    """A bit for each. Constants are left out."""
    bits = 0
    for register in registers:
        if register > 0:
            bits |= 1 << register // ROW_BYTES
    return bits


def successors(uop: MicroOp, pc: int) -> list[int]:
    """Those of a return are not known."""
    jumps = [uop.target] if uop.op == Op.BRANCH else []
    return [*jumps, pc + 1] if uop.guard or uop.unit not in (Unit.BRANCH, Unit.LEAVE) else jumps


def live_before(code: list[MicroOp]) -> list[int]:
    """A set of registers for each micro-op, and one more for the end."""
    steps = []
    for pc, uop in reversed(list(enumerate(code))):
        op = OPERATIONS[uop.op]
        read = _EVERY if op == Op.RETURN else as_set([uop.guard, *operands(uop, op.inputs)]) | _FIXED
        is_sure = not uop.guard and (op.unit in (Unit.INTEGER, Unit.FLOAT) or op == Op.LOAD)
        steps.append((pc, read, ~as_set(operands(uop, op.results) if is_sure else []), successors(uop, pc)))
    live, has_grown = [0] * (len(code) + 1), True
    while has_grown:
        has_grown = False
        for pc, read, kept, following in steps:
            now = read
            for other in following:
                now |= live[other] & kept
            has_grown |= now != live[pc]
            live[pc] = now
    return live


def varying_before(code: list[MicroOp]) -> list[int]:
    """The registers that are made from a thread's own number. Others differ only after divergence."""
    varying, has_grown = [_BY_LANE] * (len(code) + 1), True
    steps = []
    for pc, uop in enumerate(code):
        op = OPERATIONS[uop.op]
        is_plain = op.unit in (Unit.INTEGER, Unit.FLOAT) or (op == Op.LOAD and uop.window != LOCAL_WINDOW)
        read = as_set([uop.guard, *operands(uop, op.inputs)]) if is_plain else _EVERY
        steps.append((pc, read, as_set(operands(uop, op.results)), uop.guard, successors(uop, pc)))
    while has_grown:
        has_grown = False
        for pc, read, written, guard, following in steps:
            now = varying[pc]
            now = now | written if now & read else now if guard else now & ~written
            for other in following:
                has_grown |= other <= pc and now & ~varying[other] != 0
                varying[other] |= now
    return varying
