"""Matching threads to a matrix's layout, and tables of pointers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Placed, Rule, floats
from labkit.course.host_code import FROM_KERNELS, kernels_read
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Matrix times vector"

_ONE_LAUNCH = Budget(
    "launches", "launches", best=lambda: 1, advice="Put all the addresses in one table, and launch once."
)


def _vecmat_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (3, 5), (70, 33), (2, 1025), (40, 4096)):
        args = {"x": floats(rng, rows), "a": floats(rng, rows, cols), "y": Output(cols)}
        yield Case({"rows": rows, "cols": cols}, args, budgeted=cols == 4096)


def _distances_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (3, 5), (65, 33), (9, 512), (300, 257), (1500, 128)):
        args = {"a": floats(rng, rows, cols), "x": floats(rng, cols), "out": Output(rows)}
        yield Case({"rows": rows, "cols": cols}, args, budgeted=rows > 1000)


def _multiply_batch_cases(rng: np.random.Generator) -> Iterator[Case]:
    for count, rows, cols in ((1, 1, 1), (2, 2, 3), (3, 5, 33), (12, 20, 70)):
        matrices = [floats(rng, rows, cols) for _ in range(count)]
        if count > 2:
            matrices[1] = floats(rng, cols, rows).T
        args = {"matrices": matrices, "xs": floats(rng, count, cols)}
        yield Case({"count": count, "rows": rows, "cols": cols}, args, budgeted=count > 3)


def _one_allocation_each(heights: np.ndarray, stacked: np.ndarray) -> list[Any]:
    import cupy

    return [cupy.asarray(matrix) for matrix in np.split(stacked, heights.cumsum()[:-1])]


def _on_device(values: np.ndarray) -> Any:
    import cupy

    return cupy.asarray(values)


def _ragged_cases(rng: np.random.Generator) -> Iterator[Case]:
    many = rng.permutation(np.arange(3, 70, 6))
    for heights, cols in (([1], 1), ([2, 3], 4), ([5, 1, 33], 33), (many, 96)):
        stacked = floats(rng, sum(heights), cols)
        args = {
            "matrices": Placed(stacked, partial(_one_allocation_each, np.array(heights))),
            "x": Placed(floats(rng, cols), _on_device),
        }
        sizes = {"count": len(heights), "rows_in_all": len(stacked), "cols": cols}
        yield Case(sizes, args, budgeted=len(heights) > 3)


def _reads_each_where_it_lies(outcome: Outcome) -> bool:
    read = sum(use.loaded_sectors > 0 for trace in outcome.traces for use in trace.traffic)
    return read >= outcome.case.sizes["count"]


EXERCISES = [
    Exercise(
        "13.vecmat",
        points=2,
        answer="kernel and launch",
        specification=lambda x, a: x.astype(np.float64) @ a,
        cases=_vecmat_cases,
        atol=1e-4,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors",
                "global_load_sectors",
                best=lambda rows, cols: rows * cols * (1 / 8 + 1 / 32),
                slack=2,
                advice="Neighbouring threads should read neighbouring items, and those lie along a row.",
            ),
        ],
        hints=[
            "`y[col]` needs one column of `a`. What do 32 neighbouring threads read at the same moment?",
            "A block for each column would read down it, a whole row apart. Try a thread for each column.",
            "Thread `col` adds up `x[row] * a[row, col]` over all rows. Size the launch by `cols`.",
        ],
    ),
    Exercise(
        "13.distances",
        points=3,
        answer="kernel and launch",
        specification=lambda a, x: ((a.astype(np.float64) - x) ** 2).sum(axis=1),
        cases=_distances_cases,
        rtol=1e-4,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors",
                "global_load_sectors",
                best=lambda rows, cols: rows * cols / 4,
                slack=1.25,
                advice="The waste is in `a`. Let the 32 lanes of a warp read along one row.",
            ),
            Rule(
                lambda outcome: outcome.counters["blocks"] >= 4,
                "so few blocks leave most of a GPU idle",
                advice="Share the rows among several blocks.",
            ),
        ],
        hints=[
            "Count first. Which array costs more sectors, `a` or `x`? What does a warp read at one moment?",
            "The rows are too short to keep a large block busy, so give each warp its own row.",
            "Lane `lane` takes columns `lane`, `lane + 32`, and so on, and shuffles add up the lanes. "
            "Launch 32 threads for each row, and let lane 0 write the result.",
        ],
    ),
    Exercise(
        "13.multiply_batch",
        points=2,
        answer="function",
        language="any",
        specification=lambda matrices, xs: np.einsum("mrc,mc->mr", np.array(matrices, np.float64), xs),
        cases=_multiply_batch_cases,
        atol=1e-4,
        budgets=[
            *TEAMWORK,
            _ONE_LAUNCH,
            kernels_read(lambda count, rows, cols: 4 * count * rows * cols),
            FROM_KERNELS,
        ],
        hints=[
            "There are two bugs. First: an address is only a number. What keeps each device array alive?",
            "Keep the device arrays in a list until the function ends. Then ask why only one matrix of the "
            "three goes wrong: the check made it by transposing another.",
            "`cp.asarray` keeps a transposed array's layout, column after column, and the kernel expects "
            "row after row. `np.ascontiguousarray` gives that.",
        ],
    ),
    Exercise(
        "13.ragged",
        points=4,
        answer="function",
        language="cuda",
        specification=lambda matrices, x: matrices.astype(np.float64) @ x,
        cases=_ragged_cases,
        atol=1e-4,
        budgets=[
            _ONE_LAUNCH,
            Rule(
                _reads_each_where_it_lies,
                "the kernel reads a copy of the matrices",
                advice="Leave them where they are, and pass the kernel a table of their addresses.",
            ),
            Budget(
                "sectors",
                "global_load_sectors",
                best=lambda rows_in_all, cols: rows_in_all * (cols / 4 + 4),
                slack=2,
                advice="Let the 32 lanes of a warp read along one row.",
            ),
            kernels_read(lambda rows_in_all, cols: 4 * rows_in_all * cols),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Besides its address, the kernel needs each matrix's height, and where its results start in `y`.",
            "`np.cumsum([0] + heights)` gives both: matrix `m` fills `y[starts[m] : starts[m + 1]]`.",
            "Launch `(max(heights), len(matrices))` blocks of one warp. A block whose row is beyond the end "
            "of its matrix returns at once.",
        ],
    ),
]
