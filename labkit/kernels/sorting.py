"""A uint32 vector in rising order, as `numpy.sort` gives it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import cuda, int32, uint32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, Job, Ladder, blocks_for, in_turns, launch, resident_blocks

# As in sorting.cu.
THREADS, WARP, SHARE = 256, 32, 8
ALL_LANES = LARGEST_KEY = 0xFFFFFFFF
DIGIT_BITS, TILE_THREADS, KEYS_EACH = 8, 256, 36
DIGITS, PASSES, TILE = 2**DIGIT_BITS, 32 // DIGIT_BITS, TILE_THREADS * KEYS_EACH
#: A notice has 30 bits for its count.
MOST_KEYS = 2**30 - 1


@cuda.jit
def bitonic_step(keys: Array, mask: int) -> None:
    """One step of a sorting network: of each pair, the smaller key goes first."""
    i = cuda.grid(1)
    partner = i ^ mask
    if i < partner < keys.size:
        first, second = keys[i], keys[partner]
        if first > second:
            keys[i], keys[partner] = second, first


@cuda.jit
def bitonic_tiles(keys: Array, out: Array) -> None:
    """Each block takes its keys through a whole network, in shared memory."""
    tile = cuda.shared.array(THREADS, uint32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    tile[t] = keys[i] if i < keys.size else uint32(LARGEST_KEY)
    run = 2
    while run <= THREADS:
        gap = run // 2
        while gap > 0:
            partner = t ^ (run - 1 if gap == run // 2 else gap)
            cuda.syncthreads()
            if t < partner:
                first, second = tile[t], tile[partner]
                tile[t], tile[partner] = min(first, second), max(first, second)
            gap //= 2
        run *= 2
    cuda.syncthreads()
    if i < keys.size:
        out[i] = tile[t]


@cuda.jit(device=True)
def taken_from_a(a: Array, b: Array, k: int) -> int:
    """How many of the first k merged keys come from a. It wins ties."""
    low, high = max(0, k - b.size), min(k, a.size)
    while low < high:
        middle = (low + high) // 2
        if a[middle] <= b[k - 1 - middle]:
            low = middle + 1
        else:
            high = middle
    return low


@cuda.jit
def merge_runs(keys: Array, run: int, out: Array) -> None:
    """Merges sorted runs in pairs. Their length is a power of two, and at least SHARE."""
    first = SHARE * cuda.grid(1)
    if first >= keys.size:
        return
    start = first - first % (2 * run)
    a, b = keys[start : start + run], keys[start + run : start + 2 * run]
    i = taken_from_a(a, b, first - start)
    j = first - start - i
    for place in range(first, min(first + SHARE, keys.size)):
        if j == b.size or (i < a.size and a[i] <= b[j]):
            out[place], i = a[i], i + 1
        else:
            out[place], j = b[j], j + 1


@cuda.jit
def count_bits(keys: Array, bit: int, counts: Array) -> None:
    """`counts` has every tile's zeros, and then every tile's ones."""
    i, tile = cuda.grid(1), cuda.blockIdx.x
    ones = cuda.syncthreads_count(int32(i < keys.size and keys[i] >> bit & 1 == 1))
    if cuda.threadIdx.x == 0:
        counts[tile] = min(keys.size - i, THREADS) - ones
        counts[cuda.gridDim.x + tile] = ones


@cuda.jit
def split_tiles(keys: Array, bit: int, starts: Array, out: Array) -> None:
    """Sends a tile's zeros to one start and its ones to another, each in order."""
    warp_ones, start = cuda.shared.array(WARP, int32), cuda.shared.array(2, int32)
    i, t, tile = cuda.grid(1), cuda.threadIdx.x, cuda.blockIdx.x
    if t < 2:
        start[t] = starts[t * cuda.gridDim.x + tile]
    key = keys[i] if i < keys.size else uint32(0)
    is_one = key >> bit & 1 == 1
    votes = uint32(cuda.ballot_sync(ALL_LANES, is_one))
    if t % WARP == 0:
        warp_ones[t // WARP] = cuda.popc(votes)
    cuda.syncthreads()
    ones_before = int32(cuda.popc(votes & ((1 << t % WARP) - 1)))
    for earlier_warp in range(t // WARP):
        ones_before += warp_ones[earlier_warp]
    if i < keys.size:
        out[start[1] + ones_before if is_one else start[0] + t - ones_before] = key


twin(bitonic_step, "sorting.cu")
twin(merge_runs, "sorting.cu")
twin(split_tiles, "sorting.cu")
_bitonic_tiles_in_c = twin(bitonic_tiles, "sorting.cu")
_count_bits_in_c = twin(count_bits, "sorting.cu")
scan_counts = CudaKernel("sorting.cu", "scan_counts")
add_earlier_blocks = CudaKernel("sorting.cu", "add_earlier_blocks")
count_digits = CudaKernel("sorting.cu", "count_digits")
scatter_digits = CudaKernel("sorting.cu", "scatter_digits")
scatter_sorted_tiles = CudaKernel("sorting.cu", "scatter_sorted_tiles")
count_every_pass = CudaKernel("sorting.cu", "count_every_pass")
post_starts = CudaKernel("sorting.cu", "post_starts")
sweep = CudaKernel("sorting.cu", "sweep")


def bitonic_masks(n: int) -> Iterator[int]:
    """The steps of a network for n keys: in each, key i meets key i ^ mask.

    Two sorted runs become one by a step that mirrors them, and then by steps at ever smaller gaps.
    """
    for level in range((n - 1).bit_length()):
        yield 2 ** (level + 1) - 1
        yield from (2**power for power in reversed(range(level)))


def _step_after_step(kernel: Any, keys: Array, out: Array) -> None:
    out[...] = keys
    for mask in bitonic_masks(keys.size):
        launch(kernel, blocks_for(keys.size, THREADS), THREADS, (out, mask), keys.shape)


def _merge_after_merge(kernel: Any, keys: Array, out: Array) -> None:
    n, tiles = keys.size, blocks_for(keys.size, THREADS)
    sort_tiles = _bitonic_tiles_in_c if isinstance(kernel, CudaKernel) else bitonic_tiles
    for done, source, target in in_turns(keys, out, 1 + (tiles - 1).bit_length()):
        if done == 0:
            launch(sort_tiles, tiles, THREADS, (source, target), (n,))
        else:
            run = THREADS * 2 ** (done - 1)
            launch(kernel, blocks_for(n, SHARE * THREADS), THREADS, (source, run, target), (n,))


def _scan_in_place(counts: Array) -> None:
    import cupy

    totals = cupy.empty(blocks_for(counts.size, SHARE * THREADS), np.uint32)
    launch(scan_counts, totals.size, THREADS, (counts, totals), counts.shape)
    if totals.size > 1:
        _scan_in_place(totals)
        launch(add_earlier_blocks, blocks_for(counts.size, THREADS), THREADS, (counts, totals), counts.shape)


def _count_scan_scatter(
    count: Any, scatter: Any, keys: Array, out: Array, bits: int, tile: int, threads: int
) -> None:
    import cupy

    tiles = blocks_for(keys.size, tile)
    table = cupy.empty(2**bits * tiles, np.uint32)
    for done, source, target in in_turns(keys, out, 32 // bits):
        launch(count, tiles, threads, (source, done * bits, table), keys.shape)
        _scan_in_place(table)
        launch(scatter, tiles, threads, (source, done * bits, table, target), keys.shape)


def _bit_by_bit(kernel: Any, keys: Array, out: Array) -> None:
    count = _count_bits_in_c if isinstance(kernel, CudaKernel) else count_bits
    _count_scan_scatter(count, kernel, keys, out, 1, THREADS, THREADS)


def _byte_by_byte(kernel: Any, keys: Array, out: Array) -> None:
    _count_scan_scatter(count_digits, kernel, keys, out, DIGIT_BITS, TILE, TILE_THREADS)


def _sweep_after_sweep(kernel: Any, keys: Array, out: Array) -> None:
    import cupy

    tiles = blocks_for(keys.size, TILE)
    a_pass = (1 + tiles) * DIGITS
    scratch = cupy.zeros(PASSES * a_pass + PASSES, np.uint32)
    notices, tickets = scratch[:-PASSES].reshape(PASSES, a_pass), scratch[-PASSES:]
    blocks = min(tiles, resident_blocks(TILE_THREADS))
    launch(count_every_pass, blocks, TILE_THREADS, (keys, notices, a_pass), keys.shape)
    launch(post_starts, PASSES, DIGITS, (notices, a_pass), ())
    for done, source, target in in_turns(keys, out, PASSES):
        args = (source, done * DIGIT_BITS, tickets[done:], notices[done], target)
        launch(kernel, tiles, TILE_THREADS, args, keys.shape)


def _same_shape(keys: Array) -> tuple[int, ...]:
    if keys.size > MOST_KEYS:
        raise ValueError(f"These kernels sort up to {MOST_KEYS:,} keys, and got {keys.size:,}.")
    return keys.shape


ladder = Ladder(
    Job({"keys": 1}, _same_shape, np.uint32, np.uint32),
    ("bitonic", "Each step of a sorting network is a launch.", bitonic_step, _step_after_step),
    ("merge path", "Blocks sort tiles, which are merged in pairs.", merge_runs, _merge_after_merge),
    ("a bit a pass", "No comparisons: count, scan and scatter, 32 times.", split_tiles, _bit_by_bit),
    ("a byte a pass", "Ballots rank 256 digits at once, so 4 passes do.", scatter_digits, _byte_by_byte),
    (
        "sorted tiles",
        "A tile is put in order first, so stores coalesce.",
        scatter_sorted_tiles,
        _byte_by_byte,
    ),
    ("one sweep", "Blocks pass on their counts, so a pass reads once.", sweep, _sweep_after_sweep),
)
