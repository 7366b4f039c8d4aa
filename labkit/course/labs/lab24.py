"""Fused CuPy kernels, and CUB inside a kernel."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from labkit.core.findings import Location
from labkit.course.exercise import Budget, Case, Exercise, Output, Placed, Rule, floats
from labkit.course.host_code import FROM_KERNELS, kernels_read
from labkit.course.labs._teamwork import TEAMWORK, in_few_steps
from labkit.course.outcome import Outcome

TITLE = "Libraries"

_WARPS = 8  # In a block of `balances`.


def _in_cupy(values: np.ndarray) -> Placed:
    def place(array: np.ndarray) -> Any:
        import cupy

        return cupy.asarray(array)

    return Placed(values, place)


def _draw_passes(outcome: Outcome) -> Any:
    from labkit.plots.passes import passes

    items = max(np.size(value) for value in outcome.case.inputs.values())
    return passes({"your answer": outcome.log}, per=(items, "item"))


def _device_bytes(counters: Any) -> int:
    """What kernels and copies move within the GPU's memory."""
    return counters["dram_bytes"] - counters["bytes_to_host"] - counters["bytes_to_device"]


def _moves_at_most(best: Callable[..., float], slack: float, advice: str) -> Budget:
    return Budget("bytes moved on the GPU", _device_bytes, best, advice, slack, _draw_passes)


def _fetches_only(result_bytes: Callable[..., float]) -> Budget:
    advice = "Leave the arithmetic to the GPU, and call `.get()` once, on the result."
    return Budget("bytes copied to the host", "bytes_to_host", result_bytes, advice)


def _blend_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (3, 43), (130, 1), (96, 128)):
        old, now, limit = floats(rng, rows, cols), floats(rng, rows, cols), int(rng.integers(2, 7)) / 8
        # A change of exactly the limit, and large ones of both signs.
        planted = np.array([limit, -limit, 1.5, -1.5])[: old.size]
        old.flat[: planted.size], now.flat[: planted.size] = 0, planted
        # No other change is so near the limit that rounding could decide.
        is_near = np.isclose(np.abs(now - old), limit, atol=1e-4) & (old != 0)
        now[is_near] = old[is_near]
        args = {"old": _in_cupy(old), "now": _in_cupy(now), "limit": limit}
        yield Case({"rows": rows, "cols": cols}, args, budgeted=rows == 96)


def _risk_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (5, 1), (1, 7), (3, 600), (37, 37), (2100, 24)):
        # Small enough that a row's risk is far from certain.
        p = rng.random((rows, cols), np.float32) / np.float32(cols)
        if rows > 2:  # A machine that cannot fail, and one whose last part must.
            p[0], p[1, -1] = 0, 1
        yield Case({"rows": rows, "cols": cols}, {"p": _in_cupy(p)}, budgeted=rows > 1000)


def _smooth_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, rounds in ((1, 1), (2, 1), (5, 0), (40, 1), (129, 2), (300, 3), (8200, 6)):
        args = {"x": _in_cupy(floats(rng, n)), "rounds": rounds}
        yield Case({"n": n, "rounds": rounds}, args, budgeted=n > 1000)


def _smooth(x: np.ndarray, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        padded = np.pad(x.astype(np.float64), 1, "edge")
        x = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    return x


def _balances_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (2, 33), (1, 256), (3, 257), (2, 700), (6, 1024)):
        args = {
            "a": rng.integers(-99, 100, (rows, cols), np.int32),
            "out": Output((rows, cols), np.int32),
            "cols": np.int32(cols),
        }
        yield Case({"rows": rows, "cols": cols}, args, rows, 256, budgeted=cols == 1024)


def _is_only_cub(location: Location) -> bool:
    code = location.text.partition("//")[0]
    return bool(re.search(r"clusive(Sum|Scan)\b", code)) and "sync" not in code


def _waits_before_reusing_scratch(outcome: Outcome) -> bool:
    """CUB's default scan happens to have no race without the barrier, so no finding would ask for it."""
    # The last warp stores to the scratch once in each call.
    stores = [
        (request.block, request.addresses.tolist())
        for request in sorted(outcome.traces[0].requests, key=lambda request: request.block)
        if request.warp == _WARPS - 1 and request.kind == "store" and _is_only_cub(request.location)
        if request.array and request.array.space == "shared"
    ]
    reuses = sum(earlier == later for earlier, later in pairwise(stores))
    barriers = sum(counts["barriers"] for line, counts in outcome.lines.items() if not _is_only_cub(line))
    return barriers >= _WARPS * reuses


EXERCISES = [
    Exercise(
        "24.blend",
        points=2,
        answer="function",
        language="any",
        # CuPy's own kernels do not count as launches, and the budgets have better advice for them.
        must_launch=False,
        specification=lambda old, now, limit: np.where(np.abs(now - old) > limit, now, (old + now) / 2),
        cases=_blend_cases,
        budgets=[
            _fetches_only(lambda rows, cols: 4 * rows * cols),
            _moves_at_most(
                lambda rows, cols: 12 * rows * cols,
                slack=1.4,
                advice="Each operation outside a fused function is a kernel. Put them all inside one.",
            ),
            kernels_read(lambda rows, cols: 8 * rows * cols),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Move the arithmetic to a function of its own, which takes `old`, `now` and `limit`.",
            "Put `@cp.fuse()` above that function. `.get()` cannot be fused, so it stays in `blend`.",
            "Inside a fused function, write `cp.abs` and `cp.where`, and not Python's `abs` and `if`.",
        ],
    ),
    Exercise(
        "24.risk",
        points=3,
        answer="function",
        language="any",
        must_launch=False,
        specification=lambda p: 1 - np.prod(1 - p.astype(np.float64), axis=1),
        cases=_risk_cases,
        atol=1e-4,
        budgets=[
            _fetches_only(lambda rows: 4 * rows),
            _moves_at_most(
                lambda rows, cols: 4 * rows * (cols + 1),
                slack=1.5,
                advice="`1 - p` is a temporary as large as `p`. Make it the map of a ReductionKernel.",
            ),
            kernels_read(lambda rows, cols: 4 * rows * cols),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Read the formula from the inside out: a map, a way to combine two values, and a post-map.",
            "The identity must leave a product unchanged. And call the kernel with `axis=1`.",
            'With "T p" in and "T r" out, the map is "1 - p", and the post-map is "r = 1 - a".',
        ],
    ),
    Exercise(
        "24.smooth",
        points=3,
        answer="function",
        language="any",
        must_launch=False,
        specification=_smooth,
        cases=_smooth_cases,
        budgets=[
            _fetches_only(lambda n: 4 * n),
            _moves_at_most(
                lambda n, rounds: 8 * n * (rounds + 2),
                slack=1,
                advice="A round needs one kernel, and no copy or filling with zeros: `cp.empty_like` moves "
                "nothing. Let its output be the next round's input.",
            ),
            kernels_read(lambda n: 4 * n),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "There are two bugs. First: what is the largest index in an array of `n` items?",
            "Then: while one thread reads `x[i + 1]`, what is its neighbour doing to that item?",
            "Write each round to another array: `now = average(now, now.size, cp.empty_like(now))`.",
        ],
    ),
    Exercise(
        "24.balances",
        points=3,
        language="cuda",
        specification=lambda a: a.cumsum(axis=1),
        cases=_balances_cases,
        budgets=[
            Budget(
                "bytes read",
                "global_load_bytes",
                best=lambda rows, cols: 4 * rows * cols,
                slack=3,
                advice="Let each thread read its own item, and learn the rest from the scan.",
            ),
            *TEAMWORK,
            in_few_steps(400, "Let `cub::BlockScan` find 256 running totals at once."),
            Rule(
                _waits_before_reusing_scratch,
                "CUB's scratch is used again with no barrier in between",
                advice="That happens to work for this scan, but CUB does not promise it. "
                "Call `__syncthreads()` between one call and the next.",
            ),
        ],
        hints=[
            "Go along the row 256 items at a time. Every thread must make every call, even past the end.",
            "`InclusiveSum(mine, so_far, all)` tells every thread the tile's total. Add those up as you go.",
            "Write `before + so_far`, and then do `before += all`. End each turn with `__syncthreads()`.",
        ],
    ),
]
