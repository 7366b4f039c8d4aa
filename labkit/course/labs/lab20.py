"""Porting to Tegra: managed memory that is safe, the right memory for each buffer, a graph, two buffers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from labkit.core.operation import Operation
from labkit.course.exercise import Case, Exercise, Output, Rule, floats
from labkit.course.host_code import kernels_read, traffic_budget
from labkit.course.illustration import timeline
from labkit.course.labs._programs import DESTROYS_ALL, copies_budget
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Porting to Tegra"

_KERNELS_A_ROUND = 3


def _combine_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 5, 257, 3000):
        yield Case(
            {"n": n}, {"n": n, "a": floats(rng, n), "b": floats(rng, n), "out": Output(n)}, budgeted=n > 1000
        )


def _blur(a: np.ndarray) -> np.ndarray:
    return np.convolve(a, np.ones(8))[7:] / 8


def _soften_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 9, 257, 4096):
        yield Case({"n": n}, {"n": n, "a": floats(rng, n), "out": Output(n)}, budgeted=n > 1000)


def _settle_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rounds, n in ((0, 1), (1, 2), (2, 5), (3, 257), (10, 2100)):
        args = {"rounds": rounds, "n": n, "a": floats(rng, n), "out": Output(n)}
        yield Case({"rounds": rounds, "n": n}, args, budgeted=n > 1000)


def _settle(rounds: int, a: np.ndarray) -> np.ndarray:
    for _ in range(2 * rounds):
        a = (a + np.roll(a, -1)) / 2
    return a * 0.875**rounds


def _count(outcome: Outcome, part_of_name: str) -> int:
    return sum(count for name, count in outcome.calls.items() if part_of_name in name)


def _camera_cases(rng: np.random.Generator) -> Iterator[Case]:
    for count, n in ((1, 1), (2, 3), (3, 4), (4, 257), (7, 2048)):
        args = {"count": count, "n": n, "frames": floats(rng, count, n), "out": Output((count, n))}
        yield Case({"count": count, "n": n}, args, budgeted=n > 1000)


def _reads_from_two_frames(outcome: Outcome) -> bool:
    read = (part for trace in outcome.traces for part in trace.traffic if part.loaded_sectors)
    sizes = {part.array.address: part.allocated_bytes for part in read}
    return sum(sizes.values()) < 3 * 4 * outcome.case.sizes["n"]


def _waits_for(item: Operation, launch: Operation) -> bool:
    covers = item.name == "device" or item.stream in (0, launch.stream) or item.start < launch.end <= item.end
    return item.kind == "synchronise" and covers


def _stays_a_launch_ahead(outcome: Outcome) -> bool:
    log = outcome.log
    launches = pairwise(at for at, item in enumerate(log) if item.kind == "launch")
    return not any(_waits_for(item, log[first]) for first, second in launches for item in log[first:second])


EXERCISES = [
    Exercise(
        "20.combine",
        points=1,
        answer="C++ program",
        board="tx2",
        specification=lambda a, b: a * a + b,
        cases=_combine_cases,
        budgets=[
            copies_budget(lambda: 0, "CPU and GPU share one DRAM here. Keep both arrays in managed memory."),
            kernels_read(lambda n: 8 * n),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "Mark each line on which the CPU touches `a` or `b`. What is the GPU doing just then?",
            "`scanf` writes `b` while `square` may be running. That `square` never uses `b` is no excuse.",
            "Read both arrays before the first launch, and call `cudaDeviceSynchronize()` before printing.",
        ],
    ),
    Exercise(
        "20.soften",
        points=2,
        answer="C++ program",
        board="agx-xavier",
        specification=lambda a: _blur(_blur(a)),
        cases=_soften_cases,
        budgets=[
            traffic_budget(
                best=lambda n: 16 * n,
                slack=1.2,
                advice="Drop the copies, and keep each array that a kernel reads eight times "
                "in memory that the GPU caches.",
            ),
            kernels_read(lambda n: 8 * n),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "There are three arrays. For each, who uses it, and how often does the GPU touch an item?",
            "The input is for both processors, and is reused. The array in between is for the GPU alone.",
            "Use `cudaMallocManaged`, `cudaMalloc` and `cudaHostAlloc`, in that order. Keep the wait.",
        ],
    ),
    Exercise(
        "20.settle",
        points=3,
        answer="C++ program",
        board="agx-xavier",
        specification=_settle,
        cases=_settle_cases,
        budgets=[
            Rule(
                lambda outcome: _count(outcome, "LaunchKernel") <= 2 * _KERNELS_A_ROUND,
                "the host makes more than six launches of its own",
                advice="Capture one round, before the loop. In the loop, only call `cudaGraphLaunch`.",
            ),
            Rule(
                lambda outcome: _count(outcome, "GraphInstantiate") <= 1,
                "it instantiates a graph more than once",
                advice="That costs more than the launches which it saves. Do it before the loop.",
            ),
            kernels_read(lambda rounds, n: 4 * rounds * n),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "The default stream cannot be captured. Make a stream, and name it in all three launches.",
            "Capture the body of the loop once, and instantiate it. Capturing runs nothing.",
            "Then call `cudaGraphLaunch(ready, stream)` `rounds` times, and wait before you print.",
        ],
    ),
    Exercise(
        "20.camera",
        points=4,
        answer="C++ program",
        board="agx-xavier",
        specification=lambda frames: np.array([_blur(frame) for frame in frames]),
        cases=_camera_cases,
        budgets=[
            traffic_budget(
                best=lambda count, n: 8 * count * n,
                slack=1.2,
                advice="The kernel reads each item eight times, so keep the frames in managed memory.",
            ),
            Rule(
                _reads_from_two_frames,
                "it keeps more than two frames of input",
                advice="A camera never stops. Make two buffers before the loop, and use them in turn.",
            ),
            Rule(
                _stays_a_launch_ahead,
                "the host waits for each kernel before it launches the next",
                advice="Wait only for the stream whose buffer you are about to fill.",
                picture=timeline,
            ),
            kernels_read(lambda count, n: 4 * count * n),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "Use two buffers in turn, so that `scanf` fills one while the kernel reads the other.",
            "That alone kills the process. Attach each buffer to a stream, with `cudaMemAttachSingle`.",
            "In the loop: `cudaStreamSynchronize(streams[k % 2])`, read the frame, and launch there. "
            "After the loop, wait for both.",
        ],
    ),
]
