"""A copy, with more and more warps on each multiprocessor to fill the waits for memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import cuda

from labkit.kernels.cuda_c import CudaKernel
from labkit.kernels.warps import copy_by_fours, copy_by_ones
from labkit.timing import Case, Experiment

ITEMS_A_MULTIPROCESSOR = 2**18


def _multiprocessors() -> int:
    return cuda.get_current_device().MULTIPROCESSOR_COUNT


def _items() -> int:
    """In proportion to the GPU, so that a lone warp takes about as long on any."""
    return ITEMS_A_MULTIPROCESSOR * _multiprocessors()


def copying(kernel: CudaKernel, warps: int) -> Callable[[], object]:
    import cupy

    n = _items()
    a, out = cupy.asarray(np.random.default_rng(0).random(n, np.float32)), cupy.empty(n, np.float32)
    block_warps = min(warps, 8)
    blocks = _multiprocessors() * warps // block_warps
    return lambda: kernel((blocks,), (32 * block_warps,), (a, out, np.int32(n)))


experiment = Experiment(
    title="Copying a vector",
    size_label="warps launched for each multiprocessor",
    sizes=[1, 2, 4, 8, 16, 32, 64],
    cases=[
        Case("one load at a time", partial(copying, copy_by_ones)),
        Case("four loads at a time", partial(copying, copy_by_fours)),
    ],
    kernels=[copy_by_ones, copy_by_fours],
    memory=lambda warps: 12 * _items(),
    bytes_moved=lambda warps: 8 * _items(),
)
