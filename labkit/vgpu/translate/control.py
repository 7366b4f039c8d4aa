"""Calls, barriers and the instructions that a warp executes together."""

from __future__ import annotations

from labkit.vgpu.engine.codes import Collective, Combine, Fixed, HostCall, Op, Relation
from labkit.vgpu.program import Note
from labkit.vgpu.ptx.syntax import Function, Number, Register, Symbol
from labkit.vgpu.translate.assembler import DISCARD, Row, fixed
from labkit.vgpu.translate.emitter import B32, B64, PREDICATE, Emitter, Table, Unsupported
from labkit.vgpu.translate.layout import Call, call_area, call_of, function_pointer
from labkit.vgpu.translate.memory import move_on_stack

TRANSLATIONS = Table()

_STACK_POINTER = fixed(Fixed.STACK_POINTER)


@TRANSLATIONS.of("ret", "exit")
def _leave(e: Emitter) -> None:
    e.has("uni")
    if e.scope.function.is_kernel or e.instruction.opcode == "exit":
        return e.emit(Op.EXIT)
    address = e.temporary()
    move_on_stack(e, Op.LOAD, address, e.scope.frame.return_address)
    return e.emit(Op.RETURN, DISCARD, address)


@TRANSLATIONS.of("trap", "brkpt")
def _trap(e: Emitter) -> None:
    e.emit(Op.CALL_HOST, mode=HostCall.TRAP)


@TRANSLATIONS.of("call")
def _call(e: Emitter) -> None:
    e.has("uni")
    call, done = call_of(e.instruction), object()
    if e.guard:
        # The callee may overwrite the guard, so it is tested once, here.
        e.guard = Register(e.guard.name, 1, not e.guard.negated)
        e.emit(Op.BRANCH, target=done)
        e.guard = None
    targets = e.scope.layout.targets(call)
    if isinstance(call.target, Register):
        for callee in targets:
            pointer, other = function_pointer(e.scope.layout.module, callee.name), object()
            differs = e.value(
                Op.COMPARE, e.read(call.target, B64), pointer, mode=Relation.LESS | Relation.GREATER
            )
            e.emit(Op.BRANCH, target=other, guard=differs.offset)
            _enter(e, callee)
            e.emit(Op.BRANCH, target=done)
            e.assembler.place(other)
        _trap(e)
    elif targets:
        _enter(e, targets[0])
    else:
        _call_built_in(e, call)
    e.assembler.place(done)


def _enter(e: Emitter, callee: Function) -> None:
    frame, back = e.scope.frame, object()
    saved = [(row, frame.saved_registers + 8 * position) for position, row in enumerate(e.scope.saved_rows)]
    for row, offset in saved:
        move_on_stack(e, Op.STORE, row, offset)
    _, return_address = call_area(callee.results + callee.parameters)
    move_on_stack(e, Op.STORE, e.assembler.address_of(back), frame.size + return_address)
    e.emit(Op.ADD, _STACK_POINTER, _STACK_POINTER, frame.size)
    e.emit(Op.BRANCH, target=callee.name)
    e.assembler.place(back)
    e.emit(Op.SUBTRACT, _STACK_POINTER, _STACK_POINTER, frame.size)
    for row, offset in saved:
        move_on_stack(e, Op.LOAD, row, offset)


def _call_built_in(e: Emitter, call: Call) -> None:
    """The functions that the driver provides on a real GPU."""
    name = call.target.name if isinstance(call.target, Symbol) else ""
    if name in ("vprintf", "__assertfail"):
        arguments = [e.temporary(), e.temporary()]
        for row, argument in zip(arguments, call.arguments, strict=False):
            move_on_stack(e, Op.LOAD, row, e.scope.frame.offsets[argument])
        e.emit(
            Op.CALL_HOST, DISCARD, *arguments, mode=HostCall.PRINT if name == "vprintf" else HostCall.ASSERT
        )
    elif name == "cudaCGSynchronize":
        e.emit(Op.GRID_BARRIER)
    elif name != "cudaCGGetIntrinsicHandle":
        raise Unsupported(f"call {name}")


@TRANSLATIONS.of("bar", "barrier")
def _barrier(e: Emitter) -> None:
    e.has("cta", "aligned")
    if e.has("warp") and e.has("sync"):
        return _collective(e, Collective.SYNC, [DISCARD], [DISCARD, *e.inputs(B32)])
    reduction = e.has("red") and e.has("popc", "and", "or")
    # A barrier for only some of the block's threads names their number as a further operand.
    if len(e.instruction.inputs) != 1 + bool(reduction) or not (reduction or e.has("sync")):
        raise Unsupported
    if not reduction:
        return e.emit(Op.BARRIER)
    vote = e.read(e.operands[-1], PREDICATE)
    e.emit(Op.BARRIER, DISCARD, e.value(Op.XOR, vote, 1) if reduction == "and" else vote)
    votes = e.value(Op.BARRIER_VOTES)
    if reduction == "popc":
        return e.copy(e.result, votes)
    return e.emit(
        Op.COMPARE, e.result, votes, 0, mode=Relation.EQUAL if reduction == "and" else Relation.GREATER
    )


def _collective(e: Emitter, mode: Collective, results: list[Row], inputs: list[Row], how: int = 0) -> None:
    if not e.has("sync"):
        raise Unsupported
    *values, members = inputs
    second = results[1] if len(results) > 1 else DISCARD
    sign = e.type.sign if e.types else 0
    fields = {
        "mode": mode,
        "e": members.offset,
        "second_result": second.offset,
        "immediate": how,
        "sign": sign,
    }
    e.emit(Op.COLLECTIVE, results[0], *values, **fields)  # type: ignore[arg-type]


@TRANSLATIONS.of("shfl", "vote")
def _shuffle_or_vote(e: Emitter) -> None:
    mode = e.has("up", "down", "bfly", "idx", "all", "any", "uni", "ballot")
    _collective(e, Collective[mode.upper()], e.results(), e.inputs(B32))


@TRANSLATIONS.of("match")
def _match(e: Emitter) -> None:
    _collective(e, Collective[f"MATCH_{e.has('any', 'all').upper()}"], e.results(), e.inputs(e.type, B32))


@TRANSLATIONS.of("redux")
def _reduce(e: Emitter) -> None:
    if e.type.is_float:
        raise Unsupported
    how = Combine[e.has("add", "min", "max", "and", "or", "xor").upper()]
    _collective(e, Collective.REDUCE, e.results(), e.inputs(), how)


@TRANSLATIONS.of("activemask")
def _active_lanes(e: Emitter) -> None:
    e.emit(Op.ACTIVE_LANES, e.result)


@TRANSLATIONS.of("labkit")
def _check_index(e: Emitter) -> None:
    """`labkit.index NUMBER, index, length;` is not PTX: the runtime puts it into Numba's kernels."""
    number, index, _ = e.operands
    if not e.has("index") or not isinstance(number, Number):
        raise Unsupported
    e.note = Note()
    is_meant = e.scope.dataflow.is_literal(index)
    e.emit(Op.CHECK_INDEX, DISCARD, *e.inputs(B64)[1:], kind="index", check=int(number.value), mode=is_meant)
