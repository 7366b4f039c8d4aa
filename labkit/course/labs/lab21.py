"""Boundary conditions, textures, sliding windows and separable filters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import FROM_KERNELS
from labkit.course.labs._teamwork import TEAMWORK

TITLE = "Convolution and stencils"


def _convolve_cases(rng: np.random.Generator) -> Iterator[Case]:
    # Some filters are larger than their image, and go round it more than once.
    for rows, cols, shape in (
        (1, 1, (1, 1)),
        (3, 4, (3, 3)),
        (1, 33, (1, 5)),
        (9, 1, (3, 1)),
        (2, 3, (7, 9)),
        (11, 37, (5, 3)),
        (24, 64, (3, 5)),
    ):
        args = {"image": floats(rng, rows, cols), "weights": floats(rng, *shape), "out": Output((rows, cols))}
        grid = (-(-cols // 32), -(-rows // 8))
        yield Case({"rows": rows, "cols": cols}, args, grid, (32, 8), budgeted=cols == 64)


def _convolved(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.zeros(image.shape)
    for (i, j), weight in np.ndenumerate(weights):
        out += weight * np.roll(image, (i - weights.shape[0] // 2, j - weights.shape[1] // 2), axis=(0, 1))
    return out


def _enlarge_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((2, 3), (1, 7), (9, 1), (5, 17), (32, 48)):
        yield Case({"rows": rows, "cols": cols}, {"image": floats(rng, rows, cols)}, budgeted=rows == 32)


def _enlarged(image: np.ndarray) -> np.ndarray:
    for _ in range(2):
        edged = np.pad(image.repeat(2, axis=0), ((1, 1), (0, 0)), "edge")
        image = ((edged[:-2] + 2 * edged[1:-1] + edged[2:]) / 4).T
    return image


def _diffuse_cases(rng: np.random.Generator) -> Iterator[Case]:
    for depth, rows, cols in ((1, 1, 1), (2, 3, 4), (5, 1, 33), (3, 9, 1), (4, 10, 35), (32, 16, 64)):
        args = {"heat": floats(rng, depth + 2, rows + 2, cols + 2), "out": Output((depth, rows, cols))}
        grid = (-(-cols // 32), -(-rows // 8))
        yield Case({"depth": depth, "rows": rows, "cols": cols}, args, grid, (32, 8), budgeted=depth == 32)


def _diffused(heat: np.ndarray) -> np.ndarray:
    neighbours = sum(np.roll(heat, step, axis) for axis in range(3) for step in (-1, 1))
    return (heat / 4 + neighbours / 8)[1:-1, 1:-1, 1:-1]


def _separable_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (3, 5), (1, 17), (17, 1), (16, 16), (19, 35), (33, 14), (48, 64)):
        arrays = {"image": floats(rng, rows, cols), "down": floats(rng, 9), "across": floats(rng, 9)}
        args = arrays | {"out": Output((rows, cols)), "rows": np.int32(rows), "cols": np.int32(cols)}
        grid = (-(-cols // 16), -(-rows // 16))
        yield Case({"rows": rows, "cols": cols}, args, grid, (16, 16), budgeted=rows == 48)


def _separated(image: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    patches = sliding_window_view(np.pad(image.astype(np.float64), 4, "edge"), (9, 9))
    return patches @ across @ down


EXERCISES = [
    Exercise(
        "21.convolve",
        points=2,
        specification=_convolved,
        cases=_convolve_cases,
        atol=2e-5,
        budgets=TEAMWORK,
        hints=[
            "Start from the lesson's `filter_global`, and take the loops' lengths from `weights.shape`.",
            "`np.roll(image, 1, axis=0)` moves every row down, so row `row` gets what was in `row - 1`.",
            "`weights[i, j]` meets the pixel in row `(row - i + weights.shape[0] // 2) % rows`, and likewise "
            "for its column. In Numba, as in Python, that `%` is never negative.",
        ],
    ),
    Exercise(
        "21.enlarge",
        points=2,
        answer="function",
        language="cuda",
        specification=_enlarged,
        cases=_enlarge_cases,
        atol=1e-5,
        budgets=[
            Rule(
                lambda outcome: 32 * outcome.counters["texture_requests"] >= outcome.case.args["image"].size,
                "the pixels do not come through a texture",
                advice="Keep the kernel's `tex2D`, and mend its coordinates and the texture's modes.",
            ),
            *TEAMWORK,
            Budget(
                "texture requests",
                "texture_requests",
                best=lambda rows, cols: 4 * rows * cols / 32,
                slack=2,
                advice="One fetch blends four texels, if the filter mode is linear.",
            ),
            FROM_KERNELS,
        ],
        hints=[
            "Try an image of ones. Every result should be 1, whatever the coordinates are. Which are not?",
            "Results at the edge blend in what lies beyond it. Which address mode repeats the edge?",
            "The centre of result `col` is at `col + 0.5f`. Halve that to find the same place in the image.",
        ],
    ),
    Exercise(
        "21.diffuse",
        points=3,
        specification=_diffused,
        cases=_diffuse_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "bytes read from global memory",
                "global_load_bytes",
                best=lambda depth, rows, cols: 4 * 5 * depth * rows * cols,
                slack=1.1,
                advice="The cell ahead of this result is the centre of the next, and then the cell behind "
                "the one after. Load it once, and keep it in a variable.",
            ),
        ],
        hints=[
            "`out[z, y, x]` is centred on `heat[z + 1, y + 1, x + 1]`. Get it right with 7 loads first.",
            "Three of the seven cells lie on the thread's own line: `behind`, `here` and `ahead`.",
            "Load `behind` and `here` before the loop. In it, load `ahead` and the four at the sides, "
            "and end with `behind, here = here, ahead`.",
        ],
    ),
    Exercise(
        "21.separable",
        points=4,
        language="cuda",
        specification=_separated,
        cases=_separable_cases,
        atol=2e-5,
        budgets=[
            *TEAMWORK,
            Budget(
                "floating-point operations",
                lambda counters: counters["float32_operations"] + counters["float64_operations"],
                best=lambda rows, cols: 45 * rows * cols,
                slack=80 / 45,
                advice="Nine results need each sum along a row. Work it out once for the block, "
                "and keep it in shared memory.",
            ),
        ],
        hints=[
            "The second pass reaches 4 rows above the block and 4 below. So the first must fill 24 rows of "
            "16: `__shared__ float between[24][16];`.",
            "Fill them with `for (int i = threadIdx.y; i < 24; i += 16)`. Row `i` of the tile comes from row "
            "`top + i - 4` of the image. Clamp both the row and the column.",
            "Threads with no result still have rows to fill. Guard only the second pass, after the barrier.",
        ],
    ),
]
