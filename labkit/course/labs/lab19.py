"""Memory in C++: symbols, pitched rows, a table of pointers, and cuBLAS fed from pinned memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import kernels_read
from labkit.course.labs._programs import DESTROYS_ALL, calls_one_of, copies_budget
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Memory in C++"


def _calibrate_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 5, 257, 4096):
        args = {"gains": floats(rng, 3), "n": n, "a": floats(rng, n), "out": Output(n)}
        yield Case({"n": n}, args, budgeted=n > 1000)


def _streaks_cases(rng: np.random.Generator) -> Iterator[Case]:
    for height, width in ((2, 1), (3, 4), (4, 129), (35, 2), (41, 99)):
        sizes = {"height": height, "width": width}
        args = {**sizes, "image": floats(rng, height, width), "out": Output((height - 1, width))}
        yield Case(sizes, args, budgeted=height * width > 1000)


def _mixdown_cases(rng: np.random.Generator) -> Iterator[Case]:
    for lengths in ((1,), (2, 3), (4, 1, 2), (1, 300, 257, 5, 5), (2500, 3100, 40, 1700)):
        args = {
            "count": len(lengths),
            "lengths": np.array(lengths, np.int32),
            "samples": floats(rng, sum(lengths)),
            "out": Output(max(lengths)),
        }
        yield Case({"count": len(lengths), "longest": max(lengths)}, args, budgeted=max(lengths) > 1000)


def _mixdown(lengths: np.ndarray, samples: np.ndarray) -> np.ndarray:
    tracks = np.split(samples, lengths.cumsum()[:-1])
    return np.sum([np.pad(track, (0, lengths.max() - track.size)) for track in tracks], axis=0)


def _recall_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (2, 3), (3, 3), (5, 37), (2100, 3)):
        a, x = floats(rng, rows, cols), floats(rng, cols)
        # One row matches and the next opposes, so the kernel both keeps a score and drops one.
        a[0], a[1:2] = x, -x
        sizes = {"rows": rows, "cols": cols}
        yield Case(sizes, {**sizes, "a": a, "x": x, "out": Output(cols)}, budgeted=rows > 1000)


def _times_the_steps(outcome: Outcome, spans: Sequence[tuple[float, float]]) -> bool:
    """The steps may be timed one by one, and run more than once."""
    steps = "".join(
        "k" if item.kind == "launch" else "p"
        for item in outcome.log
        if item.kind == "launch" or (item.kind == "library" and "gem" in item.name.lower())
        if any(start <= item.start and item.end <= end for start, end in spans)
    )
    return bool(re.search("pk+p", steps))


def _times_the_steps_alone(outcome: Outcome) -> bool:
    """An answer may time its copies as well, between other events."""
    copies = [item for item in outcome.log if item.kind == "copy"]
    without_copies = [
        (start, end)
        for start, end in outcome.timed_spans
        if not any(start < copy.end and copy.start < end for copy in copies)
    ]
    return _times_the_steps(outcome, without_copies)


def _prints_a_time(outcome: Outcome) -> bool:
    """What it printed holds both stdout, which has `cols` numbers, and stderr."""
    return len(re.findall(r"\d[\d.e+-]*", outcome.printed)) > outcome.case.sizes["cols"]


EXERCISES = [
    Exercise(
        "19.calibrate",
        points=1,
        answer="C++ program",
        board="tx2",
        specification=lambda gains, a: a * np.resize(gains, a.size),
        cases=_calibrate_cases,
        budgets=[
            Rule(
                lambda outcome: not any("alloc" in call.lower() for call in outcome.calls),
                "it allocates memory",
                advice="The two arrays are on the device already. Reach them through their symbols.",
            ),
            kernels_read(lambda n: 4 * n),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "In `main`, `gains` and `pixels` are symbols, and three lines use them as pointers.",
            "`cudaMemcpyToSymbol` and `cudaMemcpyFromSymbol` take a symbol. A launch needs an address.",
            "Get one with `cudaGetSymbolAddress((void**)&d_pixels, pixels)`.",
        ],
    ),
    Exercise(
        "19.streaks",
        points=2,
        answer="C++ program",
        board="tx2",
        specification=lambda image: np.diff(image, axis=0),
        cases=_streaks_cases,
        budgets=[
            copies_budget(lambda: 2, "One `cudaMemcpy2D` moves all the rows."),
            kernels_read(lambda height, width: 4 * height * width),
            *TEAMWORK,
            *DESTROYS_ALL,
            Budget(
                "sectors written",
                "global_store_sectors",
                best=lambda height, width: (height - 1) * -(-width // 8),
                slack=1.05,
                advice="Most rows of `out` start in mid-sector. Allocate it with `cudaMallocPitch`.",
            ),
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda height, width: 2 * (height - 1) * -(-width // 8),
                slack=1.05,
                advice="Most rows of `image` start in mid-sector. Give it a pitch too.",
            ),
        ],
        hints=[
            "Three things change: the allocations, the copies, and the kernel's way to a row.",
            "The host's rows stay packed, so there the pitch is `width * sizeof(float)`.",
            "Pass each pitch to the kernel. Row `y` starts at `(float*)((char*)image + y * pitch)`.",
        ],
    ),
    Exercise(
        "19.mixdown",
        points=3,
        answer="C++ program",
        board="tx2",
        specification=_mixdown,
        cases=_mixdown_cases,
        atol=1e-5,
        budgets=[
            copies_budget(
                lambda count: count + 3, "Collect the addresses on the host, and copy the table in one call."
            ),
            kernels_read(lambda samples: samples.nbytes),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "List all that the kernel reads or writes: the samples, the table, the lengths and `out`. "
            "Each must be on the device.",
            "Fill a `std::vector<float*>` on the host with addresses on the device. Each takes "
            "`sizeof(float*)` bytes.",
            "Copy `samples` whole. Track `k` starts at `d_samples` plus the lengths of the tracks before it.",
        ],
    ),
    Exercise(
        "19.recall",
        points=4,
        answer="C++ program",
        specification=lambda a, x: a.T.astype(float) @ np.maximum(a.astype(float) @ x, 0),
        cases=_recall_cases,
        rtol=1e-4,
        atol=1e-3,
        budgets=[
            Rule(
                lambda outcome: sum(outcome.calls[name] for name in outcome.calls if "gem" in name) >= 2,
                "cuBLAS does not work out both products",
                advice="Call `cublasSgemv` before the kernel, and again after it.",
            ),
            copies_budget(lambda: 3, "Copy `a` and `x` in, and `out` back. The scores stay on the device."),
            Budget(
                "copies of pageable memory",
                "pageable_copies",
                best=lambda: 0,
                advice="Make the host's arrays with `cudaMallocHost`, and read straight into them.",
            ),
            calls_one_of(
                "cudaEventElapsedTime",
                complaint="it does not time the GPU's work",
                advice="Record events before the first product and after the second, as `Stopwatch` does.",
            ),
            Rule(
                lambda outcome: _times_the_steps(outcome, outcome.timed_spans),
                "its events do not enclose both products and the kernel between them",
                advice="Record one event before the first product and one after the second, in the stream "
                "that does the work. `cudaEventElapsedTime` takes the earlier one first.",
            ),
            Rule(
                _times_the_steps_alone,
                "its time includes a copy",
                advice="Record the first event after the copies in, and the last before the copy back.",
            ),
            Rule(
                _prints_a_time,
                "it does not print the time",
                advice='Print it with `fprintf(stderr, "%g ms\\n", ms)`.',
            ),
            *TEAMWORK,
            *DESTROYS_ALL,
        ],
        hints=[
            "Get the numbers right first. Then change the host's arrays to pinned ones, and add the events.",
            "cuBLAS sees `a.T`: `cols` rows, `rows` columns, and a leading dimension of `cols`. "
            "Describe it so in both calls.",
            "`CUBLAS_OP_T` gives `a @ x`, which has `rows` items, and `CUBLAS_OP_N` gives `a.T @ scores`. "
            "Call `cudaEventSynchronize` before `cudaEventElapsedTime`, and print the time to `stderr`.",
        ],
    ),
]
