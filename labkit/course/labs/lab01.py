"""A first kernel, a first error, and the five steps. Every launch has exactly one thread for each item."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import FROM_KERNELS, kernels_read
from labkit.course.labs._teamwork import FEW_WRITES, MANY_BLOCKS, NO_REPEATS, TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Hello, CUDA"

#: Blocks and threads. The first is small enough to read, and shows more than a single item would.
_LAUNCHES = ((1, 4), (3, 4), (5, 3), (33, 1), (7, 160))


def _fahrenheit_cases(rng: np.random.Generator) -> Iterator[Case]:
    for grid, block in _LAUNCHES:
        n = grid * block
        celsius = rng.integers(-10, 40, n).astype(np.float32)
        yield Case({"n": n}, {"celsius": celsius, "out": Output(n)}, grid, block, budgeted=n > 1000)


def _distance_cases(rng: np.random.Generator) -> Iterator[Case]:
    for grid, block in _LAUNCHES:
        n = grid * block
        args = {"x": floats(rng, n), "y": floats(rng, n), "out": Output(n)}
        yield Case({"n": n}, args, grid, block, budgeted=n > 1000)


def _blend_cases(rng: np.random.Generator) -> Iterator[Case]:
    for grid, block in _LAUNCHES:
        n, t = grid * block, np.float32(rng.uniform(0.1, 0.4))
        args = {"a": floats(rng, n), "b": floats(rng, n), "t": t, "out": Output(n)}
        yield Case({"n": n}, args, grid, block, budgeted=n > 1000)


def _squared_error_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (32, 96, 2080):
        yield Case({"n": n}, {"a": floats(rng, n), "b": floats(rng, n)}, budgeted=n > 1000)


def _subtracts_and_squares(outcome: Outcome) -> bool:
    operations = outcome.counters["float32_operations"] + outcome.counters["float64_operations"]
    return operations >= 2 * outcome.case.sizes["n"]


EXERCISES = [
    Exercise(
        "01.to_fahrenheit",
        points=1,
        specification=lambda celsius: 1.8 * celsius + 32,
        cases=_fahrenheit_cases,
        budgets=[*TEAMWORK, FEW_WRITES],
        hints=[
            "Write what one thread does: it finds its own index `i`, and converts that one temperature.",
            "`cuda.threadIdx.x` starts again at 0 in each block. Add the threads of the blocks before it.",
            "`i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x`. Then assign to `out[i]`.",
        ],
    ),
    Exercise(
        "01.distance",
        points=2,
        specification=lambda x, y: np.hypot(x, y),
        cases=_distance_cases,
        budgets=[*TEAMWORK, FEW_WRITES],
        hints=[
            "There are two bugs. The compiler finds one, and the other needs more than one block to show.",
            "Thousands of threads cannot all return a value. Where should each one put its result?",
            "With blocks of 4, thread 0 of block 1 should get item 4. Which item does it get here?",
        ],
    ),
    Exercise(
        "01.blend",
        points=2,
        language="cuda",
        specification=lambda a, b, t: (1 - t) * a + t * b,
        cases=_blend_cases,
        budgets=[*TEAMWORK, FEW_WRITES],
        hints=[
            "The index is the same as in Numba, without `cuda.` in front of the names.",
            "C wants a type before a new variable, as in `int i = ...`, and a `;` after each statement.",
            "`a`, `b` and `out` are arrays, and need `[i]`. `t` is a single number, and does not.",
        ],
    ),
    Exercise(
        "01.squared_error",
        points=3,
        answer="function",
        language="any",
        specification=lambda a, b: (a - b) ** 2,
        cases=_squared_error_cases,
        budgets=[
            Budget(
                "copies to the host",
                "copies_to_host",
                best=lambda: 1,
                advice="Only the final result needs to come back. A kernel that is given a NumPy array "
                "copies it to the device and back again, so give kernels device arrays.",
            ),
            Budget(
                "copies to the device",
                "copies_to_device",
                best=lambda: 2,
                advice="Only `a` and `b` hold anything to send. `cuda.device_array` makes room with no copy.",
            ),
            kernels_read(lambda n: 4 * n),
            Rule(
                _subtracts_and_squares,
                "NumPy did part of the arithmetic",
                advice="Launch both kernels before you copy the result back.",
            ),
            # Warps come later, so blocks of a single thread will do here.
            NO_REPEATS,
            MANY_BLOCKS,
            FROM_KERNELS,
        ],
        hints=[
            "Take the five steps in order, with two launches at step 4. 32 threads a block always fits.",
            "`subtract` needs somewhere to write, and `square` can read from there. It stays on the device.",
            "Launch `subtract[a.size // 32, 32](d_a, d_b, d_out)`, then `square` on `d_out`, and copy back.",
        ],
    ),
]
