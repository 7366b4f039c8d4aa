"""The transpose of a float32 matrix. Each block takes one square tile of it."""

from __future__ import annotations

from typing import Any

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, launch

TILE = 32
PADDED = TILE + 1
BLOCK_ROWS = 8
BIG_TILE, BIG_TILE_THREADS = 64, 256  # As in transpose.cu.


@cuda.jit(device=True)
def tile_corner(a: Array) -> tuple[int, int]:
    """Where this block's tile starts. The grid is 1-D, because its y axis ends at 65,535."""
    tiles_across = (a.shape[1] + TILE - 1) // TILE
    return cuda.blockIdx.x // tiles_across * TILE, cuda.blockIdx.x % tiles_across * TILE


@cuda.jit
def transpose_naive(a: Array, out: Array) -> None:
    top, left = tile_corner(a)
    row, col = top + cuda.threadIdx.y, left + cuda.threadIdx.x
    if row < a.shape[0] and col < a.shape[1]:
        out[col, row] = a[row, col]


@cuda.jit
def transpose_shared(a: Array, out: Array) -> None:
    tile = cuda.shared.array((TILE, TILE), float32)
    top, left = tile_corner(a)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    if top + y < a.shape[0] and left + x < a.shape[1]:
        tile[y, x] = a[top + y, left + x]
    cuda.syncthreads()
    if left + y < a.shape[1] and top + x < a.shape[0]:
        out[left + y, top + x] = tile[x, y]


@cuda.jit
def transpose_padded(a: Array, out: Array) -> None:
    tile = cuda.shared.array((TILE, PADDED), float32)
    top, left = tile_corner(a)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    if top + y < a.shape[0] and left + x < a.shape[1]:
        tile[y, x] = a[top + y, left + x]
    cuda.syncthreads()
    if left + y < a.shape[1] and top + x < a.shape[0]:
        out[left + y, top + x] = tile[x, y]


@cuda.jit
def transpose_four_each(a: Array, out: Array) -> None:
    tile = cuda.shared.array((TILE, PADDED), float32)
    top, left = tile_corner(a)
    x = cuda.threadIdx.x
    for turn in range(TILE // BLOCK_ROWS):
        y = cuda.threadIdx.y + turn * BLOCK_ROWS
        if top + y < a.shape[0] and left + x < a.shape[1]:
            tile[y, x] = a[top + y, left + x]
    cuda.syncthreads()
    for turn in range(TILE // BLOCK_ROWS):
        y = cuda.threadIdx.y + turn * BLOCK_ROWS
        if left + y < a.shape[1] and top + x < a.shape[0]:
            out[left + y, top + x] = tile[x, y]


twin(transpose_naive, "transpose.cu")
twin(transpose_shared, "transpose.cu")
twin(transpose_padded, "transpose.cu")
twin(transpose_four_each, "transpose.cu")
transpose_wide_loads = CudaKernel("transpose.cu", "transpose_wide_loads")


def _tiles(a: Array, side: int) -> int:
    return blocks_for(a.shape[0], side) * blocks_for(a.shape[1], side)


def _thread_an_item(kernel: Any, a: Array, out: Array) -> None:
    launch(kernel, _tiles(a, TILE), (TILE, TILE), (a, out), a.shape)


def _four_each(kernel: Any, a: Array, out: Array) -> None:
    launch(kernel, _tiles(a, TILE), (TILE, BLOCK_ROWS), (a, out), a.shape)


def _big_tiles(kernel: Any, a: Array, out: Array) -> None:
    across = BIG_TILE // 4
    launch(kernel, _tiles(a, BIG_TILE), (across, BIG_TILE_THREADS // across), (a, out), a.shape)


ladder = Ladder(
    Job({"a": 2}, lambda a: a.shape[::-1]),
    ("naive", "A warp reads along a row and writes down a column.", transpose_naive, _thread_an_item),
    (
        "shared tile",
        "The turn is made in shared memory, so writes coalesce.",
        transpose_shared,
        _thread_an_item,
    ),
    ("padded tile", "One more column spreads a column over all 32 banks.", transpose_padded, _thread_an_item),
    ("four items each", "Each thread moves four items.", transpose_four_each, _four_each),
    ("wide loads", "Each of the four items becomes 16 bytes.", transpose_wide_loads, _big_tiles),
)
