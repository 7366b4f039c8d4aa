"""The top step of each ladder beside the libraries that do the same job: the table of `labkit bench`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labkit.devices.remote.failures import NotForBoard
from labkit.timing import cub, machine, remote, workloads
from labkit.timing.clocks import benchmark
from labkit.timing.experiment import reasons_to_leave_out
from labkit.timing.experiments.convolution import CONVOLUTION
from labkit.timing.experiments.softmax import SOFTMAX
from labkit.timing.experiments.sorting import SORT
from labkit.timing.experiments.tensor_cores import HALF_MATMUL
from labkit.timing.times import Measurement, Timings
from labkit.timing.workloads import COPY, Shape, Workload

OURS, THEIRS = "labkit", "library"
_PLAYED_BY_A_BOARD = (workloads.MATVEC, workloads.MATMUL)


@dataclass(frozen=True)
class Contest:
    workload: Workload
    shape: Shape
    data: str = ""
    #: For a job that reads and writes every item once, a copy is the ceiling.
    beside_a_copy: bool = False

    @property
    def label(self) -> str:
        work = " x ".join(map(str, self.shape)) if self.shape[1:] else f"2^{self.shape[0].bit_length() - 1}"
        if len(self.shape) == 3 and len(set(self.shape)) == 1:
            work = f"{self.shape[0]}^3"
        return f"{self.workload.name}: {work} {self.data}".strip()

    def within(self, memory: int) -> Contest:
        """This contest with every dimension halved until it fits."""
        shape = self.shape
        while self.workload.memory(shape) > memory:
            if min(shape) == 1:
                raise MemoryError(f"The GPU can spare {memory:,} bytes, too few for {self.workload.name}.")
            shape = tuple(side // 2 for side in shape)
        return replace(self, shape=shape)

    def measure(self, left_out: dict[str, str]) -> list[Measurement]:
        job, step = self.workload, self.workload.ladder[-1]
        if machine.twin() and job not in _PLAYED_BY_A_BOARD:
            raise NotForBoard("a board is asked only for cuBLAS's float32 products")
        if reason := job.obstacle(step):
            raise NotForBoard(reason)
        *inputs, out = job.arrays(self.shape)
        calls = {OURS: partial(step, *inputs, out=out), THEIRS: partial(job.peer, *inputs, out)}
        if machine.twin():
            ours, theirs = (remote.result_of(call, out).copy() for call in calls.values())
            self._require_agreement(ours, theirs, job.peer_name)
        else:
            self._require_agreement(step(*inputs), job.peer(*inputs, out), job.peer_name)
        if job.in_cub:
            try:
                self._require_agreement(job.in_cub(*inputs), calls[OURS](), cub.LABEL)
                calls[cub.LABEL] = partial(job.in_cub, *inputs)
            except NotForBoard as reason:
                left_out[cub.LABEL] = str(reason)
        if self.beside_a_copy:
            import cupy

            calls[COPY] = partial(cupy.copyto, out, inputs[0])
        machine.release_memory()
        amounts = job.bytes_moved(*self.shape), job.flops(*self.shape)
        return [
            Measurement(case, self.label, benchmark(call, runs=21), "gpu", *amounts)
            for case, call in calls.items()
        ]

    def _require_agreement(self, spare: Any, other: Any, peer_name: str) -> None:
        spare -= other  # In place, because memory may be short.
        error = max(float(spare.max()), -float(spare.min())) / float(other.max())
        allowed = max(1e-3, 2 * float(np.finfo(spare.dtype).eps)) if spare.dtype.kind == "f" else 0
        if not error <= allowed:
            raise RuntimeError(f"{self.label} differs from {peer_name} by {error:.2g}.")


CONTESTS = (
    Contest(workloads.MATVEC, (4096, 4096)),
    Contest(workloads.MATVEC, (16384, 16384)),
    Contest(workloads.MATVEC, (65536, 1024)),
    Contest(workloads.MATVEC, (1024, 65536)),
    Contest(workloads.TRANSPOSE, (16384, 16384), beside_a_copy=True),
    Contest(workloads.SUM, (2**28,)),
    Contest(workloads.SCAN, (2**28,), beside_a_copy=True),
    Contest(workloads.HISTOGRAM, (2**28,), "uniform"),
    Contest(workloads.HISTOGRAM_OF_EQUAL_BYTES, (2**28,), "equal"),
    Contest(SORT, (2**28,)),
    Contest(CONVOLUTION, (16384, 16384), beside_a_copy=True),
    Contest(SOFTMAX, (16384, 16384), beside_a_copy=True),
    *(Contest(workloads.MATMUL, (n, n, n)) for n in (512, 1024, 2048, 4096, 8192)),
    Contest(HALF_MATMUL, (4096, 4096, 4096)),
)


class _Peers:
    """Stands in for an Experiment, whose sizes would be dropped to fit the memory rather than scaled."""

    title = "labkit's top steps beside the libraries"
    size_label = "job"
    labels = (OURS, THEIRS, COPY, cub.LABEL)
    sizes = tuple(contest.label for contest in CONTESTS)
    kernels = tuple(
        part for c in CONTESTS for part in (c.workload.ladder[-1].kernel, c.workload.ladder[-1].launcher)
    )

    def measure(self, quick: bool = False, left_out: dict[str, str] | None = None) -> Iterator[Measurement]:
        fitted = [contest.within(machine.usable_memory()) for contest in CONTESTS]
        left_out = {} if left_out is None else left_out
        # In very little memory, two shapes may shrink to the same one.
        for contest in {contest.label: contest for contest in fitted}.values():
            try:
                yield from contest.measure(left_out)
            except reasons_to_leave_out() as reason:
                left_out[contest.label] = str(reason).rstrip(".")


experiment = _Peers()


def pairs(timings: Timings) -> Iterator[tuple[Measurement, Measurement]]:
    """Each of our times beside the fastest library's, and again beside a copy's where there is one."""
    for ours in timings.series(OURS):
        others = [m for m in timings.measurements if m.size == ours.size and m is not ours]
        yield ours, min((m for m in others if m.case != COPY), key=lambda m: m.time)
        yield from ((ours, m) for m in others if m.case == COPY)


def rows(timings: Timings) -> list[dict[str, Any]]:
    """One row a pair. `ratio` is the peer's time over ours, so above 1 we are faster."""
    peer_names = {contest.workload.name: contest.workload.peer_name for contest in CONTESTS}
    table = []
    for ours, peer in pairs(timings):
        case, _, work = str(ours.size).partition(": ")
        theirs = peer.time
        table.append(
            {
                "case": case,
                "work": work,
                "peer": peer_names[case] if peer.case == THEIRS else peer.case,
                "ratio": theirs / ours.time,
                "seconds": float(ours.time),
                "spread": ours.time.spread,
                "peer_seconds": float(theirs),
                "peer_spread": theirs.spread,
                "bytes_moved": ours.bytes_moved,
                "flops": ours.flops,
                "origin": ours.time.origin.kind,
                "device": ours.time.origin.device,
                "date": timings.date,
            }
        )
    return table
