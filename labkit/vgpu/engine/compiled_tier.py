"""Machine code for the runs and chains that a kernel spends its time in.

Memory, branches and every finding stay with the interpreter, so the tier changes nothing but the speed.
"""

from __future__ import annotations

import ctypes
import weakref
from collections import defaultdict
from functools import cached_property

import numpy as np

from labkit.vgpu.checks import hooks
from labkit.vgpu.compiler import machine
from labkit.vgpu.compiler.translator import Translator
from labkit.vgpu.engine.arithmetic import Run
from labkit.vgpu.engine.chain_shapes import LONGEST, chain_at, simplified
from labkit.vgpu.engine.chain_tables import lay_out
from labkit.vgpu.engine.run_code import write
from labkit.vgpu.engine.run_shapes import Shape, shape_of
from labkit.vgpu.isa.micro_op import Fixed, MicroOp, Rounding
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import dtype_of
from labkit.vgpu.isa.registers import as_set, live_before, micro_ops, varying_before
from labkit.vgpu.state.buffers import Buffers

#: Compiling a run takes as long as interpreting this many micro-ops, and that many more for each of its own.
FIXED_COST, COST_EACH = 1_000_000, 120_000
#: The same for a chain, and for each of its micro-ops that gives nothing that differs by lane.
_CHAIN_COST, _UNIFORM_COST = 2_000_000, 50_000
#: Calling a compiled run takes as long as interpreting this many.
_CALL_COST = 1
#: For each of its loads, a chain saves this many more than compiled runs would.
_LOAD_GAIN = 3
#: The most to compile at once, as such a cost, so that Ctrl-C is soon heard.
_MOST_AT_ONCE = 20_000_000
#: A run is looked at if it would repay the cost together with this many others of its shape.
_MOST_SHARING = 16
#: The runs are reviewed each time that the work has grown by this factor.
_REVIEW_GROWTH = 1.2

#: A shape, with its table of rows.
_Placed = tuple[Shape, list[int]]


class Tier:
    """One program's runs. It outlasts a launch, so many short launches add up."""

    def __init__(self, program: Program) -> None:
        self._code, self._entry = program.code, program.entry
        self._constants = program.constants
        self.runs = np.zeros(len(program.code), dtype_of(Run))
        self.address = self.runs.ctypes.data
        #: How often each has been compiled. The second time is for any lanes, with no register uniform.
        self._attempts = np.zeros(len(program.code), np.int8)
        self._work = self._reviewed = 0
        self._next_review = 0.0
        self._shapes: dict[tuple[int, int], _Placed | None] = {}
        self._functions: dict[Shape, list[int]] = {}
        self._chains: dict[int, list[MicroOp]] = {}
        self._placed_chains: dict[int, _Placed] = {}
        self._has_chains = not hooks.may_begin_to_watch(program)
        #: What the engine knows only by address.
        self._buffers = Buffers()
        self._libraries: list[machine.Library] = []

    @cached_property
    def _micro_ops(self) -> list[MicroOp]:
        return micro_ops(self._code)

    @cached_property
    def _live(self) -> list[int]:
        return live_before(self._micro_ops)

    @cached_property
    def _varying(self) -> list[int]:
        return varying_before(self._micro_ops)

    @cached_property
    def _targets(self) -> set[int]:
        return set(self._code["target"][self._code["op"] == Op.BRANCH].tolist())

    @property
    def reads_unset_registers(self) -> bool:
        """Whether a thread might see what an earlier block left in one."""
        return self._live[self._entry] >> len(Fixed) != 0

    def note_work(self, micro_ops: int, expected: float) -> None:
        """That many more have run, and the launch is `expected` to run so many before it ends."""
        self._work += micro_ops
        expected_growth = 1 + expected / max(self._work, 1)
        if (self._work - self._reviewed) * expected_growth >= FIXED_COST and self._work > self._next_review:
            self._reviewed, self._next_review = self._work, self._work * _REVIEW_GROWTH
            self._compile_hot(expected_growth)

    def _shape(self, start: int, run: list[MicroOp], varying: int | None) -> _Placed:
        # A register that is read before it is set shows what an earlier block left in it.
        return shape_of(run, self._constants, varying, self._live[start + len(run)] | self._live[self._entry])

    def _shape_at(self, start: int) -> _Placed | None:
        if (key := (start, self._attempts[start])) not in self._shapes:
            run = self._micro_ops[start : self._micro_ops[start].run_end]
            varying = None if self._attempts[start] else self._varying[start]
            self._shapes[key] = None if any(map(_sets_rounding, run)) else self._shape(start, run, varying)
        return self._shapes[key]

    def _chain_at(self, start: int) -> list[MicroOp]:
        """Empty if there is none."""
        if start not in self._chains:
            chain = chain_at(self._micro_ops, start, self._targets)
            is_possible = any(uop.op == Op.LOAD for uop in chain) and not any(map(_sets_rounding, chain))
            self._chains[start] = chain if is_possible else []
        return self._chains[start]

    def _compile_hot(self, expected_growth: float) -> None:
        lengths = self._code["run_end"] - np.arange(len(self._code))
        gains = self.runs["count"] * expected_growth * (lengths - _CALL_COST) * (self._attempts < 2)
        chains, room = self._hot_chains(gains, expected_growth)
        runs, shapes = self._hot_runs(gains, room)
        self._compile([*(shape for shape, _ in chains.values()), *shapes])
        for start, (shape, rows) in chains.items():
            self._placed_chains[start] = shape, rows
            self.runs["chain"][start] = self._lay_out(self._buffers, start)
        for shape in runs.keys() & self._functions.keys():
            for start, rows in runs[shape].items():
                table = self._buffers.address(np.array(rows, np.int64))
                self.runs[["function", "rows", "count"]][start] = *self._functions[shape], table, 0
                self._attempts[start] += 1

    def _lay_out(self, buffers: Buffers, start: int) -> int:
        shape, rows = self._placed_chains[start]
        chain = lay_out(buffers, start, self._chains[start], shape, rows)
        chain.before, chain.after = self._functions[shape]
        return ctypes.addressof(chain)

    def for_another_thread(self, buffers: Buffers) -> int:
        """The address of a copy of the runs. A chain has working space, which two threads cannot share."""
        runs = self.runs.copy()
        for start in self._placed_chains:
            runs["chain"][start] = self._lay_out(buffers, start)
        return buffers.address(runs)

    def _compile(self, shapes: list[Shape]) -> None:
        module = Translator()
        new = (shape for shape in dict.fromkeys(shapes) if shape not in self._functions)
        if names := {shape: write(module, shape, f"run{number}") for number, shape in enumerate(new)}:
            self._libraries.append(library := machine.Library(machine.object_code(str(module), level=1)))
            self._functions |= {shape: [*map(library.address, names[shape])] for shape in names}

    def _hot_chains(self, gains: np.ndarray, expected_growth: float) -> tuple[dict[int, _Placed], float]:
        """With the room that is left. The `gains` of the runs in them become 0."""
        visits = self.runs["visits"] * expected_growth * self._has_chains * (self.runs["chain"] == 0)
        chains, paid, room, end = {}, set(self._functions), float(_MOST_AT_ONCE), 0
        for start in np.flatnonzero(visits * _LOAD_GAIN * LONGEST >= _CHAIN_COST).tolist():
            if start < end or not (chain := self._chain_at(start)):
                continue
            end, loads = start + len(chain), sum(uop.op == Op.LOAD for uop in chain)
            interpreted = 0 if self.runs["function"][start] else len(chain) - loads
            gain = visits[start] * (loads * _LOAD_GAIN + interpreted)
            if gain >= _CHAIN_COST and (cost := self._cost_of(start, chain)) <= min(gain, room):
                shape, rows = self._shape(start, chain, self._varying[start])
                chains[start] = (shape := simplified(shape)), rows
                # Finding the shape takes a tenth of the time.
                room -= cost / 10 if shape in paid else cost
                paid.add(shape)
                gains[start:end] = self.runs["count"][start:end] = self.runs["visits"][start:end] = 0
        return chains, room

    def _cost_of(self, start: int, chain: list[MicroOp]) -> float:
        varying = sum(bool(as_set([uop.d]) & self._varying[pc + 1]) for pc, uop in enumerate(chain, start))
        return _CHAIN_COST + COST_EACH * varying + _UNIFORM_COST * (len(chain) - varying)

    def _hot_runs(
        self, gains: np.ndarray, room: float
    ) -> tuple[dict[Shape, dict[int, list[int]]], list[Shape]]:
        """The tables of rows of the warm runs, by shape and start, and the shapes to compile."""
        runs: dict[Shape, dict[int, list[int]]] = defaultdict(dict)
        warm = np.flatnonzero(gains >= FIXED_COST / _MOST_SHARING).tolist()
        for start in warm if gains[warm].sum() >= FIXED_COST else ():
            if found := self._shape_at(start):
                runs[found[0]][start] = found[1]
        gain_of = {shape: gains[list(starts)].sum() for shape, starts in runs.items()}
        chosen = []
        for shape in sorted(runs.keys() - self._functions.keys(), key=gain_of.__getitem__, reverse=True):
            if (cost := FIXED_COST + COST_EACH * len(shape.steps)) <= min(gain_of[shape], room):
                chosen.append(shape)
                room -= cost
        return runs, chosen


_tiers: weakref.WeakKeyDictionary[Program, Tier] = weakref.WeakKeyDictionary()


def tier_of(program: Program) -> Tier:
    return _tiers.get(program) or _tiers.setdefault(program, Tier(program))


def _sets_rounding(uop: MicroOp) -> bool:
    return uop.rounding != Rounding.NEAREST and not uop.variant
