"""The LLVM IR of one shape of run or chain, made of the same `result_of` as the interpreter.

What is the same in every lane is worked out once, and the rest in one loop over the lanes. Values stay in the
CPU's registers, and only those that are read later are stored.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable
from typing import Any

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.compiler.builder import BOOL, INT, Builder, Type, Value, as_value
from labkit.vgpu.compiler.translator import RAW, Translator
from labkit.vgpu.engine.arithmetic import result_of
from labkit.vgpu.engine.chains import Load
from labkit.vgpu.engine.run_shapes import MEANING, Shape, Source, Step, uniform_sources
from labkit.vgpu.isa.micro_op import ALL_LANES, ROW_BYTES, MicroOp
from labkit.vgpu.state.native import lanes_unlike

#: Lanes for each trip of the loop. More would lengthen the code, and the time that LLVM takes.
_WIDTH = 8
_PARAMETERS = [Value(INT, name) for name in ("%registers", "%constants", "%lanes", "%rows")]
_REGISTERS, _CONSTANTS, _LANES, _ROWS = _PARAMETERS
_POINTER = Type("ptr")


def scratch_rows(shape: Shape) -> dict[Source, int]:
    """Where a chain keeps what it loads, and the varying parts of its addresses."""
    sources = [Source("loaded", number) for number in range(len(shape.addresses))]
    sources += dict.fromkeys(address.varying for address in shape.addresses)
    return {source: ROW_BYTES * number for number, source in enumerate(sources)}


def write(module: Translator, shape: Shape, name: str) -> list[str]:
    """Returns the names of its functions: one for a run, and two for a chain."""
    if not shape.addresses:
        _Writer(module, shape).write(name)
        return [name]
    _Writer(module, shape).write_before(before := f"{name}_before")
    _Writer(module, shape).write_after(after := f"{name}_after")
    return [before, after]


class _Writer:
    """Writes a function of a warp's registers, the constants, the lanes and a table of rows.

    It gives false, and changes nothing, if an index is in doubt or the warp is not as the shape expects.
    Before a chain's table come the addresses of its scratch rows and of its Loads.
    """

    def __init__(self, module: Translator, shape: Shape) -> None:
        self._module, self._shape, self._builder = module, shape, Builder(module)
        self._is_uniform, self._scratch = uniform_sources(shape), scratch_rows(shape)
        #: The values of the sources that are the same in every lane, and the addresses of the others' rows.
        self._uniform: dict[Source, Value] = {}
        self._varying: dict[Source, Value] = {}
        #: The lanes in doubt.
        self._doubt = as_value(0)

    def write(self, name: str) -> None:
        self._guard()
        self._store_results()
        self._finish(name)

    def write_before(self, name: str) -> None:
        """The part of a chain that comes before its loads."""
        self._guard()
        addresses, loads = self._shape.addresses, self._entry(-1)
        self._prepare(address.uniform for address in addresses)
        for number, address in enumerate(addresses):
            field = as_value((number * ctypes.sizeof(Load) + Load.offset.offset) // 8)  # type: ignore[attr-defined]
            self._builder.store(self._uniform[address.uniform], self._place(loads, field), RAW)
        self._store([(item, self._scratch_row(item)) for item in self._scratch if item.kind != "loaded"])
        self._finish(name)

    def write_after(self, name: str) -> None:
        self._store_results()
        self._finish(name)

    def _finish(self, name: str) -> None:
        self._builder.end_block("ret i1 true")
        self._builder.finish(f"i1 @{name}({', '.join(map(str, _PARAMETERS))})")

    def _guard(self) -> None:
        builder, shape = self._builder, self._shape
        self._check()
        if expected := sorted(source for source in self._is_uniform if source.kind == "uniform"):
            self._prepare(expected)
            pairs = [(self._row(source.number), self._uniform[source]) for source in expected]
            self._add_doubt(self._call(lanes_unlike, *pairs))
        doubt = builder.binary("and", self._doubt, _LANES)
        assumed = as_value(ALL_LANES) if shape.is_whole else _LANES
        is_doubtful = builder.compare(
            "icmp ne", builder.binary("or", doubt, builder.binary("xor", assumed, _LANES)), 0
        )
        builder.branch(is_doubtful, refuse := builder.label(), accept := builder.label())
        builder.enter(refuse)
        builder.end_block("ret i1 false")
        builder.enter(accept)

    def _call(self, function: Any, *arguments: Any) -> Value:
        return self._module.call(self._builder, function, *arguments)

    def _place(self, row: Value, lane: Value) -> Value:
        start = row if row.type == _POINTER else self._builder.cast("inttoptr", row, _POINTER)
        return self._builder.emit(_POINTER, f"getelementptr i64, {start}, {lane}")

    def _entry(self, number: int) -> Value:
        return self._builder.load(INT, self._place(_ROWS, as_value(number)), RAW)

    def _row(self, number: int, start: Value = _REGISTERS) -> Value:
        return self._builder.binary("add", start, self._entry(number))

    @functools.cached_property
    def _scratch_start(self) -> Value:
        return self._place(self._entry(-2), as_value(0))

    def _scratch_row(self, source: Source) -> Value:
        """All are offsets from one pointer, so that a loop needs one register for them."""
        return self._place(self._scratch_start, as_value(self._scratch[source] // 8))

    def _leading_to(self, sources: Iterable[Source]) -> list[Source]:
        """These and all that they are made from, each after its inputs."""
        found, rest = set(), list(sources)
        while rest:
            if (source := rest.pop()) not in found:
                found.add(source)
                is_made = source.kind == "step" and source not in self._uniform
                rest += self._shape.steps[source.number].inputs if is_made else ()
        return sorted(found, key=lambda source: (source.kind == "step", source))

    def _prepare(self, sources: Iterable[Source]) -> None:
        """Work out what they need that is the same in every lane, and find the rows of the rest."""
        uniform, varying = self._uniform, self._varying
        for source in self._leading_to(sources):
            if source in uniform or source in varying:
                continue
            if source.kind == "literal":
                uniform[source] = as_value(source.number)
            elif source.kind == "varying":
                varying[source] = self._row(source.number)
            elif source.kind == "loaded":
                varying[source] = self._scratch_row(source)
            elif source.kind != "step":
                row = self._row(source.number, _CONSTANTS if source.kind == "constant" else _REGISTERS)
                uniform[source] = self._builder.load(INT, self._place(row, as_value(0)), RAW)
            elif source in self._is_uniform:
                step = self._shape.steps[source.number]
                uniform[source] = self._compute(step, [uniform[item] for item in step.inputs])

    def _compute(self, step: Step, inputs: list[Value]) -> Value:
        known = tuple(zip(MEANING, step.meaning, strict=True))
        return self._call(result_of, Value(Type("ptr", MicroOp), "null", known), *inputs)

    def _in_lane(self, sources: Iterable[Source], lane: Value) -> dict[Source, Value]:
        """The values of prepared sources."""
        known = dict(self._uniform)
        for source in self._leading_to(sources):
            if source in self._varying:
                known[source] = self._builder.load(INT, self._place(self._varying[source], lane), RAW)
            elif source not in known:
                step = self._shape.steps[source.number]
                known[source] = self._compute(step, [known[item] for item in step.inputs])
        return known

    def _add_doubt(self, lanes: Value) -> None:
        self._doubt = self._builder.binary("or", self._doubt, lanes)

    def _check(self) -> None:
        builder, uniform, others = self._builder, self._uniform, []
        self._prepare(source for check in self._shape.checks for source in check)
        for index, length in self._shape.checks:
            if index in uniform and length in uniform:
                is_doubted = self._call(hooks.doubts_index, uniform[index], uniform[length])
                self._add_doubt(builder.cast("sext", is_doubted, INT))
            elif index in self._varying and length in uniform:
                self._add_doubt(self._call(hooks.doubted_lanes, self._varying[index], uniform[length]))
            else:
                others.append((index, length))
        if not others:
            return
        builder.store(as_value(False), found := builder.slot("i1"))
        with builder.counting(0, WARP_SIZE, width=_WIDTH) as (lane, _):
            known = self._in_lane((source for check in others for source in check), lane)
            doubts = [self._call(hooks.doubts_index, known[index], known[length]) for index, length in others]
            is_any = functools.reduce(functools.partial(builder.binary, "or"), doubts)
            is_own = builder.binary("and", is_any, self._is_active(lane))
            builder.store(builder.binary("or", builder.load(BOOL, found), is_own), found)
        self._add_doubt(builder.cast("sext", builder.load(BOOL, found), INT))

    def _is_active(self, lane: Value) -> Value:
        if self._shape.is_whole:
            return as_value(True)
        bit = self._builder.binary("and", self._builder.binary("lshr", _LANES, lane), 1)
        return self._builder.compare("icmp ne", bit, 0)

    def _store_results(self) -> None:
        self._store([(source, self._row(number)) for source, number in self._shape.results])

    def _store(self, rows: list[tuple[Source, Value]]) -> None:
        builder, sources = self._builder, [source for source, _ in rows]
        self._prepare(sources)
        with builder.counting(0, WARP_SIZE, width=_WIDTH) as (lane, _):
            # All are worked out first, since they read the registers as they were.
            known, is_active = self._in_lane(sources, lane), self._is_active(lane)
            for source, row in rows:
                place, value = self._place(row, lane), known[source]
                if not self._shape.is_whole:
                    value = builder.select(is_active, value, builder.load(INT, place, RAW))
                builder.store(value, place, RAW)
