"""wmma, the layout of mma.sync's results, a swizzle for ldmatrix, and asynchronous copies."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.labs._values import HUGE
from labkit.course.outcome import Outcome
from labkit.vgpu.host.threads import lanes_in

TITLE = "Tensor cores"

#: The rows and columns of a block's results in the last two exercises, and the depth of its slices.
_TILE = 32
_CLASSES = 8
_PRODUCTS = ("mma", "wmma.mma")
#: Wide enough for any order of float32 sums, and too narrow for one rounding to float16.
_TOLERANCE = 1e-4


def _halves(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return floats(rng, *shape).astype(np.float16)


def _products(
    rng: np.random.Generator, shapes: tuple[tuple[int, int, int], ...], block_rows: int, block_cols: int
) -> Iterator[Case]:
    """Blocks of four warps. The second case's results are too large for float16. The last is budgeted."""
    for shape in shapes:
        rows, depth, cols = shape
        a, b = _halves(rng, rows, depth), _halves(rng, depth, cols)
        if shape == shapes[1]:
            a, b = 200 + 100 * a, 200 + 100 * b
            a[1] *= -1
        sizes = {"rows": rows, "depth": depth, "cols": cols}
        args = {"a": a, "b": b, "out": Output((rows, cols))} | {
            name: np.int32(n) for name, n in sizes.items()
        }
        yield Case(
            sizes, args, (cols // block_cols, -(-rows // block_rows)), 128, budgeted=shape == shapes[-1]
        )


def _layer_cases(rng: np.random.Generator) -> Iterator[Case]:
    return _products(rng, ((16, 16, 16), (16, 48, 32), (80, 32, 48), (128, 96, 64)), 64, 16)


def _tiled_cases(rng: np.random.Generator) -> Iterator[Case]:
    """From fewer slices than a pipeline has stages, to enough for it to go round twice."""
    shapes = ((32, 32, 32), (32, 64, 64), (96, 96, 32), (32, 160, 32), (64, 256, 96))
    return _products(rng, shapes, _TILE, _TILE)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.astype(np.float64) @ b


def _score_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, depth in ((1, 16), (9, 32), (16, 16), (17, 48), (40, 16), (256, 64)):
        a, weights, bias = _halves(rng, rows, depth), _halves(rng, _CLASSES, depth), floats(rng, _CLASSES)
        if rows == 16:  # Each class wins once in the upper rows, and once in the lower.
            weights = 4 * np.eye(_CLASSES, depth, dtype=np.float16)
            a[np.arange(rows), np.arange(rows) % _CLASSES] = 3
        elif rows in (17, 40):  # Every score is far below zero.
            bias = (bias - 20) * (HUGE if rows == 40 else np.float32(1))
        sizes = {"rows": rows, "depth": depth}
        args = {"a": a, "weights": weights, "bias": bias, "out": Output(rows)}
        args |= {name: np.int32(n) for name, n in sizes.items()}
        yield Case(sizes, args, -(-rows // 16), 32, budgeted=rows == 256)


def _operations(outcome: Outcome) -> int:
    sizes = outcome.case.sizes
    return 2 * sizes["rows"] * sizes["depth"] * sizes.get("cols", _CLASSES)


def _is_on_tensor_cores(outcome: Outcome) -> bool:
    """An epilogue has some arithmetic of its own, but far less than the product."""
    counters = outcome.counters
    elsewhere = counters["float32_operations"] + counters["float64_operations"]
    return counters["tensor_operations"] >= _operations(outcome) > 2 * elsewhere


def _multiplies_before_all_arrive(outcome: Outcome) -> bool:
    """Whether a warp of block 0 multiplies while its own copies travel, or those of a warp that only copies.

    Copies that an mbarrier waits for are in no group, and always count as travelling.
    """
    steps = outcome.traces[0].steps
    multiplying = {step.warp for step in steps if step.instruction.startswith(_PRODUCTS)}
    # For each thread with a copy on its way, the groups that it has committed since its latest.
    commits: dict[tuple[int, int], int] = {}
    for warp, _, instruction, lanes in steps:
        if instruction.startswith(_PRODUCTS):
            if any(copier == warp or copier not in multiplying for copier, _ in commits):
                return True
        elif instruction.startswith("cp.async"):
            for thread in ((warp, lane) for lane in lanes_in(lanes)):
                if "global" in instruction:
                    commits[thread] = 0
                elif thread not in commits:
                    continue
                elif "commit_group" in instruction:
                    commits[thread] += 1
                elif "wait_all" in instruction or (
                    "wait_group" in instruction and commits[thread] > int(instruction.split()[1])
                ):
                    del commits[thread]
    return False


def _copies_ahead(outcome: Outcome) -> bool:
    """Whether block 0 multiplies between a copy and the next wait, or starts by asking for two slices."""
    copies, before_first_product, copying = 0, None, set()
    for warp, _, instruction, _ in outcome.traces[0].steps:
        if "wait" in instruction:
            copying.discard(warp)
        elif instruction.startswith("cp.async") and "global" in instruction:
            copies += 1
            copying.add(warp)
        elif instruction.startswith(_PRODUCTS):
            if warp in copying:
                return True
            if before_first_product is None:
                before_first_product = copies
    slices = outcome.case.sizes["depth"] // _TILE
    return (before_first_product or 0) * slices > 1.5 * copies


_ON_TENSOR_CORES = Rule(
    _is_on_tensor_cores,
    "the tensor cores do not work out the product",
    advice="Let each warp multiply whole tiles, with `wmma::mma_sync` or `mma`.",
)
_TILES_ARE_SHARED = Budget(
    "bytes read",
    "global_load_bytes",
    best=lambda rows, depth, cols: 4 * rows * depth * cols / _TILE,
    slack=1.1,
    advice="Keep the tiles in shared memory, so that a block loads each item once.",
)

EXERCISES = [
    Exercise(
        "25.layer",
        points=2,
        language="cuda",
        specification=lambda a, b: np.maximum(_product(a, b), 0),
        cases=_layer_cases,
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        budgets=[
            *TEAMWORK,
            _ON_TENSOR_CORES,
            Budget(
                "tensor operations",
                "tensor_operations",
                best=lambda rows, depth, cols: 2 * rows * depth * cols,
                slack=2,
                advice="Give each warp a tile of its own. Its number in the block is `threadIdx.x / 32`.",
            ),
        ],
        hints=[
            "Start from the lesson's `mean_product`. A spare warp must leave as a whole, so test `top`.",
            "At depth `k`, the corners are `a + top * depth + k` and `b + k * cols + left`. "
            "The leading dimension is the width of the whole matrix.",
            "After the loop, set each `totals.x[i]` to `fmaxf(totals.x[i], 0.0f)`. "
            "Then store the tile at `out + top * cols + left`.",
        ],
    ),
    Exercise(
        "25.best_score",
        points=3,
        language="cuda",
        specification=lambda a, weights, bias: (_product(a, weights.T) + bias).max(axis=1),
        cases=_score_cases,
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        budgets=[
            *TEAMWORK,
            _ON_TENSOR_CORES,
            Rule(
                lambda outcome: outcome.counters["shared_bytes"] == 0,
                "it uses shared memory",
                advice="The four lanes that hold a row can compare their scores by shuffles.",
            ),
        ],
        hints=[
            "Look at the lesson's picture. In which row and column is each of a lane's four `totals`?",
            "`totals[0]` and `totals[1]` are columns `col` and `col + 1` of `row`. The other two are the "
            "same columns of `row + 8`. Add the biases, and keep the better of each pair.",
            "Compare with `__shfl_down_sync(0xffffffff, best, 1)`, and then with a distance of 2. The first "
            "of the row's four lanes then has its best. Let every lane shuffle, and guard only the stores.",
        ],
    ),
    Exercise(
        "25.narrow_tiles",
        points=2,
        language="cuda",
        specification=_product,
        cases=_tiled_cases,
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        budgets=[
            *TEAMWORK,
            _ON_TENSOR_CORES,
            _TILES_ARE_SHARED,
            Budget(
                "bytes of shared memory",
                "shared_bytes",
                best=lambda: 4 * _TILE * _TILE,
                advice="There is no room to pad. Change the order of the chunks.",
            ),
            # For a slice, a block reads 96 matrices of 8 x 8 and writes 32. Each can take one wavefront.
            Budget(
                "shared load wavefronts",
                "shared_load_wavefronts",
                best=lambda rows, depth, cols: 96 * rows * depth * cols / _TILE**3,
                slack=1.1,
                advice="ldmatrix reads one chunk from each of 8 rows. Their places must differ modulo 8.",
            ),
            Budget(
                "shared store wavefronts",
                "shared_store_wavefronts",
                best=lambda rows, depth, cols: 32 * rows * depth * cols / _TILE**3,
                slack=1.1,
                advice="Eight lanes store two whole rows at once. Keep each chunk within its row.",
            ),
        ],
        hints=[
            "The banks hold 8 chunks side by side, and a row now has 4. Which rows start in the same bank?",
            "Rows 0 and 1 never collide. Rows 0, 2, 4 and 6 do, so those four need four different orders.",
            "Combine `chunk` by `^` with a number from 0 to 3 that changes at every second row.",
        ],
    ),
    Exercise(
        "25.fetch_ahead",
        points=3,
        language="cuda",
        specification=_product,
        cases=_tiled_cases,
        rtol=_TOLERANCE,
        atol=_TOLERANCE,
        budgets=[
            *TEAMWORK,
            _ON_TENSOR_CORES,
            _TILES_ARE_SHARED,
            Rule(
                _copies_ahead,
                "no asynchronous copy is on its way during the product",
                advice="Keep the pipeline: ask for a later slice before you multiply this one.",
            ),
            Rule(
                _multiplies_before_all_arrive,
                "it waits for every copy before it multiplies",
                advice="Wait only for the slice that you need now, and let the later ones travel.",
            ),
        ],
        hints=[
            "With one slice, how many groups are committed before the last wait? How many does it leave?",
            "A wait counts groups, so commit one at every turn, even if it is empty. That is one bug.",
            "A thread waits only for its own copies, and then reads those of others. What must come between?",
        ],
    ),
]
