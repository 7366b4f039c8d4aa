"""The same number of items, read or written further and further apart."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.coalescing import put_every_c, take_every_c
from labkit.timing import Case, Experiment

ITEMS = 2**23
THREADS = 256


def reads(stride: int) -> Callable[[], object]:
    import cupy

    a, out = cupy.ones(ITEMS * stride, np.float32), cupy.empty(ITEMS, np.float32)
    return lambda: take_every_c((ITEMS // THREADS,), (THREADS,), (a, out, np.int32(stride), np.int32(ITEMS)))


def writes(stride: int) -> Callable[[], object]:
    import cupy

    a, out = cupy.ones(ITEMS, np.float32), cupy.empty(ITEMS * stride, np.float32)
    return lambda: put_every_c((ITEMS // THREADS,), (THREADS,), (a, out, np.int32(stride), np.int32(ITEMS)))


experiment = Experiment(
    title=f"Copying {ITEMS:,} floats",
    size_label="stride, in floats",
    sizes=[1, 2, 4, 8, 16, 32],
    cases=[Case("strided reads", reads), Case("strided writes", writes)],
    kernels=[take_every_c, put_every_c],
    memory=lambda stride: 4 * ITEMS * (stride + 1),
    bytes_moved=lambda stride: 8 * ITEMS,
)
