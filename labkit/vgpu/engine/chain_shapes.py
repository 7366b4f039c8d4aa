"""Finding chains: runs and loads that follow each other, where no address or index depends on those loads.

All of a chain's addresses can be worked out first, and all its other arithmetic once the loads are done. So
two compiled functions do the work of many runs, and what passes between those never reaches a register's row.
"""

from __future__ import annotations

from collections import defaultdict

from labkit.vgpu.engine.run_shapes import MEANING, ZERO, Address, Shape, Source, Step, uniform_sources
from labkit.vgpu.isa.micro_op import MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.registers import as_set

#: A longer one would keep Ctrl-C waiting while it is compiled.
LONGEST = 256
#: More would gain little, and the CPU could no longer overlap one group of lanes with the next.
_MOST_LOADS = 32
_OP, _MASK, _SIGN, _BITS = map(MEANING.index, ("op", "result_mask", "sign", "bits"))


def chain_at(code: list[MicroOp], start: int, targets: set[int]) -> list[MicroOp]:
    """It ends before any of the `targets` of branches, since a loop begins a chain of its own there."""
    end, loaded, loads = start, 0, 0
    for uop in code[start : start + LONGEST]:
        if uop.op == Op.LOAD:
            is_plain = uop.count == 1 and uop.role == Role.DATA and not uop.guard
            fits = is_plain and loads < _MOST_LOADS and not as_set([uop.a]) & loaded
            loaded, loads = loaded | as_set([uop.v0]), loads + 1
        else:
            depends, result = as_set([uop.a, uop.b, uop.c, uop.e]) & loaded, as_set([uop.d])
            fits = uop.run_end != 0 and not (depends and uop.op == Op.CHECK_INDEX)
            loaded = loaded | result if depends else loaded & ~result
        if not fits or (end in targets and end != start):
            break
        end += 1
    return code[start:end]


def simplified(shape: Shape) -> Shape:
    """The same, with no step twice, and each address split into a part that varies and one that does not.

    The loads of an unrolled loop then share the first part, and each needs only a number of its own.
    """
    steps: dict[Step, Source] = {}
    is_uniform = uniform_sources(shape)
    #: What stands for each old step: itself, its varying part and its uniform part.
    known: dict[Source, tuple[Source, Source, Source]] = {}

    def parts(source: Source) -> tuple[Source, Source, Source]:
        return known.get(source) or (source, *((ZERO, source) if source in is_uniform else (source, ZERO)))

    def made(step: Step) -> Source:
        return _copied(step) or steps.setdefault(step, Source("step", len(steps)))

    for number, (meaning, inputs) in enumerate(shape.steps):
        old, given = Source("step", number), [parts(item) for item in inputs]
        whole = made(Step(meaning, tuple(item[0] for item in given)))
        if old in is_uniform:
            known[old] = whole, ZERO, whole
        elif terms := _terms(meaning, [item in is_uniform for item in inputs]):
            varying, uniform = (
                made(Step(meaning, tuple(item[part * (at in terms)] for at, item in enumerate(given))))
                for part in (1, 2)
            )
            known[old] = whole, varying, uniform
        else:
            known[old] = whole, whole, ZERO
    return shape._replace(
        steps=tuple(steps),
        checks=_strictest([(parts(index)[0], parts(length)[0]) for index, length in shape.checks]),
        results=tuple((parts(source)[0], number) for source, number in shape.results),
        addresses=tuple(Address(*parts(address.varying)[1:]) for address in shape.addresses),
    )


def _terms(meaning: tuple[int, ...], are_uniform: list[bool]) -> tuple[int, ...]:
    """The inputs in which a step is linear, with the others fixed. One of under 64 bits wraps round."""
    op = meaning[_OP] if meaning[_MASK] == -1 else None
    if op in (Op.ADD, Op.SUBTRACT):
        return 0, 1
    if op == Op.SHIFT_LEFT and are_uniform[1]:
        return (0,)
    if op == Op.MULTIPLY_ADD and meaning[_SIGN] in (0, -(2**63)) and any(are_uniform[:2]):
        return int(are_uniform[0]), 2
    return ()


def _copied(step: Step) -> Source | None:
    """The input that a step only hands on, if it does."""
    op, (a, b, *_) = step.meaning[_OP] if step.meaning[_MASK] == -1 else None, step.inputs
    if op == Op.ADD and ZERO in (a, b):
        return b if a == ZERO else a
    is_copy = (op == Op.EXTEND and step.meaning[_BITS] == 64) or (op == Op.AND and b == Source("literal", -1))
    return a if is_copy else None


def _strictest(checks: list[tuple[Source, Source]]) -> tuple[tuple[Source, Source], ...]:
    """Of the literal indices into one length, the least and the greatest stand for all."""
    literals: dict[Source, list[Source]] = defaultdict(list)
    for index, length in checks:
        literals[length] += [index] * (index.kind == "literal")
    ends = {length: (min(found), max(found)) for length, found in literals.items() if found}
    kept = (check for check in checks if check[0].kind != "literal" or check[0] in ends[check[1]])
    return tuple(dict.fromkeys(kept))
