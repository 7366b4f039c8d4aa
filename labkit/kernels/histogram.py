"""How often each of the 256 byte values occurs in a uint8 vector. The counts are int64, as NumPy's are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda, uint32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, launch, resident_blocks

BINS = 256
THREADS = 512


@cuda.jit
def histogram_global(data: Array, counts: Array) -> None:
    for i in range(cuda.grid(1), data.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, data[i], 1)


@cuda.jit
def histogram_shared(data: Array, counts: Array) -> None:
    block_counts = cuda.shared.array(BINS, uint32)
    for value in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        block_counts[value] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), data.size, cuda.gridsize(1)):
        cuda.atomic.add(block_counts, data[i], 1)
    cuda.syncthreads()
    for value in range(cuda.threadIdx.x, BINS, cuda.blockDim.x):
        cuda.atomic.add(counts, value, block_counts[value])


twin(histogram_global, "histogram.cu")
twin(histogram_shared, "histogram.cu")
histogram_wide_loads = CudaKernel("histogram.cu", "histogram_wide_loads")
histogram_bank_a_lane = CudaKernel("histogram.cu", "histogram_bank_a_lane")


def _fill_the_gpu(kernel: Any, data: Array, counts: Array) -> None:
    counts.fill(0)
    blocks = min(blocks_for(data.size, 64 * THREADS), resident_blocks(THREADS))
    launch(kernel, blocks, THREADS, (data, counts), data.shape)


ladder = Ladder(
    Job({"data": 1}, lambda data: (BINS,), np.uint8, np.int64),
    ("global atomics", "Every byte is an atomic in global memory.", histogram_global, _fill_the_gpu),
    ("shared atomics", "Each block counts in shared memory first.", histogram_shared, _fill_the_gpu),
    ("wide loads", "Each load brings 16 bytes.", histogram_wide_loads, _fill_the_gpu),
    ("a bank a lane", "Each lane counts in a bank of its own.", histogram_bank_a_lane, _fill_the_gpu),
)
