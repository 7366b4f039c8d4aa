"""Many small, separately allocated matrices: a call for each, or one launch with a table of pointers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.ladder import Array
from labkit.kernels.matvec_variants import matvec_batch
from labkit.kernels.reduction import WARP
from labkit.timing import Case, Experiment

SIDE = 64


def _batch(count: int) -> tuple[list[Array], Array, Array]:
    import cupy

    rng = np.random.default_rng(0)
    matrices = [cupy.asarray(rng.random((SIDE, SIDE), np.float32)) for _ in range(count)]
    xs = cupy.asarray(rng.random((count, SIDE), np.float32))
    return matrices, xs, cupy.empty_like(xs)


def one_by_one(count: int) -> Callable[[], object]:
    matrices, xs, _ = _batch(count)
    pairs = [(a, xs[m]) for m, a in enumerate(matrices)]
    return lambda: [a @ x for a, x in pairs]


def all_at_once(count: int) -> Callable[[], object]:
    import cupy

    matrices, xs, ys = _batch(count)

    def run() -> Array:
        table = cupy.asarray(np.array([a.data.ptr for a in matrices], np.uint64))
        matvec_batch((SIDE, count), (WARP,), (table, xs, ys, np.int32(SIDE), np.int32(SIDE)))
        return ys

    return run


experiment = Experiment(
    title=f"A batch of {SIDE} x {SIDE} matrices, each times a vector",
    size_label="matrices",
    sizes=[4**k for k in range(6)],
    cases=[
        Case("a @ x for each", one_by_one, clock="wall"),
        Case("a table and one launch", all_at_once, clock="wall"),
    ],
    kernels=[matvec_batch],
    memory=lambda count: 8 * count * SIDE * (SIDE + 2),
)
