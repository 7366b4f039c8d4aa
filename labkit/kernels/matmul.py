"""The product of two float32 matrices, without tensor cores: out = a @ b."""

from __future__ import annotations

from typing import Any, NamedTuple

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, launch, product_shape

TILE = 16
PATCH = 4  # With register tiles, a thread works out PATCH x PATCH results.
SPAN = TILE * PATCH
MOST_BLOCKS_DOWN = 65535


class Tile(NamedTuple):
    """As in matmul_tuned.cu. Its speed is that of a full GPU, as measured on an H200."""

    side: int
    threads: int
    speed: float


LARGE, MEDIUM, SMALL = Tile(128, 128, 1.0), Tile(64, 64, 0.85), Tile(32, 64, 0.58)
# A multiprocessor holds two large blocks, and needs two of the others to give each scheduler a warp.
AT_ONCE = 2
LAUNCH = 1e6  # One costs about as much time as this many multiply-adds on a multiprocessor.


@cuda.jit(device=True)
def item_or_zero(matrix: Array, row: int, col: int) -> float:
    """Zeros beyond the edge add nothing, so tiles need not divide the matrix."""
    return matrix[row, col] if row < matrix.shape[0] and col < matrix.shape[1] else float32(0)


@cuda.jit
def matmul_naive(a: Array, b: Array, out: Array) -> None:
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        out[row, col] = total


@cuda.jit
def matmul_shared_tiles(a: Array, b: Array, out: Array) -> None:
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    col, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        tile_a[y, x] = item_or_zero(a, row, start + x)
        tile_b[y, x] = item_or_zero(b, start + y, col)
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        cuda.syncthreads()
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = total


@cuda.jit
def matmul_register_tiles(a: Array, b: Array, out: Array) -> None:
    tile_a = cuda.shared.array((SPAN, TILE), float32)
    tile_b = cuda.shared.array((TILE, SPAN), float32)
    top, left = cuda.blockIdx.y * SPAN, cuda.blockIdx.x * SPAN
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    totals = cuda.local.array((PATCH, PATCH), float32)
    for i in range(PATCH):
        for j in range(PATCH):
            totals[i, j] = 0
    for start in range(0, a.shape[1], TILE):
        for i in range(PATCH):
            tile_a[y + i * TILE, x] = item_or_zero(a, top + y + i * TILE, start + x)
            tile_b[y, x + i * TILE] = item_or_zero(b, start + y, left + x + i * TILE)
        cuda.syncthreads()
        for k in range(TILE):
            for i in range(PATCH):
                for j in range(PATCH):
                    totals[i, j] += tile_a[y + i * TILE, k] * tile_b[k, x + j * TILE]
        cuda.syncthreads()
    for i in range(PATCH):
        for j in range(PATCH):
            row, col = top + y + i * TILE, left + x + j * TILE
            if row < out.shape[0] and col < out.shape[1]:
                out[row, col] = totals[i, j]


twin(matmul_naive, "matmul.cu")
twin(matmul_shared_tiles, "matmul.cu")
twin(matmul_register_tiles, "matmul.cu")
matmul_wide_loads = CudaKernel("matmul_tuned.cu", "matmul_wide_loads")
matmul_double_buffered = CudaKernel("matmul_tuned.cu", "matmul_double_buffered")
matmul_pipelined = CudaKernel("matmul_tuned.cu", "matmul_pipelined")
matmul_medium_tiles = CudaKernel("matmul_tuned.cu", "matmul_medium_tiles")
matmul_small_tiles = CudaKernel("matmul_tuned.cu", "matmul_small_tiles")


def _cover(kernel: Any, a: Array, b: Array, out: Array, rows: int, cols: int, block: Any) -> None:
    """A block for each `rows` x `cols` results. A grid is only so tall, so a huge `a` goes in bands."""
    band = MOST_BLOCKS_DOWN * rows
    for top in range(0, a.shape[0], band):
        a_band, out_band = a[top : top + band], out[top : top + band]
        grid = blocks_for(b.shape[1], cols), blocks_for(a_band.shape[0], rows)
        launch(kernel, grid, block, (a_band, b, out_band), (*a_band.shape, b.shape[1]))


def _thread_a_result(kernel: Any, a: Array, b: Array, out: Array) -> None:
    _cover(kernel, a, b, out, TILE, TILE, (TILE, TILE))


def _thread_a_patch(kernel: Any, a: Array, b: Array, out: Array) -> None:
    _cover(kernel, a, b, out, SPAN, SPAN, (TILE, TILE))


def _big_tiles(kernel: Any, a: Array, b: Array, out: Array) -> None:
    _cover(kernel, a, b, out, LARGE.side, LARGE.side, LARGE.threads)


def _bands(
    rows: int, depth: int, cols: int, wave: int, tiles: tuple[Tile, ...] = (LARGE, MEDIUM, SMALL)
) -> list[tuple[int, Tile]]:
    """The quickest way to cut the result into bands of rows, each a launch with one size of tile.

    Blocks run `wave` at a time, and a last wave that is nearly empty takes as long as a full one.
    So a tile may take just the rows that make whole waves, and leave the rest to smaller tiles.
    """

    def duration(height: int, tile: Tile) -> float:
        waves = blocks_for(blocks_for(height, tile.side) * blocks_for(cols, tile.side), wave)
        return LAUNCH + waves * AT_ONCE * tile.side**2 * depth / tile.speed

    tile, smaller = tiles[0], tiles[1:]
    plans = [[(rows, tile)]]
    if smaller:
        plans.append(_bands(rows, depth, cols, wave, smaller))
        across = blocks_for(cols, tile.side)
        whole_waves = rows // tile.side * across // wave
        height = whole_waves * wave // across * tile.side
        if 0 < height < rows:
            plans.append([(height, tile), *_bands(rows - height, depth, cols, wave, smaller)])
    return min(plans, key=lambda plan: sum(duration(*band) for band in plan))


def _tiles_to_fit(kernel: Any, a: Array, b: Array, out: Array) -> None:
    kernels = {LARGE: kernel, MEDIUM: matmul_medium_tiles, SMALL: matmul_small_tiles}
    top, wave = 0, AT_ONCE * cuda.get_current_device().MULTIPROCESSOR_COUNT
    for height, tile in _bands(*a.shape, b.shape[1], wave):  # type: ignore[call-arg]
        band = slice(top, top + height)
        _cover(kernels[tile], a[band], b, out[band], tile.side, tile.side, tile.threads)
        top += height


ladder = Ladder(
    Job({"a": 2, "b": 2}, product_shape),
    ("naive", "Each thread reads a row and a column from global memory.", matmul_naive, _thread_a_result),
    ("shared tiles", "A block loads each item once, for 16 threads.", matmul_shared_tiles, _thread_a_result),
    ("register tiles", "Each thread works out 4 x 4 results.", matmul_register_tiles, _thread_a_patch),
    ("wide loads", "Loads of 16 bytes feed 16 x 8 results a thread.", matmul_wide_loads, _big_tiles),
    (
        "double buffering",
        "The next tiles load while these are multiplied.",
        matmul_double_buffered,
        _big_tiles,
    ),
    ("pipeline", "Every load starts well before it is needed.", matmul_pipelined, _big_tiles),
    (
        "tiles to fit",
        "Where large tiles would leave the GPU part idle, small ones fill it.",
        matmul_pipelined,
        _tiles_to_fit,
    ),
)
