"""A block's steps, in any order. The engine is deterministic, so going back is running again."""

from __future__ import annotations

import functools
import math
import time
from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from labkit.core.debug_build import DebugBuild
from labkit.core.findings import Location
from labkit.core.trace import WARP_SIZE
from labkit.vgpu.debug.arrays import Source, sources_of
from labkit.vgpu.debug.moment import Moment, State
from labkit.vgpu.debug.probes import put_in_source_order
from labkit.vgpu.debug.schedules import EXITS, UNKNOWN, Code, Schedule
from labkit.vgpu.debug.snapshot import Snapshot
from labkit.vgpu.debug.stepping import SteppedRun, as_flags
from labkit.vgpu.debug.variables import Layout, Variables
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.memory import Allocation
from labkit.vgpu.state.buffers import bytes_at

#: The moments that are remembered take at most about this much.
MOST_BYTES = 32 * 2**20
#: What Python itself needs for the objects of one.
_OVERHEAD = 8192
#: A debug build takes at most about this many times the instructions of a plain one.
_GROWTH = 200
#: For a launch that never ends. Its first steps show why.
_RUNAWAY_BUDGET = 2_000_000
#: A search looks at this many steps one by one, which spares it running again to arrive.
_NEARBY = 12
#: How long `look_behind` works, and the steps that it takes between two looks at the clock.
_SPARE_SECONDS, _STRIDE = 0.03, 32


class Survey(NamedTuple):
    """What is learnt of a block by running the launch to its end."""

    schedule: Schedule
    length: int
    changes: dict[int, Allocation]
    #: Whether the results are those of a plain launch, to the last bit.
    is_exact: bool


class Replay:
    """A launch, its findings, and the moments of its blocks."""

    def __init__(self, snapshot: Snapshot, build: DebugBuild) -> None:
        self._snapshot, plain, self.spec = snapshot, snapshot.kernel, snapshot.spec
        self.image, self.source = plain.image, {(line.file, line.line): line for line in build.source}
        trace, self._results = snapshot.launch()
        kernel, probes = snapshot.load(build)
        self._order_matters = plain.program.has_atomics or any(item.kind == "race" for item in trace.findings)
        for function in () if self._order_matters else kernel.module.plain.functions.values():
            put_in_source_order(function, probes)
        self.findings, self.was_stopped = trace.findings, not trace.completed
        is_endless = self.was_stopped and any(finding.kind == "runaway" for finding in self.findings)
        self._budget = _RUNAWAY_BUDGET + (0 if is_endless else _GROWTH * trace.totals["warp_instructions"])
        self.code = Code(kernel, probes, plain, self.findings)
        self.layout = Layout(self.code)
        self.sources = sources_of(snapshot.start(kernel, self.code.program, self._budget), probes)
        self._next_line = functools.cache(self.code.next_line)
        self._surveyed: tuple[int, Survey] | None = None
        self._run: SteppedRun | None = None
        self._moments: OrderedDict[tuple[int, int], Moment] = OrderedDict()
        self._bytes = 0

    def survey(self, block: int) -> Survey:
        if not self._surveyed or self._surveyed[0] != block:
            self._run, self._surveyed = None, None
            self._surveyed = block, self._survey(block)
        return self._surveyed[1]

    def _survey(self, block: int) -> Survey:
        """Choose the schedule that is easiest to follow, of those that give the launch's own results."""
        snapshot = self._snapshot
        for schedule in self.code.schedules():
            run = SteppedRun(snapshot, self.code, schedule, block, self._budget, follows=False)
            run.finish()
            changes = snapshot.changes()
            is_exact = bool(run.engine.stop) == self.was_stopped and snapshot.agree(changes, self._results)
            survey = Survey(schedule, run.position, changes, is_exact)
            if is_exact or not self._order_matters or self.was_stopped:
                break
            if not run.engine.stop and snapshot.agree(changes, self._unstepped):
                break
        return survey

    @functools.cached_property
    def _unstepped(self) -> dict[int, Allocation]:
        """The debug build's results in the usual order. It may round otherwise than the plain build."""
        self._snapshot.start(self.code.kernel, self.code.program, self._budget).advance(lambda fraction: None)
        return self._snapshot.changes()

    def take_run(self, block: int, position: int) -> SteppedRun:
        """A run that has not passed the position. Only one exists at a time."""
        schedule = self.survey(block).schedule
        # Taken, so that one which Ctrl-C has left in mid-step is never used again.
        run, self._run = self._run, None
        if run is None or run.position > position:
            run = SteppedRun(self._snapshot, self.code, schedule, block, self._budget)
        return run

    def moment(self, block: int, position: int) -> Moment:
        if (block, position) not in self._moments:
            self._record(block, position, math.inf)
        self._moments.move_to_end((block, position))
        return self._moments[block, position]

    def look_behind(self, block: int, position: int) -> None:
        """After a step back, do a little of the run that later ones will need, so that none has to wait."""
        earlier = range(position - 1, max(position - 1 - self._behind(position), -1), -1)
        if (block, position) in self._moments:
            missing = next((at for at in earlier if (block, at) not in self._moments), None)
            if missing is not None:
                self._record(block, missing, time.process_time() + _SPARE_SECONDS)

    def _behind(self, position: int) -> int:
        """How many moments to keep on the way to one. The later it is, the more it costs to return."""
        size = self._bytes // len(self._moments) if self._moments else _OVERHEAD
        return max(min(2 + position // 32, 128, MOST_BYTES // (4 * size)), 1)

    def _record(self, block: int, position: int, deadline: float) -> None:
        """Run to the position, and remember the last moments on the way. It may be done in several goes."""
        run, first = self.take_run(block, max(position - 1, 0)), position - self._behind(position)
        if run.position == 0:
            self._remember(run, None)
        while run.position < position and time.process_time() < deadline:
            if run.position < first:
                run.advance(first if deadline == math.inf else min(run.position + _STRIDE, first))
            else:
                last = self.code.lines[run.line - 1]
                run.advance(run.position + 1)
                self._remember(run, last)
        self._run = run

    def find(self, block: int, after: int, lines: Collection[Location]) -> int:
        """The next position whose step is on one of the lines, or else the end."""
        length = self.survey(block).length
        for position in range(after + 1, min(after + _NEARBY, length)):
            if self.moment(block, position).line in lines:
                return position
        if after + _NEARBY >= length:
            return length
        run = self.take_run(block, after)
        run.advance(after)
        run.advance(lines=[self.code.numbers[line] for line in lines])
        self._run = run
        return run.position

    def contents(self, block: int, position: int, source: Source) -> np.ma.MaskedArray:
        """A whole array."""
        if position == self.survey(block).length and source.space != Space.SHARED:
            final = self._snapshot.after(self.survey(block).changes, source.region)
            return source.contents(final.data, final.written)
        run = self.take_run(block, position)
        run.advance(position)
        self._run = run
        return source.contents(*self._memory(run, source))

    def _memory(self, run: SteppedRun, source: Source) -> tuple[np.ndarray, np.ndarray | None]:
        if source.space == Space.SHARED:
            assert run.accesses
            written = run.accesses.shared[source.region]
            if not run.shared.size:
                return np.zeros(written.size, np.uint8), written
            return bytes_at(int(run.shared["data"][source.region]), written.size), written
        allocation = run.engine.allocations[source.region]
        if run.has_ended:
            # The last step takes in the rest of the launch.
            allocation = self._snapshot.after(self.survey(run.block).changes, source.region)
        return allocation.data, allocation.written

    def _remember(self, run: SteppedRun, last: Location | None) -> None:
        if (run.block, run.position) in self._moments:
            return
        assert run.accesses
        touches, latest = run.accesses.step, run.accesses.latest
        windows = [
            source.window(*self._memory(run, source), touches, latest.get((source.space, source.region)))
            for source in self.sources
        ]
        line = self.code.lines[run.line - 1] if run.line else None
        is_mid_line = bool(line and self.code.program.code["is_update"][run.engine.launch.pause.pc])
        states, lines = self._threads(run)
        moment = Moment(
            run.position, line, last, is_mid_line, states, lines, Variables(self.layout, run), windows
        )
        self._moments[run.block, run.position] = moment
        self._bytes += moment.nbytes + _OVERHEAD
        while self._bytes > MOST_BYTES and len(self._moments) > 1:
            self._bytes -= self._moments.popitem(last=False)[1].nbytes + _OVERHEAD

    def _threads(self, run: SteppedRun) -> tuple[np.ndarray, np.ndarray]:
        count, warps = self.spec.threads_per_block, run.warps
        if not warps.size:
            return np.full(count, State.READY, np.int8), np.full(count, UNKNOWN, np.int32)
        is_live, at_barrier = (as_flags(warps[name])[:count] for name in ("live", "at_barrier"))
        pcs = np.where(is_live, run.pcs() - (at_barrier | as_flags(warps["at_collective"])[:count]), 0)
        distinct, which = np.unique(pcs, return_inverse=True)
        lines = np.where(is_live, np.array([self._next_line(pc) for pc in distinct.tolist()])[which], EXITS)
        barriers = [self.code.numbers[line] for line in self.code.barriers]
        is_waiting = at_barrier | np.isin(lines, barriers)
        active, firsts = run.active, np.arange(0, count, WARP_SIZE)
        # Lanes that are behind the others of their warp go first, whenever its turn comes.
        lowest = np.minimum.reduceat(
            np.where(is_live & ~at_barrier, pcs, len(self.code.program.code)), firsts
        )
        is_behind = pcs == np.repeat(lowest, WARP_SIZE)[:count]
        states = np.select(
            [active, lines == EXITS, is_waiting, is_behind],
            [State.ACTIVE, State.FINISHED, State.AT_BARRIER, State.READY],
            State.DIVERGED,
        )
        return states.astype(np.int8), np.where(active, run.line, lines).astype(np.int32)
