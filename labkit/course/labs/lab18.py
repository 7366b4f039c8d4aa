"""Whole programs: sizes in bytes, a refused launch, the five steps, and pointers into an array."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import kernels_read
from labkit.course.labs._programs import buffers_of, calls_one_of, copies_budget
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Whole programs in C++"

_ONCE_EACH_WAY = copies_budget(lambda: 2, "Copy the whole input in one call, and the whole result in one.")


def _negate_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 5, 257, 3000):
        yield Case({"n": n}, {"n": n, "a": floats(rng, n), "out": Output(n)}, budgeted=n > 1000)


def _retry_cases(rng: np.random.Generator) -> Iterator[Case]:
    for threads, n in ((32, 1), (1024, 3), (2048, 5), (1025, 700), (6000, 3100)):
        args = {
            "threads": threads,
            "n": n,
            "a": floats(rng, n),
            "used": Output(1, np.int32),
            "out": Output(n),
        }
        yield Case({"threads": threads, "n": n}, args, budgeted=n > 1000)


def _sizes_to_try(threads: int) -> list[int]:
    return [threads, *_sizes_to_try(threads // 2)] if threads > 1024 else [threads]


def _tries_every_size(outcome: Outcome) -> bool:
    tries = len(outcome.case.apply(_sizes_to_try))
    return sum(count for name, count in outcome.calls.items() if "LaunchKernel" in name) >= tries


def _thumbnail_cases(rng: np.random.Generator) -> Iterator[Case]:
    for height, width in ((1, 1), (2, 4), (3, 5), (67, 1), (1, 67), (90, 141)):
        out = Output(((height + 1) // 2, (width + 1) // 2), np.int32)
        image = rng.integers(1, 256, (height, width), np.int32)
        sizes = {"height": height, "width": width}
        yield Case(sizes, {**sizes, "image": image, "out": out}, budgeted=image.size > 1000)


def _reads_whole_rows(outcome: Outcome) -> bool:
    """The rows that are kept span half of the image. Pixels that the host has picked span a quarter."""
    span = sum(len(part.loaded) for trace in outcome.traces for part in trace.traffic)
    return span > 0.4 * 4 * outcome.case.sizes["height"] * outcome.case.sizes["width"]


def _pieces_cases(rng: np.random.Generator) -> Iterator[Case]:
    for room, n in ((2, 2), (9, 4), (2, 5), (4, 7), (4, 8), (300, 700), (2100, 13_000)):
        args = {"room": room, "n": n, "a": floats(rng, n), "out": Output(n - 1)}
        yield Case({"room": room, "n": n}, args, budgeted=n > 1000)


def _stays_within_its_room(outcome: Outcome) -> bool:
    sizes = (size for trace in outcome.traces for size in buffers_of(trace).values())
    return max(sizes, default=0) <= 4 * outcome.case.sizes["room"]


EXERCISES = [
    Exercise(
        "18.negate",
        points=1,
        answer="C++ program",
        board="tx2",
        specification=lambda a: -a,
        cases=_negate_cases,
        budgets=[_ONCE_EACH_WAY, kernels_read(lambda n: 4 * n), *TEAMWORK],
        hints=[
            "Mend the first finding, and run it again. Each slip hides the next.",
            "`new float(n)` makes one float, whose value is `n`. And what is `sizeof` of a pointer?",
            "Write `new float[n]` and `n * sizeof(float)`. What `cudaMalloc` made, only `cudaFree` can free.",
        ],
    ),
    Exercise(
        "18.retry",
        points=2,
        answer="C++ program",
        board="tx2",
        specification=lambda threads, a: (_sizes_to_try(threads)[-1], a * a),
        cases=_retry_cases,
        allowed_warnings=["launch"],
        budgets=[
            calls_one_of(
                "cudaGetLastError",
                "cudaPeekAtLastError",
                complaint="it never asks whether a launch was refused",
                advice="A kernel that needs many registers is refused well below 1,024 threads. "
                "Ask with `cudaGetLastError()`.",
            ),
            Rule(
                _tries_every_size,
                "it gives up on a block size without trying it",
                advice="The limit depends on the kernel as well as the GPU. "
                "Launch with each size, and halve it only after a refusal.",
            ),
            _ONCE_EACH_WAY,
            kernels_read(lambda n: 4 * n),
            *TEAMWORK,
        ],
        hints=[
            "A refused launch runs no thread, and only `cudaGetLastError()` tells you so.",
            "Launch inside `while (true)`, and `break` on `cudaSuccess`. `CHECK` would end the program.",
            "Half the threads need twice the blocks, so work out `(n + threads - 1) / threads` in the loop.",
        ],
    ),
    Exercise(
        "18.thumbnail",
        points=3,
        answer="C++ program",
        board="tx2",
        specification=lambda image: image[::2, ::2],
        cases=_thumbnail_cases,
        budgets=[
            _ONCE_EACH_WAY,
            kernels_read(lambda height, width: height * width),
            Rule(
                _reads_whole_rows,
                "the host picks the pixels",
                advice="Copy the image as it is, and let each thread find its own pixel there.",
            ),
            *TEAMWORK,
        ],
        hints=[
            "Start from the lesson's five steps. The two images differ in size, so each has its own `bytes`.",
            "The thumbnail is `(width + 1) / 2` wide and `(height + 1) / 2` high. "
            "Give each of its pixels a thread, with `dim3` as in `fill.cu`.",
            "Each image has its own flat index: `out[y * small_width + x] = image[2 * y * width + 2 * x]`.",
        ],
    ),
    Exercise(
        "18.pieces",
        points=4,
        answer="C++ program",
        board="tx2",
        specification=lambda a: np.diff(a),
        cases=_pieces_cases,
        budgets=[
            Rule(
                _stays_within_its_room,
                "a buffer on the device holds more than `room` floats",
                advice="Allocate `room * sizeof(float)` bytes for each, and use them again for every piece.",
            ),
            Budget(
                "bytes on the device at once",
                "peak_device_bytes",
                best=lambda room: 2 * 4 * room,
                slack=2.5,
                advice="Allocate two buffers before the loop, and use them again for every piece.",
            ),
            Budget(
                "launches",
                "launches",
                best=lambda room, n: -(-(n - 1) // (room - 1)),
                slack=1.5,
                advice="Fill the room: each piece but the last can give `room - 1` differences.",
            ),
            kernels_read(lambda n: 4 * n),
            *TEAMWORK,
        ],
        hints=[
            "Try `room = 4` and `n = 8` on paper. Four numbers give three differences. "
            "Where must the next piece start?",
            "`a.data() + start` is the address of `a[start]`. The last piece may be shorter than the rest.",
            "Loop with `start += room - 1`, while `start < n - 1`. A piece has "
            "`count = min(room, n - start)` numbers: copy `count` in, and `count - 1` back.",
        ],
    ),
]
