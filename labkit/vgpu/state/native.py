"""What compiled code needs and Python lacks: pointers, bit casts and vector masks."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.compiler.builder import BOOL, FLOAT, FLOAT32, INT, Builder, Type, Value
from labkit.vgpu.compiler.language import Primitive, compiled, inlined, side_by_side
from labkit.vgpu.isa.record import Record

__all__ = ["compiled", "inlined", "side_by_side"]

_R = TypeVar("_R", bound=Record)

#: A C pointer, which is indexed like an array and checks nothing.
Pointer = Any

_PTR, _I8, _I32, _I128 = Type("ptr"), Type("i8"), Type("i32"), Type("i128")
_ROW, _MASK = Type(f"<{WARP_SIZE} x i64>"), Type(f"<{WARP_SIZE} x i1>")
_MADV_HUGEPAGE = Value(_I32, "14")


def _primitive(*kinds: Type) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of a builder, and of values of these types, callable from compiled code."""
    return lambda emit: Primitive(
        lambda b, *items: emit(b, *(b.convert(item, kind) for item, kind in zip(items, kinds, strict=True)))
    )


def _pointer(b: Builder, address: Value, target: Any = None) -> Value:
    return b.cast("inttoptr", address, Type("ptr", target))


def table_of(record: type[_R]) -> Callable[[int, int], _R]:
    """A function that gives item `index` of the table of such records at `address`."""

    @_primitive(INT, INT)
    def item(b: Builder, address: Value, index: Value) -> Value:
        step = f"[{ctypes.sizeof(record)} x i8]"
        return b.emit(Type("ptr", record), f"getelementptr {step}, {_pointer(b, address)}, {index}")

    return item


address_of = Primitive(lambda b, record: b.cast("ptrtoint", record, INT))
#: The same record, with some fields as constants. The caller has to know that they have those values.
assuming = Primitive(lambda b, record, known: Value(record.type, record.name, known))


@Primitive
def copy_of(b: Builder, record: Value) -> Value:
    """The fields that are used are read here, so a loop can keep them in registers."""
    copy = b.slot(f"[{ctypes.sizeof(record.type.target) // 8} x i64]")
    b.call_external("llvm.memcpy.p0.p0.i64", None, copy, record, ctypes.sizeof(record.type.target), False)
    return Value(record.type, copy.name)


#: A pointer to unsigned integers of a size that is a constant.
elements = Primitive(lambda b, address, size: _pointer(b, address, f"i{8 * size}"))
words = _primitive(INT)(lambda b, address: _pointer(b, address, "i64"))
uint32s = _primitive(INT)(lambda b, address: _pointer(b, address, "i32"))
uint16s = _primitive(INT)(lambda b, address: _pointer(b, address, "i16"))
bytes_at = _primitive(INT)(lambda b, address: _pointer(b, address, "i8"))


@inlined
def read_unsigned(address: int, size: int) -> int:
    if size == 4:
        return uint32s(address)[0]
    if size == 8:
        return words(address)[0]
    return uint16s(address)[0] if size == 2 else bytes_at(address)[0]


@inlined
def write_low_bytes(address: int, size: int, value: int) -> None:
    if size == 4:
        uint32s(address)[0] = value
    elif size == 8:
        words(address)[0] = value
    elif size == 2:
        uint16s(address)[0] = value
    else:
        bytes_at(address)[0] = value


# Numbers.

as_float32 = _primitive(INT)(lambda b, bits: b.cast("bitcast", b.cast("trunc", bits, _I32), FLOAT32))
float32_bits = _primitive(FLOAT32)(lambda b, value: b.cast("zext", b.cast("bitcast", value, _I32), INT))
as_float64 = _primitive(INT)(lambda b, bits: b.cast("bitcast", bits, FLOAT))
float64_bits = _primitive(FLOAT)(lambda b, value: b.cast("bitcast", value, INT))
fma32 = _primitive(*[FLOAT32] * 3)(lambda b, *values: b.call_external("llvm.fma.f32", FLOAT32, *values))
fma64 = _primitive(*[FLOAT] * 3)(lambda b, *values: b.call_external("llvm.fma.f64", FLOAT, *values))
set_rounding = _primitive(INT)(
    lambda b, mode: b.call_external("llvm.set.rounding", None, b.cast("trunc", mode, _I32))
)

count_ones = _primitive(INT)(lambda b, value: b.call_external("llvm.ctpop.i64", INT, value))
lowest_bit = _primitive(INT)(lambda b, value: b.call_external("llvm.cttz.i64", INT, value, False))
_leading_zeros = _primitive(INT)(lambda b, value: b.call_external("llvm.ctlz.i64", INT, value, False))
reverse_bits = _primitive(INT)(lambda b, value: b.call_external("llvm.bitreverse.i64", INT, value))
shift_in_zeros = _primitive(INT, INT)(lambda b, x, y: b.binary("lshr", x, b.binary("and", y, 63)))
unsigned_quotient = _primitive(INT, INT)(lambda b, x, y: b.binary("udiv", x, y))
unsigned_less = _primitive(INT, INT)(lambda b, x, y: b.compare("icmp ult", x, y))


@inlined
def bit_length(value: int) -> int:
    return 64 - _leading_zeros(value)


@_primitive(INT, INT)
def unsigned_high_product(b: Builder, x: Value, y: Value) -> Value:
    product = b.binary("mul", b.cast("zext", x, _I128), b.cast("zext", y, _I128))
    return b.cast("trunc", b.binary("lshr", product, 64), INT)


# Memory.

allocate_zeros = _primitive(INT)(
    lambda b, size: b.cast("ptrtoint", b.call_external("calloc", _PTR, size, 1), INT)
)
release = _primitive(INT)(lambda b, address: b.call_external("free", None, _pointer(b, address)))


@_primitive(INT, INT)
def prefer_huge_pages(b: Builder, address: Value, size: Value) -> None:
    """A hint, for a range that starts on a page."""
    b.call_external("madvise", _I32, _pointer(b, address), size, _MADV_HUGEPAGE)


@_primitive(INT)
def prefetch(b: Builder, address: Value) -> None:
    """A hint, which is harmless at any address."""
    for_reading, nearest, of_data = (Value(_I32, text) for text in "031")
    b.call_external("llvm.prefetch.p0", None, _pointer(b, address), for_reading, nearest, of_data)


@_primitive(INT, INT, INT)
def copy_bytes(b: Builder, target: Value, source: Value, size: Value) -> None:
    b.call_external("llvm.memcpy.p0.p0.i64", None, _pointer(b, target), _pointer(b, source), size, False)


@_primitive(INT, INT, INT)
def fill_bytes(b: Builder, target: Value, value: Value, size: Value) -> None:
    b.call_external("llvm.memset.p0.i64", None, _pointer(b, target), b.cast("trunc", value, _I8), size, False)


@_primitive(*[INT] * 5)
def call_address(b: Builder, address: Value, *arguments: Value) -> Value:
    """Call a function of four integers, which gives a truth value."""
    return b.emit(BOOL, f"call i1 {_pointer(b, address).name}({', '.join(map(str, arguments))})")


# Rows. A set of lanes is a bit mask.


def _load_row(b: Builder, address: Value) -> Value:
    return b.load(_ROW, _pointer(b, address), "raw")


def _splat(b: Builder, value: Value) -> Value:
    first = b.emit(_ROW, f"insertelement {_ROW.ir} undef, {value}, i32 0")
    return b.emit(_ROW, f"shufflevector {first}, {_ROW.ir} undef, <{WARP_SIZE} x i32> zeroinitializer")


def _lanes_where(b: Builder, relation: str, left: Value, right: Value) -> Value:
    flags = b.emit(_MASK, f"icmp {relation} {left}, {right.name}")
    return b.cast("zext", b.cast("bitcast", flags, _I32), INT)


def _store_lanes(b: Builder, address: Value, values: Value, lanes: Value) -> None:
    lanes, some, every = b.cast("trunc", lanes, _I32), b.label(), b.label()
    b.branch(b.compare("icmp ne", lanes, -1), some, every)
    b.enter(some)
    mixed = b.select(b.cast("bitcast", lanes, _MASK), values, _load_row(b, address))
    # With a store in each branch, LLVM would make one a masked store, which is slow on AMD's CPUs.
    b.store(b.merge([(some, mixed), (every, values)]), _pointer(b, address), "raw")


@_primitive(INT, INT)
def lanes_with(b: Builder, row: Value, bits: Value) -> Value:
    """The lanes of a row that have any of `bits` set."""
    masked = b.binary("and", _load_row(b, row), _splat(b, bits))
    return _lanes_where(b, "ne", masked, Value(_ROW, "zeroinitializer"))


@_primitive(INT, INT, INT)
def lanes_within(b: Builder, row: Value, start: Value, length: Value) -> Value:
    """The lanes of a row whose value is at least `start` and below `start + length`."""
    return _lanes_where(b, "ult", b.binary("sub", _load_row(b, row), _splat(b, start)), _splat(b, length))


@_primitive(INT, INT, INT)
def lanes_matching(b: Builder, row: Value, other: Value, offset: Value) -> Value:
    """The lanes in which one row is the other plus `offset`."""
    return _lanes_where(b, "eq", _load_row(b, row), b.binary("add", _load_row(b, other), _splat(b, offset)))


@Primitive
def lanes_unlike(b: Builder, *pairs: tuple[Value, Value]) -> Value:
    """The lanes in which any of these rows differs from the value beside it."""
    differences = (b.binary("xor", _load_row(b, row), _splat(b, value)) for row, value in pairs)
    merged = functools.reduce(functools.partial(b.binary, "or"), differences)
    return _lanes_where(b, "ne", merged, Value(_ROW, "zeroinitializer"))


@_primitive(INT, INT)
def lanes_below(b: Builder, row: Value, other: Value) -> Value:
    """The lanes in which one row is at least 0, and less than the other."""
    values = _load_row(b, row)
    is_positive = _lanes_where(b, "sge", values, Value(_ROW, "zeroinitializer"))
    return b.binary("and", _lanes_where(b, "slt", values, _load_row(b, other)), is_positive)


@_primitive(INT, INT, INT, INT)
def copy_lanes(b: Builder, target: Value, source: Value, bits: Value, lanes: Value) -> None:
    """Copy the given bits of the given lanes from one row to another."""
    _store_lanes(b, target, b.binary("and", _load_row(b, source), _splat(b, bits)), lanes)


@_primitive(INT, INT, INT)
def fill_lanes(b: Builder, target: Value, value: Value, lanes: Value) -> None:
    _store_lanes(b, target, _splat(b, value), lanes)
