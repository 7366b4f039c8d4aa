"""Running totals of a float32 vector, as `numpy.cumsum` gives them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, in_turns, launch
from labkit.kernels.reduction import ALL_LANES, THREADS, WARP, warp_sum

BIG_TILE, BIG_TILE_THREADS, SPACING = 12288, 128, 16  # As in scan.cu.


@cuda.jit
def scan_doubling(values: Array, distance: int, out: Array) -> None:
    """One pass. After distances 1, 2, 4, ... each item holds the total of all up to it."""
    i = cuda.grid(1)
    if i < values.size:
        out[i] = values[i] + values[i - distance] if i >= distance else values[i]


@cuda.jit
def total_each_tile(values: Array, tile_size: int, totals: Array) -> None:
    """A warp adds up a tile. Scanned in their turn, these totals tell each tile where to start."""
    tile, lane = cuda.grid(1) // WARP, cuda.threadIdx.x % WARP
    mine = float32(0)
    for i in range(tile * tile_size + lane, min((tile + 1) * tile_size, values.size), WARP):
        mine += values[i]
    total = warp_sum(mine)
    if lane == 0 and tile < totals.size:
        totals[tile] = total


@cuda.jit
def scan_shared(values: Array, up_to_tile: Array, out: Array) -> None:
    running = cuda.shared.array(THREADS, float32)
    i, t, tile = cuda.grid(1), cuda.threadIdx.x, cuda.blockIdx.x
    mine = values[i] if i < values.size else float32(0)
    distance = 1
    while distance < THREADS:
        running[t] = mine
        cuda.syncthreads()
        if t >= distance:
            mine += running[t - distance]
        cuda.syncthreads()
        distance *= 2
    if i < values.size:
        out[i] = mine + up_to_tile[tile - 1] if tile > 0 else mine


@cuda.jit
def scan_shuffles(values: Array, up_to_tile: Array, out: Array) -> None:
    warp_totals = cuda.shared.array(WARP, float32)
    i, tile = cuda.grid(1), cuda.blockIdx.x
    warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
    mine = values[i] if i < values.size else float32(0)
    for distance in (1, 2, 4, 8, 16):
        earlier = cuda.shfl_up_sync(ALL_LANES, mine, distance)
        if lane >= distance:
            mine += earlier
    if lane == WARP - 1:
        warp_totals[warp] = mine
    cuda.syncthreads()
    for earlier_warp in range(THREADS // WARP):
        if earlier_warp < warp:
            mine += warp_totals[earlier_warp]
    if i < values.size:
        out[i] = mine + up_to_tile[tile - 1] if tile > 0 else mine


twin(scan_doubling, "scan.cu")
twin(scan_shared, "scan.cu")
twin(scan_shuffles, "scan.cu")
_total_each_tile_in_c = twin(total_each_tile, "scan.cu")
scan_big_tiles = CudaKernel("scan.cu", "scan_big_tiles")
scan_look_back = CudaKernel("scan.cu", "scan_look_back")


def _pass_after_pass(kernel: Any, values: Array, out: Array) -> None:
    n = values.size
    for done, source, target in in_turns(values, out, max(1, (n - 1).bit_length())):
        launch(kernel, blocks_for(n, THREADS), THREADS, (source, 2**done, target), (n,))


def _in_tiles(kernel: Any, values: Array, out: Array, tile: int = THREADS, threads: int = THREADS) -> None:
    import cupy

    n, tiles = values.size, blocks_for(values.size, tile)
    totals, up_to_tile = cupy.empty(tiles, np.float32), cupy.empty(tiles, np.float32)
    if tiles > 1:
        adder = _total_each_tile_in_c if isinstance(kernel, CudaKernel) else total_each_tile
        launch(adder, blocks_for(tiles * WARP, THREADS), THREADS, (values, tile, totals), (n,))
        _in_tiles(kernel, totals, up_to_tile, tile, threads)
    launch(kernel, tiles, threads, (values, up_to_tile, out), (n,))


def _in_big_tiles(kernel: Any, values: Array, out: Array) -> None:
    _in_tiles(kernel, values, out, BIG_TILE, BIG_TILE_THREADS)


def _in_one_pass(kernel: Any, values: Array, out: Array) -> None:
    import cupy

    tiles = blocks_for(values.size, BIG_TILE)
    scratch = cupy.zeros((1 + tiles) * SPACING, np.uint64)
    next_ticket, notices = scratch[:1], scratch[SPACING:]
    launch(kernel, tiles, BIG_TILE_THREADS, (values, next_ticket, notices, out), values.shape)


ladder = Ladder(
    Job({"values": 1}, lambda values: values.shape),
    (
        "doubling",
        "Passes over the whole vector add items 1, 2, 4, ... apart.",
        scan_doubling,
        _pass_after_pass,
    ),
    ("shared tiles", "Each block does the passes of its tile in shared memory.", scan_shared, _in_tiles),
    ("shuffles", "Warps do their passes through registers.", scan_shuffles, _in_tiles),
    ("big tiles", "Each thread takes many items, 16 bytes at a time.", scan_big_tiles, _in_big_tiles),
    ("look-back", "Blocks pass on their totals, so the input is read once.", scan_look_back, _in_one_pass),
)
