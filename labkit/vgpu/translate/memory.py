"""Loads, stores, atomics, fences and address conversions."""

from __future__ import annotations

from typing import Any

from labkit.vgpu.engine.codes import (
    DEVICE_WINDOW,
    LOCAL_WINDOW,
    SHARED_WINDOW,
    Combine,
    Fixed,
    Op,
    Relation,
    Role,
)
from labkit.vgpu.program import Late, Note, SiteKind
from labkit.vgpu.ptx.idioms import FENCES
from labkit.vgpu.ptx.syntax import Address, Group, Number, Operand, Symbol
from labkit.vgpu.translate.assembler import DISCARD, Row, fixed
from labkit.vgpu.translate.emitter import B64, Emitter, Table, Unsupported
from labkit.vgpu.translate.floats import format_of

TRANSLATIONS = Table()

_WINDOWS = {"shared": SHARED_WINDOW, "local": LOCAL_WINDOW}
_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func")
_ORDERS = ("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc")
_SCOPES = ("cta", "gl", "gpu", "sys")
_CACHE_HINTS = ("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt")
_KINDS: dict[Op, SiteKind] = {Op.LOAD: "load", Op.STORE: "store", Op.ATOMIC: "atomic"}
_LOW_HALF = 2**32 - 1


def _space(e: Emitter) -> str:
    """The named state space. Hints about caches change no result, and are passed over."""
    e.has(*_SCOPES, *_CACHE_HINTS, *(word for word in e.unread if word.startswith(("L1::", "L2::"))))
    if e.has(*_ORDERS) in ("release", "acq_rel"):
        e.emit(Op.FENCE)
    return e.has(*_SPACES).split("::")[0]


def _placement(space: str) -> dict[str, int]:
    return {"window": _WINDOWS.get(space, 0), "address_bits": _LOW_HALF if space in _WINDOWS else -1}


def _locate(e: Emitter, address: Operand | None, space: str) -> dict[str, Any]:
    """The fields that make an instruction access this address."""
    if not isinstance(address, Address):
        raise Unsupported
    scope, base = e.scope, address.base
    name = base.name if isinstance(base, Symbol) else ""
    fields = {"immediate": address.offset, "frame_size": scope.frame.size}
    if name in scope.frame.offsets:
        fields["immediate"] += scope.frame.offsets[name]
        fields |= {
            "a": fixed(Fixed.STACK_POINTER).offset,
            "role": Role.FRAME if space == "param" else Role.DATA,
        }
        return fields | _placement("local")
    if name in scope.layout.shared_addresses:
        space = "shared"
    elif space == "param" and not scope.function.is_kernel:
        space = "local"
    role = Role.SIGNAL if e.instruction in scope.idioms.signals else Role.DATA
    return fields | {"a": e.read(base, B64).offset, "role": role} | _placement(space)


def _transfer(e: Emitter, op: Op, rows: list[Row], size: int, place: dict[str, Any], **fields: Any) -> None:
    if len(rows) not in (1, 2, 4) or size not in (1, 2, 4, 8) or size * len(rows) > 16:
        raise Unsupported
    fields |= {name: row.offset for name, row in zip("dbce", rows, strict=False)}
    counted_size = e.scope.merged_sizes.get(e.instruction, size * len(rows))
    e.emit(op, kind=_KINDS[op], size=size, count=len(rows), counted_size=counted_size, **place, **fields)


def move_on_stack(e: Emitter, op: Op, row: Row, offset: int) -> None:
    """Save or restore a row at an offset into the current frame."""
    place = {"a": fixed(Fixed.STACK_POINTER).offset, "immediate": offset, "role": Role.FRAME}
    _transfer(e, op, [row], 8, place | _placement("local"), keep=2**row.bits - 1)


@TRANSLATIONS.of("ld", "ldu")
def _load(e: Emitter) -> None:
    space, results, address, size = _space(e), e.results(), e.instruction.address, e.type.bits // 8
    e.has("v2", "v4")
    offsets = e.scope.layout.parameter_offsets
    if address and isinstance(address.base, Symbol) and address.base.name in offsets:
        e.note = Note()
        for position, result in enumerate(results):
            offset = offsets[address.base.name] + address.offset + position * size
            e.copy(result, e.assembler.constant(Late("parameter", offset=offset)), e.type)
        return
    keep = 2 ** max((row.bits for row in results if row != DISCARD), default=64) - 1
    place = _locate(e, address, space)
    _transfer(
        e, Op.LOAD, results, size, place, keep=keep, sign=e.type.sign, acquires=place["role"] == Role.SIGNAL
    )


@TRANSLATIONS.of("st")
def _store(e: Emitter) -> None:
    space, (address, source, *_) = _space(e), e.operands
    e.has("v2", "v4")
    values = [e.read(item, e.type) for item in (source.items if isinstance(source, Group) else [source])]
    gives_way = e.instruction in e.scope.idioms.updates
    _transfer(e, Op.STORE, values, e.type.bits // 8, _locate(e, address, space), gives_way=gives_way)


@TRANSLATIONS.of("atom", "red")
def _atomic(e: Emitter) -> None:
    address, *operands = e.instruction.inputs
    place = _locate(e, address, _space(e))
    how = Combine[e.has(*(member.name.lower() for member in Combine)).upper()]
    values = [e.read(operand, e.type) for operand in operands[: 1 + (how == Combine.CAS)]]
    result = e.result if e.instruction.opcode == "atom" else DISCARD
    fields = {"mode": how, "sign": e.type.sign, "acquires": e.scope.dataflow.result_is_used(e.instruction)}
    if e.type.is_float:
        e.has("noftz")
        if how != Combine.ADD:
            raise Unsupported
        fields |= {"mode": Combine.FLOAT_ADD, "format": format_of(e.type)}
    if not e.type.name.endswith("x2"):
        fields |= {"b": values[0].offset, "c": values[-1].offset}
        return _transfer(e, Op.ATOMIC, [result], e.type.bits // 8, place, **fields)
    halves = [e.temporary(16), e.temporary(16)]
    for position, half in enumerate(halves):
        part = e.field(values[0], 16 * position, 16)
        _transfer(
            e,
            Op.ATOMIC,
            [half],
            2,
            place | {"immediate": place["immediate"] + 2 * position},
            b=part.offset,
            **fields,
        )
    return e.join(result, halves, 16)


@TRANSLATIONS.of("cp")
def _asynchronous_copy(e: Emitter) -> None:
    """`cp.async` completes at once here, so waiting for it takes nothing."""
    if not e.has("async"):
        raise Unsupported
    if e.has("commit_group", "wait_group", "wait_all"):
        return e.emit(Op.NOTHING)
    _space(e)
    target, source, size, *rest = e.operands
    wanted = rest[0] if rest else size
    if not isinstance(size, Number) or not isinstance(wanted, Number) or int(wanted.value) % 4:
        raise Unsupported
    count, loaded = int(size.value) // 4, int(wanted.value) // 4
    if count > 4:
        raise Unsupported
    rows = [e.temporary(32) for _ in range(min(loaded, count))]
    if rows:
        _transfer(e, Op.LOAD, rows, 4, _locate(e, source, "global"), keep=_LOW_HALF)
    rows += [e.assembler.constant(0)] * (count - len(rows))
    return _transfer(e, Op.STORE, rows, 4, _locate(e, target, "shared"))


@TRANSLATIONS.of(*FENCES)
def _fence(e: Emitter) -> None:
    e.has(*_SCOPES, *_ORDERS)
    e.emit(Op.FENCE)


@TRANSLATIONS.of("prefetch", "prefetchu", "createpolicy", "nanosleep", "pmevent")
def _hint(e: Emitter) -> None:
    e.unread.clear()
    e.emit(Op.NOTHING)


@TRANSLATIONS.of("cvta")
def _convert_address(e: Emitter) -> None:
    space, (address,) = _space(e), e.inputs()
    if space == "param" and not e.scope.function.is_kernel:
        space = "local"
    if e.has("to") or space not in _WINDOWS:
        e.emit(Op.AND, e.result, address, _placement(space)["address_bits"])
    else:
        e.emit(Op.ADD, e.result, e.value(Op.AND, address, _LOW_HALF), _WINDOWS[space])


@TRANSLATIONS.of("isspacep")
def _is_in_space(e: Emitter) -> None:
    space, (address,) = _space(e), e.inputs(B64)
    if space in _WINDOWS:
        e.emit(Op.COMPARE, e.result, e.field(address, 32, 32), _WINDOWS[space] >> 32, mode=Relation.EQUAL)
    elif space == "global":
        above_host = e.value(Op.SUBTRACT, address, LOCAL_WINDOW)
        e.emit(Op.COMPARE, e.result, above_host, DEVICE_WINDOW - LOCAL_WINDOW - 1, mode=Relation.GREATER)
    else:
        raise Unsupported
