"""A coalesced copy in which each thread moves 1, 4 or 16 bytes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from labkit.kernels.coalescing import copy_bytes, copy_floats, copy_quads
from labkit.kernels.cuda_c import CudaKernel
from labkit.kernels.ladder import blocks_for
from labkit.timing import Case, Experiment

THREADS = 256


def copying(kernel: CudaKernel, width: int, size: int) -> Callable[[], object]:
    import cupy

    item = np.dtype(np.uint8 if width == 1 else np.float32)
    a, out = cupy.ones(size // item.itemsize, item), cupy.empty(size // item.itemsize, item)
    n = size // width
    return lambda: kernel((blocks_for(n, THREADS),), (THREADS,), (a, out, np.int32(n)))


experiment = Experiment(
    title="A coalesced copy",
    size_label="bytes",
    sizes=[2**24, 2**26, 2**28],
    cases=[
        Case("1 byte a thread", partial(copying, copy_bytes, 1)),
        Case("4 bytes a thread (float)", partial(copying, copy_floats, 4)),
        Case("16 bytes a thread (float4)", partial(copying, copy_quads, 16)),
    ],
    kernels=[copy_bytes, copy_floats, copy_quads],
    memory=lambda size: 2 * size,
    bytes_moved=lambda size: 2 * size,
)
