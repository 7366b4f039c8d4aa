"""Predicting a time, measuring one, and saving copies and memory traffic."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numba import cuda

from labkit.course.exercise import Budget, Case, Exercise, Output, floats
from labkit.course.host_code import FROM_KERNELS, kernels_read
from labkit.course.labs._teamwork import FEW_WRITES, TEAMWORK
from labkit.devices.session import session

TITLE = "Timing"

_COMPILING, _LAUNCHING = 0.3, 10e-6  # seconds on the pretend clock


def _least_seconds(m: int, k: int, n: int, bandwidth: float, peak: float) -> float:
    return max(4 * (m * k + k * n + m * n) / bandwidth, 2 * m * k * n / peak)


def _least_seconds_cases(rng: np.random.Generator) -> Iterator[Case]:
    for m, k, n in ((1, 1, 1), (3000, 500, 1), (700, 2, 90), (2000, 3000, 5000), (1, 4000, 900)):
        bandwidth, peak = int(rng.integers(50, 500)) * 1e9, int(rng.integers(2, 20)) * 1e12
        sizes = {"m": m, "k": k, "n": n}
        yield Case(sizes, {**sizes, "bandwidth": bandwidth, "peak": peak})


@cuda.jit
def _work(out: Any) -> None:
    out[0] = 1


def _launch() -> None:
    _work[1, 1](cuda.device_array(1, np.float32))


def _pretend_clock(start: float, kernel_seconds: float) -> float:
    """It counts launches, those issued and those waited for, so it reads the same on every machine."""
    log = session.virtual.log
    launches = [item for item in log if item.kind == "launch"]
    waited_until = max((item.end for item in log if item.kind == "synchronise"), default=0)
    finished = sum(item.end <= waited_until for item in launches)
    return start + _COMPILING * bool(launches) + _LAUNCHING * len(launches) + kernel_seconds * finished


def _stopwatch_cases(rng: np.random.Generator) -> Iterator[Case]:
    for milliseconds in (4, *map(int, rng.integers(5, 90, 2))):
        clock = partial(_pretend_clock, rng.uniform(100, 900), milliseconds / 1000)
        yield Case({"kernel_milliseconds": milliseconds}, {"launch": _launch, "clock": clock})


def _smoothed(signal: np.ndarray, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        padded = np.pad(signal, 1, "edge")
        signal = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    return signal


def _smooth_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, rounds in ((1, 1), (6, 1), (7, 2), (9, 0), (257, 5), (2100, 20)):
        yield Case(
            {"n": n, "rounds": rounds}, {"signal": floats(rng, n), "rounds": rounds}, budgeted=n > 1000
        )


def _stack_cases(rng: np.random.Generator) -> Iterator[Case]:
    for count, n, grid, block in ((2, 5, 2, 4), (13, 1, 1, 8), (1, 33, 2, 32), (16, 2000, 32, 64)):
        args = {"shots": floats(rng, count, n), "out": Output(n), "count": np.int32(count), "n": np.int32(n)}
        yield Case({"count": count, "n": n}, args, grid, block, budgeted=n > 1000)


EXERCISES = [
    Exercise(
        "04.least_seconds",
        points=1,
        answer="function",
        must_launch=False,
        specification=_least_seconds,
        cases=_least_seconds_cases,
        atol=0,
        hints=[
            "Work out two times: one for moving the bytes, and one for doing the arithmetic.",
            "Three matrices move, at 4 bytes an item. Each of `m * n` results takes `2 * k` operations.",
            "Memory and arithmetic work at the same time, so the answer is the longer time, not the sum.",
        ],
    ),
    Exercise(
        "04.stopwatch",
        points=2,
        answer="function",
        specification=lambda kernel_milliseconds: kernel_milliseconds / 1000,
        cases=_stopwatch_cases,
        rtol=0.02,
        hints=[
            "Compare what `clock` gave you with the three costs. Which of them did you measure?",
            "Launch once before you start the clock, and call `cuda.synchronize()` before you stop it.",
            "Still too long? The warm-up was still running when you started the clock. Wait for it too.",
        ],
    ),
    Exercise(
        "04.smooth",
        points=3,
        answer="function",
        language="any",
        specification=_smoothed,
        cases=_smooth_cases,
        budgets=[
            Budget(
                "copies to the host",
                "copies_to_host",
                best=lambda: 1,
                advice="Only the last round's result is wanted. Leave the others on the device.",
            ),
            Budget(
                "copies to the device",
                "copies_to_device",
                best=lambda: 1,
                advice="Send the signal once, before the loop. `cuda.device_array` makes room with no copy.",
            ),
            kernels_read(lambda n, rounds: 4 * n * rounds),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Each round brings its result to the host, only for the next round to send it back.",
            "Make two device arrays before the loop. With one, a thread reads what its neighbour writes.",
            "After each launch swap their names, `d_a, d_b = d_b, d_a`. Which holds the result at the end?",
        ],
    ),
    Exercise(
        "04.stack",
        points=3,
        language="cuda",
        specification=lambda shots: shots.mean(axis=0),
        cases=_stack_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "bytes moved",
                lambda counts: counts["global_load_bytes"] + counts["global_store_bytes"],
                best=lambda count, n: 4 * n * (count + 1),
                slack=1.15,
                advice="Each use of `out[i]` goes to memory. Keep the running total in a variable.",
            ),
            FEW_WRITES,
        ],
        hints=[
            "Give each thread one pixel, and let it loop over the shots.",
            "`shots` is like an image whose rows are `n` wide: pixel `i` of shot `s` is at `s * n + i`.",
            "Start with `float total = 0;`, add to that in the loop, and write `out[i]` once, after it.",
        ],
    ),
]
