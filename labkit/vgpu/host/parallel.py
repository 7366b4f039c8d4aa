"""Running a long launch on several cores, with the outcome that one core gives.

The run keeps the first of its remaining blocks. Each worker takes some later ones, with checks of its own,
and stores only to copies. Their work is adopted if it cannot have depended on the order of the blocks: no
worker has met a fault or read what a block left behind, and no run has used bytes that another wrote.
Otherwise it is dropped, and the run goes on through their blocks as if there had been no workers.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import time
from collections.abc import Callable

import numpy as np

from labkit.core.launch_spec import DEFAULT_BUDGET
from labkit.vgpu.checks.uses import writers
from labkit.vgpu.host.run import EngineRun
from labkit.vgpu.host.worker import Worker
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.state.buffers import bytes_at
from labkit.vgpu.state.records import Status

#: The micro-ops after which the rest of a launch is estimated. Its busiest runs are compiled by then.
_TRIAL = 10_000_000
#: A core needs a share of this many micro-ops, and so many more for each byte that it has to copy.
_LEAST_SHARE, _SHARE_PER_BYTE = 50_000_000, 2
_MOST_CORES = 8
_SECONDS_BETWEEN_LOOKS = 0.002


def _cores() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_CORES)


class ParallelRun(EngineRun):
    _has_decided = False
    _workers: tuple[Worker, ...] = ()

    def _advance(self, on_progress: Callable[[float], None]) -> None:
        def report(fraction: float) -> None:
            others = sum(worker.launch.schedule.finished for worker in self._workers)
            on_progress(fraction + others / self.plan.block_count)

        try:
            super()._advance(report)
            if not self._workers or self.stop or self._adopt(report):
                return
        finally:
            self._dismiss()
        # As after a breakpoint, the slice goes on.
        self.launch.schedule.end, self.launch.status = self.plan.block_count, Status.BREAKPOINT
        super()._advance(on_progress)

    def _between_slices(self) -> None:
        super()._between_slices()
        if not self._has_decided and self.launch.executed >= _TRIAL and self.launch.schedule.finished:
            self._has_decided = True
            if (cores := self._useful_cores()) > 1 and self._may_share():
                self._share_out(cores)

    def _useful_cores(self) -> int:
        schedule = self.launch.schedule
        blocks = self.plan.block_count - schedule.started
        copied = int(self.regions["size"][self.regions["changed"] != 0].sum())
        work = blocks * self.launch.executed // schedule.finished
        return min(_cores(), blocks, work // (_LEAST_SHARE + _SHARE_PER_BYTE * copied))

    def _may_share(self) -> bool:
        """Whether nothing but memory can pass from one block to the next, and nobody watches them go by."""
        plan, program, code = self.plan, self.program, self.program.code
        return not (
            program.has_updates
            or program.waits
            or program.has_atomics
            or program.has_async_copies
            or program.uses_heap
            or program.stack_bytes
            or (code["op"] == Op.CLOCK).any()
            or (code["unit"] == Unit.TEXTURE).any()
            or self._tier.reads_unset_registers
            or self.memory.heap.block_count
            or self.launch.has_breakpoints
            or self.checks.faults.reported()
            or (self.checks.counters.is_enabled and (plan.keep or plan.models_caches))
            or plan.budget < DEFAULT_BUDGET
        )

    def _share_out(self, cores: int) -> None:
        schedule, self._given_up = self.launch.schedule, ctypes.c_int64()
        rest = self.plan.block_count - schedule.started
        ends = [schedule.started + rest * (core + 1) // cores for core in range(cores)]
        schedule.end, memory = ends[0], self.launch.heap_left // cores
        for start, end in itertools.pairwise(ends):
            self._workers += (Worker(self, range(start, end), memory, self._given_up),)

    def _adopt(self, report: Callable[[float], None]) -> bool:
        """Wait for the workers. False, with nothing changed, if their work has to be dropped."""
        while not all(worker.launch.share.has_ended for worker in self._workers):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            report(self.launch.schedule.finished / self.plan.block_count)
        if self._given_up.value:
            return False
        for worker in self._workers:
            worker.halt()
        runs, written = (self, *self._workers), {}
        for number in np.flatnonzero(sum(run.regions["changed"] for run in runs)).tolist():
            shadows = [run.checks.shadow(number) for run in runs]
            # Reads are remembered only where the compiler's code shows that a store may go.
            if not (found := shadows[0].watched and writers(shadows, int(self.regions["size"][number]))):
                return False
            written[number] = found
        for index, worker in enumerate(self._workers, 1):
            self.checks.counters.add(worker.checks.counters)
            for number, (granule, writer) in written.items():
                self._copy_back(worker, number, granule, writer == index)
        return True

    def _copy_back(self, worker: Worker, number: int, granule: int, chosen: np.ndarray) -> None:
        def granules(run: EngineRun, table: str) -> np.ndarray:
            return bytes_at(int(run.regions[table][number]), len(chosen) * granule).view(f"V{granule}")

        granules(self, "data")[chosen] = granules(worker, "data")[chosen]
        if self.regions["written"][number]:
            granules(self, "written")[chosen] = np.void(b"\1" * granule)
        self.regions["changed"][number] = True

    def _dismiss(self) -> None:
        for worker in self._workers:
            worker.halt()
            worker.discard()
        self._workers = ()
