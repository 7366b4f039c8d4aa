"""An experiment: labelled cases, timed over a range of sizes."""

from __future__ import annotations

import datetime
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from labkit.devices import settings
from labkit.devices.errors import CudaError
from labkit.devices.remote.failures import NotForBoard
from labkit.timing import machine, probes, remote
from labkit.timing.clocks import benchmark
from labkit.timing.fingerprint import fingerprint
from labkit.timing.times import Ceilings, Clock, Measurement, Size, Timings
from labkit.timing.units import size_text

# A lesson waits for its plot, so there a case goes on to no larger size once a run takes this long.
_SLOW_SECONDS = 0.02
# A board's watchdog ends a kernel after a few seconds, and the next size may take eight times as long.
_SLOW_BOARD_SECONDS = 0.2


def reasons_to_leave_out() -> tuple[type[Exception], ...]:
    """An old board may refuse a call. On this machine's own GPU, an error of CUDA's is a fault."""
    return (NotForBoard, CudaError) if machine.twin() else (NotForBoard,)


@dataclass(frozen=True)
class Case:
    """One line of a plot. `prepare(size)` makes the data, untimed, and returns the function to time.

    `bytes_moved` and `flops` replace the experiment's. A `managed` case allocates managed memory.
    A `reference` case, such as a library's, is there for comparison, and its bar is drawn paler.
    """

    label: str
    prepare: Callable[[Any], Callable[[], Any]]
    clock: Clock = "gpu"
    bytes_moved: Callable[[Any], float] | None = None
    flops: Callable[[Any], float] | None = None
    managed: bool = False
    reference: bool = False


@dataclass(frozen=True)
class Modelled:
    """A board, and sizes that the virtual GPU runs in seconds, for an experiment with no recording."""

    board: str
    sizes: Sequence[Size]
    #: Cases to leave out: a library's, where its least bytes and arithmetic are no guide to its time.
    without: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Cases over sizes, smallest first. The recording goes stale when one of `kernels` changes.

    `memory(size)` is the most bytes that a case allocates, host and device together.
    `bytes_moved(size)` and `flops(size)` are the least that the job needs, for rates and the roofline.
    """

    title: str
    size_label: str
    sizes: Sequence[Size]
    cases: Sequence[Case]
    kernels: Sequence[Any]
    memory: Callable[[Any], float]
    bytes_moved: Callable[[Any], float] | None = None
    flops: Callable[[Any], float] | None = None
    modelled: Modelled | None = None

    def __post_init__(self) -> None:
        labels = self.labels
        if not labels or not self.sizes:
            raise ValueError(f"The experiment {self.title!r} needs at least one case and one size.")
        if len(set(labels)) < len(labels):
            raise ValueError(f"The cases of {self.title!r} need different labels, and have {labels}.")

    @property
    def labels(self) -> list[str]:
        return [case.label for case in self.cases]

    def measure(self, quick: bool = False, left_out: dict[str, str] | None = None) -> Iterator[Measurement]:
        """Time each case at the sizes that fit this GPU; if `quick`, only until the case gets slow.

        `left_out` gets the reason for each case that this GPU, or a remote board, cannot time.
        """
        room = machine.usable_memory()
        sizes = [size for size in self.sizes if self.memory(size) <= room]
        if not sizes:
            raise MemoryError(
                f"{self.title!r} needs {self.memory(self.sizes[0]) / 2**20:,.0f} MiB, and the GPU can spare "
                f"{room / 2**20:,.0f}. Shut down other notebooks, or use labkit.timing.recorded()."
            )
        if dropped := [size for size in self.sizes if size not in sizes]:
            listed, least = "; ".join(map(size_text, dropped)), min(map(self.memory, dropped))
            print(
                f"labkit: {self.title!r} leaves out {self.size_label} = {listed}, for want of memory: "
                f"that takes {least / 2**20:,.0f} MiB or more, and the GPU can spare {room / 2**20:,.0f}.",
                file=sys.stderr,
            )
        for case in self.cases:
            if case.managed and not settings.read().allows_managed:
                if machine.twin() and left_out is not None:
                    left_out[case.label] = "LABKIT_MANAGED is off"
                continue
            count = 0
            try:
                for measurement in self._series(case, sizes, quick):
                    count += 1
                    yield measurement
            except reasons_to_leave_out() as reason:
                if left_out is None:
                    raise
                label = f"{case.label}, from {size_text(sizes[count])} on" if count else case.label
                left_out[label] = str(reason).rstrip(".")

    def _series(self, case: Case, sizes: Sequence[Size], quick: bool) -> Iterator[Measurement]:
        bytes_moved, flops = case.bytes_moved or self.bytes_moved, case.flops or self.flops
        earlier = math.inf
        for size in sizes:
            work = case.prepare(size)
            with warnings.catch_warnings():
                # The smallest sizes are there to show the cost of a launch that does next to nothing.
                warnings.filterwarnings("ignore", "The GPU did next to nothing")
                time = benchmark(work, clock=case.clock)
            del work
            yield Measurement(
                case.label,
                size,
                time,
                case.clock,
                bytes_moved(size) if bytes_moved else None,
                flops(size) if flops else None,
                case.reference,
            )
            is_slow = quick and time > _SLOW_SECONDS
            if machine.twin():
                # On a small board all may be slow, also where the sizes are strides and the work is fixed.
                is_slow = (is_slow and time > 1.5 * earlier) or (time > _SLOW_BOARD_SECONDS and self._grows)
            if is_slow and not isinstance(size, str):
                break
            earlier = time

    @property
    def _grows(self) -> bool:
        return self.memory(self.sizes[-1]) > self.memory(self.sizes[0])


@cache
def _ceilings() -> Ceilings:
    buffer = probes.filler(min(2**28 if machine.twin() else 2**31, machine.usable_memory() // 4))
    return Ceilings(
        buffer.size / benchmark(probes.read_all, buffer),
        probes.multiply_add(buffer) / benchmark(probes.multiply_add, buffer),
    )


def run(name: str, experiment: Any, quick: bool = False, on_step: Callable[[], Any] | None = None) -> Timings:
    """Measure an experiment on the real GPU, calling `on_step` after each measurement.

    Raises NotForBoard if this GPU or board can time too little of it for a comparison.
    """
    if not machine.can_measure():
        raise RuntimeError(f"Measuring {name} needs a real GPU, and the virtual one is in use.")
    measurements, twin = [], machine.twin()
    left_out: dict[str, str] = {}
    try:
        with remote.only_recording(twin):
            for measurement in experiment.measure(quick, left_out):
                measurements.append(measurement)
                machine.release_memory()
                if on_step:
                    on_step()
            if left_out and len({m.case for m in measurements}) < min(2, len(experiment.labels)):
                raise NotForBoard('"{}" is left out, since {}'.format(*next(iter(left_out.items()))))
            if not measurements:
                raise RuntimeError(f"Every case of {name} needs managed memory, and LABKIT_MANAGED is off.")
            ceilings = _ceilings()
    finally:
        machine.release_memory()
    return Timings(
        name=name,
        title=experiment.title,
        size_label=experiment.size_label,
        measurements=tuple(measurements),
        card=twin.title if twin else machine.gpu_origin().device,
        cpu=next((m.time.origin.device for m in measurements if m.clock == "host"), machine.cpu_name()),
        date=datetime.date.today().isoformat(),
        ceilings=ceilings,
        fingerprint=fingerprint(experiment.kernels),
        versions=machine.versions(),
        left_out=left_out,
    )


def model(name: str, experiment: Experiment, modelled: Modelled) -> Timings:
    """Run an experiment on a virtual board. Its ceilings are the board's stated peaks."""
    from labkit.runtime import virtual

    with virtual(modelled.board, quiet=True) as gpu:
        cases = [case for case in experiment.cases if case.label not in modelled.without]
        measurements = tuple(replace(experiment, sizes=modelled.sizes, cases=cases).measure())
    # A time that comes from a faulty run would be a wrong answer.
    if errors := [finding for finding in gpu.findings if finding.severity == "error"]:
        raise RuntimeError(f"{name} cannot be modelled, since it has a fault: {errors[0]}")
    board = gpu.board
    cores = board.multiprocessors * board.cores_per_multiprocessor
    return Timings(
        name=name,
        title=experiment.title,
        size_label=experiment.size_label,
        measurements=measurements,
        card=board.title,
        cpu=machine.cpu_name(),
        date=datetime.date.today().isoformat(),
        ceilings=Ceilings(board.bandwidth_gb_s * 1e9, 2 * cores * board.clock_mhz * 1e6),
        fingerprint=fingerprint(experiment.kernels),
        left_out=dict.fromkeys(modelled.without, "the model cannot see inside the library"),
    )
