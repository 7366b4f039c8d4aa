"""A moving average over a wider and wider window, with and without a tile in shared memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.cuda_c import CudaKernel
from labkit.kernels.shared_memory import smooth_global_c, smooth_shared_c
from labkit.timing import Case, Experiment

ITEMS = 2**22
THREADS = 256


def _smoothing(kernel: CudaKernel, radius: int, shared_bytes: int) -> Callable[[], object]:
    import cupy

    args = (cupy.ones(ITEMS, np.float32), cupy.empty(ITEMS, np.float32), np.int32(radius), np.int32(ITEMS))
    return lambda: kernel((ITEMS // THREADS,), (THREADS,), args, shared_mem=shared_bytes)


experiment = Experiment(
    title=f"A moving average of {ITEMS:,} items",
    size_label="radius",
    sizes=[1, 2, 4, 8, 16, 32, 64, 128],
    cases=[
        Case("global memory", lambda radius: _smoothing(smooth_global_c, radius, 0)),
        Case("shared tile", lambda radius: _smoothing(smooth_shared_c, radius, 4 * (THREADS + 2 * radius))),
    ],
    kernels=[smooth_global_c, smooth_shared_c],
    memory=lambda radius: 8 * ITEMS,
    bytes_moved=lambda radius: 8 * ITEMS,
)
