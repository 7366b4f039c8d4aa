"""A slow kernel, with each of two suspects taken away in turn."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from labkit.kernels.cuda_c import CudaKernel
from labkit.kernels.ladder import blocks_for
from labkit.kernels.suspects import CHUNK, copy_in_chunks, sigmoid_in_chunks, sigmoid_strided
from labkit.timing import Case, Experiment

THREADS = 256


def applying(kernel: CudaKernel, n: int) -> Callable[[], object]:
    import cupy

    a = cupy.asarray(np.random.default_rng(0).standard_normal(n, np.float32))
    out = cupy.empty(n, np.float32)
    return lambda: kernel((blocks_for(n, CHUNK * THREADS),), (THREADS,), (a, out, np.int32(n)))


experiment = Experiment(
    title="The sigmoid of a vector",
    size_label="items",
    sizes=[2**22, 2**24],
    cases=[
        Case("as written", partial(applying, sigmoid_in_chunks)),
        Case("without expf and the division", partial(applying, copy_in_chunks)),
        Case("with a grid-stride loop instead", partial(applying, sigmoid_strided)),
    ],
    kernels=[sigmoid_in_chunks, copy_in_chunks, sigmoid_strided],
    memory=lambda n: 12 * n,
    bytes_moved=lambda n: 8 * n,
)
