"""What a run computes, apart from the registers that it uses.

An unrolled loop repeats a few runs with other registers and other constants. They have one shape, and so
share one compiled function, which finds its rows in a table. A chain has a shape too: see chains.py.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from labkit.vgpu.isa.micro_op import ROW_BYTES, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Relocation
from labkit.vgpu.isa.registers import as_set

#: The fields that `result_of` reads.
MEANING: tuple[str, ...] = ("op", "unit", "result_mask", "sign", "bits", "relation", "rounding", "flush")
MEANING += "format", "result_format", "saturate", "propagates_nan"
#: Knowing the constants of these saves next to nothing, and they are what differs from trip to trip.
_ANY_CONSTANT = Op.EXTEND, Op.ADD, Op.CHECK_INDEX


class Source(NamedTuple):
    """A "constant" is the same in every lane, and a "uniform" register is expected to be."""

    kind: Literal["literal", "step", "constant", "uniform", "varying", "loaded"]
    #: A literal's value, an index into `Shape.steps` or `Shape.addresses`, or else into the table of rows.
    number: int


ZERO = Source("literal", 0)


class Address(NamedTuple):
    """What the address register of a load holds: the sum of these."""

    varying: Source
    uniform: Source = ZERO


class Step(NamedTuple):
    meaning: tuple[int, ...]
    inputs: tuple[Source, ...]


class Shape(NamedTuple):
    steps: tuple[Step, ...]
    #: Each index, and the length that it has to be below.
    checks: tuple[tuple[Source, Source], ...]
    #: What is stored, and the register's index in the table.
    results: tuple[tuple[Source, int], ...]
    #: Whether it serves only whole warps, and so needs no masks.
    is_whole: bool
    #: For each load of a chain.
    addresses: tuple[Address, ...]


def shape_of(
    run: list[MicroOp], constants: list[int | Relocation], varying: int | None, live: int
) -> tuple[Shape, list[int]]:
    """With its table of rows. `varying` and `live` are sets of registers, before the run and after it.

    With no `varying`, the shape serves any lanes, and expects nothing of their registers.
    """
    rows: list[int] = []
    sources: dict[int, Source] = {}
    # No two chains are alike.
    unknown = () if any(uop.op == Op.LOAD for uop in run) else _ANY_CONSTANT

    def source(operand: int, op: int) -> Source:
        constant = constants[-operand // ROW_BYTES - 1] if operand < 0 else None if operand else 0
        if isinstance(constant, int) and (op not in unknown or not operand):
            return Source("literal", constant)
        if operand not in sources:
            is_varying = varying is None or as_set([operand]) & varying
            sources[operand] = Source(
                "constant" if operand < 0 else "varying" if is_varying else "uniform", len(rows)
            )
            rows.append(operand)
        return sources[operand]

    steps: list[Step] = []
    addresses: list[Address] = []
    checks, written = [], {}
    for uop in _needed(run, live):
        inputs = tuple(source(operand, uop.op) for operand in (uop.a, uop.b, uop.c, uop.e))
        if uop.op == Op.CHECK_INDEX:
            checks.append((inputs[0], inputs[1]))
        elif uop.op == Op.LOAD:
            sources[uop.v0] = written[uop.v0] = Source("loaded", len(addresses))
            addresses.append(Address(inputs[0]))
        else:
            sources[uop.d] = written[uop.d] = Source("step", len(steps))
            steps.append(Step(tuple(getattr(uop, name) for name in MEANING), inputs))
    kept = sorted((result, register) for register, result in written.items() if as_set([register]) & live)
    results = tuple((result, len(rows) + at) for at, (result, _) in enumerate(kept))
    rows += [register for _, register in kept]
    is_whole = varying is not None
    return Shape(tuple(steps), tuple(dict.fromkeys(checks)), results, is_whole, tuple(addresses)), rows


def uniform_sources(shape: Shape) -> set[Source]:
    """Those of its sources that are the same in every lane."""
    used = [step.inputs for step in shape.steps], shape.checks, shape.addresses
    sources = {source for items in used for item in items for source in item}
    sources.update(source for source, _ in shape.results)
    uniform = {source for source in sources if source.kind in ("literal", "constant", "uniform")}
    for number, step in enumerate(shape.steps):
        if uniform.issuperset(step.inputs):
            uniform.add(Source("step", number))
    return uniform


def _needed(run: list[MicroOp], live: int) -> list[MicroOp]:
    """The checks and the loads, and what leads to one or to a register that may be read afterwards."""
    needed = []
    for uop in reversed(run):
        result = as_set([uop.v0 if uop.op == Op.LOAD else uop.d])
        if uop.op in (Op.CHECK_INDEX, Op.LOAD) or result & live:
            live = live & ~result | as_set([uop.a, uop.b, uop.c, uop.e])
            needed.append(uop)
    return needed[::-1]
