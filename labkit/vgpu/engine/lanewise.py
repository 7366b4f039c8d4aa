"""The common integer operations, on all 32 lanes at once.

Each formula is run once, as the engine is compiled, on `Row`s that emit the CPU's vector instructions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import types

from labkit.vgpu.engine.codes import Op, Relation
from labkit.vgpu.engine.integers import low_bits
from labkit.vgpu.engine.native import inlined, load_row, primitive, spread, store_lanes
from labkit.vgpu.engine.records import Instruction


@dataclass(frozen=True)
class Row:
    """A 64-bit word for each lane. Arithmetic wraps round, and a comparison gives -1 or 0."""

    builder: Any
    vector: Any

    def _with(self, emit: Callable[[Any, Any], Any], other: Row | int) -> Row:
        value = other.vector if isinstance(other, Row) else self.vector.type(int(other))
        return Row(self.builder, emit(self.vector, value))

    def _test(self, relation: str, other: Row | int) -> Row:
        builder = self.builder
        return self._with(lambda a, b: builder.sext(builder.icmp_unsigned(relation, a, b), a.type), other)

    def __add__(self, other: Row) -> Row:
        return self._with(self.builder.add, other)

    def __sub__(self, other: Row) -> Row:
        return self._with(self.builder.sub, other)

    def __mul__(self, other: Row) -> Row:
        return self._with(self.builder.mul, other)

    def __and__(self, other: Row | int) -> Row:
        return self._with(self.builder.and_, other)

    def __or__(self, other: Row) -> Row:
        return self._with(self.builder.or_, other)

    def __xor__(self, other: Row | int) -> Row:
        return self._with(self.builder.xor, other)

    def __lshift__(self, other: Row) -> Row:
        return self._with(self.builder.shl, other & 63) & other.below(64)

    def __rshift__(self, other: Row) -> Row:
        return self._with(self.builder.lshr, other & 63) & other.below(64)

    def below(self, other: Row | int) -> Row:
        return self._test("<", other)

    def differs(self, other: Row | int) -> Row:
        return self._test("!=", other)

    def choose(self, yes: Row | int, no: Row | int) -> Row:
        return (self & yes) | ((self ^ -1) & no)

    def less(self, other: Row, sign: Row) -> Row:
        return (self ^ sign).below(other ^ sign)

    def extended(self, sign: Row) -> Row:
        return (self ^ sign) - sign


def _lanewise(formula: Callable[[Row, Row, Row, Row, Row], Row]) -> Any:
    def emit(builder: Any, arguments: Any) -> None:
        target, lanes, keep, a, b, c, sign, detail = (builder.extract_value(arguments, at) for at in range(8))
        x, y, z = (Row(builder, load_row(builder, address)) for address in (a, b, c))
        signs, details, kept = (Row(builder, spread(builder, value)) for value in (sign, detail, keep))
        store_lanes(builder, target, (formula(x, y, z, signs, details) & kept).vector, lanes)

    return primitive(types.void(types.UniTuple(types.int64, 8)))(emit)


_extend = _lanewise(lambda a, b, c, sign, width: (a & width).extended(sign))
_add = _lanewise(lambda a, b, c, sign, _: a + b)
_subtract = _lanewise(lambda a, b, c, sign, _: a - b)
_multiply_add = _lanewise(lambda a, b, c, sign, _: a.extended(sign) * b.extended(sign) + c)
_and = _lanewise(lambda a, b, c, sign, _: a & b)
_or = _lanewise(lambda a, b, c, sign, _: a | b)
_xor = _lanewise(lambda a, b, c, sign, _: a ^ b)
_shift_left = _lanewise(lambda a, b, c, sign, _: a << b)
_minimum = _lanewise(lambda a, b, c, sign, _: a.less(b, sign).choose(a, b))
_maximum = _lanewise(lambda a, b, c, sign, _: a.less(b, sign).choose(b, a))
_select = _lanewise(lambda a, b, c, sign, _: c.differs(0).choose(a, b))


@_lanewise
def _shift_right(a: Row, b: Row, c: Row, sign: Row, _: Row) -> Row:
    ones = (a & sign).differs(0)
    return ((a.extended(sign) ^ ones) >> b) ^ ones


@_lanewise
def _compare(a: Row, b: Row, c: Row, sign: Row, wanted: Row) -> Row:
    relation = a.differs(b).choose(a.less(b, sign).choose(Relation.LESS, Relation.GREATER), Relation.EQUAL)
    return (relation & wanted).differs(0) & 1


@inlined
def compute(ins: Instruction, target: int, lanes: int, a: int, b: int, c: int) -> None:
    """`target`, `a`, `b` and `c` are the addresses of rows."""
    op = ins.op
    arguments = (
        target,
        lanes,
        ins.keep,
        a,
        b,
        c,
        ins.sign,
        low_bits(ins.bits) if op == Op.EXTEND else ins.mode,
    )
    if op == Op.EXTEND:
        _extend(arguments)
    elif op == Op.ADD:
        _add(arguments)
    elif op == Op.SUBTRACT:
        _subtract(arguments)
    elif op == Op.MULTIPLY_ADD:
        _multiply_add(arguments)
    elif op == Op.AND:
        _and(arguments)
    elif op == Op.OR:
        _or(arguments)
    elif op == Op.XOR:
        _xor(arguments)
    elif op == Op.SHIFT_LEFT:
        _shift_left(arguments)
    elif op == Op.SHIFT_RIGHT:
        _shift_right(arguments)
    elif op == Op.MINIMUM:
        _minimum(arguments)
    elif op == Op.MAXIMUM:
        _maximum(arguments)
    elif op == Op.COMPARE:
        _compare(arguments)
    else:
        _select(arguments)
