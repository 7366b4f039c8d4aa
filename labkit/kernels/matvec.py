"""A float32 matrix times a vector: y = a @ x."""

from __future__ import annotations

from typing import Any

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, launch, resident_blocks
from labkit.kernels.reduction import THREADS, block_sum, tree_sum

ROWS_A_BLOCK = 2  # As in matvec.cu.


@cuda.jit
def matvec_thread_a_row(a: Array, x: Array, y: Array) -> None:
    row = cuda.grid(1)
    if row < a.shape[0]:
        total = float32(0)
        for col in range(a.shape[1]):
            total += a[row, col] * x[col]
        y[row] = total


@cuda.jit
def matvec_block_a_row(a: Array, x: Array, y: Array) -> None:
    row = cuda.blockIdx.x
    mine = float32(0)
    for col in range(cuda.threadIdx.x, a.shape[1], THREADS):
        mine += a[row, col] * x[col]
    total = tree_sum(mine)
    if cuda.threadIdx.x == 0:
        y[row] = total


@cuda.jit
def matvec_shuffles(a: Array, x: Array, y: Array) -> None:
    row = cuda.blockIdx.x
    mine = float32(0)
    for col in range(cuda.threadIdx.x, a.shape[1], THREADS):
        mine += a[row, col] * x[col]
    total = block_sum(mine)
    if cuda.threadIdx.x == 0:
        y[row] = total


twin(matvec_thread_a_row, "matvec.cu")
twin(matvec_block_a_row, "matvec.cu")
twin(matvec_shuffles, "matvec.cu")
matvec_wide_loads = CudaKernel("matvec.cu", "matvec_wide_loads")
matvec_several_rows = CudaKernel("matvec.cu", "matvec_several_rows")


def _thread_a_row(kernel: Any, a: Array, x: Array, y: Array) -> None:
    launch(kernel, blocks_for(y.size, THREADS), THREADS, (a, x, y), a.shape)


def _block_a_row(kernel: Any, a: Array, x: Array, y: Array) -> None:
    launch(kernel, y.size, THREADS, (a, x, y), a.shape)


def _block_to_suit_the_shape(kernel: Any, a: Array, x: Array, y: Array) -> None:
    """Double the block while the row gives each thread 16 items; past 256, only to fill the GPU."""
    blocks, threads = blocks_for(y.size, ROWS_A_BLOCK), 64
    while threads < 512 and 32 * threads <= x.size and (threads < 256 or blocks < resident_blocks(threads)):
        threads *= 2
    launch(kernel, blocks, threads, (a, x, y), a.shape)


def _output_shape(a: Array, x: Array) -> tuple[int]:
    if a.shape[1] != x.size:
        raise ValueError(f"a has {a.shape[1]} columns and x has {x.size} items: they must be as many.")
    return (a.shape[0],)


ladder = Ladder(
    Job({"a": 2, "x": 1}, _output_shape),
    ("a thread a row", "Each thread walks along its own row.", matvec_thread_a_row, _thread_a_row),
    (
        "a block a row",
        "Neighbours read neighbours, and add up in shared memory.",
        matvec_block_a_row,
        _block_a_row,
    ),
    ("shuffles", "Warps add up through registers, with one barrier.", matvec_shuffles, _block_a_row),
    ("wide loads", "Each load brings 16 bytes.", matvec_wide_loads, _block_a_row),
    ("several rows", "Each load of x serves several rows.", matvec_several_rows, _block_to_suit_the_shape),
)
