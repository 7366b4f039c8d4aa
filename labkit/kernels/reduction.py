"""The sum of a float32 vector.

The total is a float64 array of one item: a float32 stops growing once it is 2**24 times what is added to it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, launch, resident_blocks

THREADS = 256
WARP = 32
ALL_LANES = 0xFFFFFFFF


@cuda.jit(device=True)
def tree_sum(value: float) -> float:
    """The sum of `value` over a block of THREADS threads."""
    partial = cuda.shared.array(THREADS, float32)
    t = cuda.threadIdx.x
    partial[t] = value
    cuda.syncthreads()
    half = THREADS // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    return partial[0]


@cuda.jit(device=True)
def warp_sum(value: float) -> float:
    """The sum of `value` over a warp, in lane 0."""
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_down_sync(ALL_LANES, value, distance)
    return value


@cuda.jit(device=True)
def block_sum(value: float) -> float:
    """The sum of `value` over a block of whole warps, in thread 0."""
    warp_totals = cuda.shared.array(WARP, float32)
    warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
    value = warp_sum(value)
    if lane == 0:
        warp_totals[warp] = value
    cuda.syncthreads()
    if warp == 0:
        value = warp_sum(warp_totals[lane] if lane < cuda.blockDim.x // WARP else float32(0))
    return value


@cuda.jit
def sum_by_atomics(values: Array, total: Array) -> None:
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(total, 0, values[i])


@cuda.jit
def sum_by_tree(values: Array, total: Array) -> None:
    i = cuda.grid(1)
    subtotal = tree_sum(values[i] if i < values.size else float32(0))
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, subtotal)


@cuda.jit
def sum_grid_stride(values: Array, total: Array) -> None:
    mine = float32(0)
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        mine += values[i]
    subtotal = tree_sum(mine)
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, subtotal)


@cuda.jit
def sum_by_shuffles(values: Array, total: Array) -> None:
    mine = float32(0)
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        mine += values[i]
    subtotal = block_sum(mine)
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, subtotal)


twin(sum_by_atomics, "reduction.cu")
twin(sum_by_tree, "reduction.cu")
twin(sum_grid_stride, "reduction.cu")
twin(sum_by_shuffles, "reduction.cu")
sum_wide_loads = CudaKernel("reduction.cu", "sum_wide_loads")


def _thread_an_item(kernel: Any, values: Array, total: Array) -> None:
    total.fill(0)
    launch(kernel, blocks_for(values.size, THREADS), THREADS, (values, total), values.shape)


def _fill_the_gpu(kernel: Any, values: Array, total: Array) -> None:
    total.fill(0)
    blocks = min(blocks_for(values.size, 16 * THREADS), resident_blocks(THREADS))
    launch(kernel, blocks, THREADS, (values, total), values.shape)


ladder = Ladder(
    Job({"values": 1}, lambda values: (1,), output_type=np.float64),
    ("atomics", "Every thread adds its item to the total.", sum_by_atomics, _thread_an_item),
    ("tree", "A block adds up in shared memory, and makes one atomic.", sum_by_tree, _thread_an_item),
    ("grid stride", "Each thread first adds many items in a register.", sum_grid_stride, _fill_the_gpu),
    ("shuffles", "Warps add up through registers, with one barrier.", sum_by_shuffles, _fill_the_gpu),
    ("wide loads", "Each thread keeps several 16-byte loads in flight.", sum_wide_loads, _fill_the_gpu),
)
