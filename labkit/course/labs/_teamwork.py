"""Rules that the threads share the work, since one thread looping over everything gives the right numbers.

A thread's work is its accesses to global and shared memory. They are counted from the requests that a trace
keeps, so in a budgeted case no fair block may make most of `KEPT` requests by itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from labkit.core.trace import WARP_SIZE, RequestTable
from labkit.course.exercise import Rule
from labkit.course.outcome import Outcome
from labkit.runtime.tracing import KEPT

_FEW_LANES = 4
#: The share that counts as nearly all. It leaves room for a first or last step that one thread takes alone.
_NEARLY_ALL = 0.75


class _Work(NamedTuple):
    """Each array has a row for every warp that went to memory, and a column for every lane."""

    blocks: np.ndarray
    accesses: np.ndarray
    #: The same, but of threads that go to the same places in global memory, only the first counts.
    without_repeats: np.ndarray


_measured: WeakKeyDictionary[Outcome, _Work] = WeakKeyDictionary()


def _work(outcome: Outcome) -> _Work:
    if outcome not in _measured:
        _measured[outcome] = _measure(outcome)
    return _measured[outcome]


def _kept_requests(outcome: Outcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, addresses and memory spaces. The first `KEPT` stand for the rest, which keeps a check quick."""
    parts, room = [], KEPT
    for table in (RequestTable(), *(trace.request_table for trace in outcome.traces)):
        spaces = np.array([array.space if array else "" for _, _, array, _ in table.sites], str)
        rows = table.rows[:room]
        parts.append((rows, table.addresses[:room].astype(np.uint64), spaces[rows[:, 0]]))
        room -= len(rows)
    rows, addresses, spaces = map(np.concatenate, zip(*parts, strict=True))
    return rows, addresses, spaces


def _measure(outcome: Outcome) -> _Work:
    """A thread keeps its place from launch to launch, so a loop of tiny launches is as serial as one."""
    rows, addresses, spaces = _kept_requests(outcome)
    _, block, warp, mask, _ = rows.T
    # A block has at most 32 warps.
    warps, warp_rows = np.unique(32 * block + warp, return_inverse=True)
    lanes = np.arange(WARP_SIZE)
    threads = warp_rows[:, None] * WARP_SIZE + lanes
    is_active = (mask[:, None] >> lanes & 1).astype(bool)
    is_global, is_shared = (is_active & (spaces == space)[:, None] for space in ("global", "shared"))

    accesses = np.bincount(threads[is_global | is_shared], minlength=warps.size * WARP_SIZE)
    leaders = np.arange(accesses.size)
    if is_global.any():
        names, theirs = _leaders(threads[is_global], addresses[is_global])
        leaders[names] = theirs
    # Which of the repeating threads got furthest depends on the seed, so the first takes its count.
    leaders, firsts = np.unique(leaders, return_index=True)
    without_repeats = np.zeros_like(accesses)
    without_repeats[firsts] = accesses[leaders]
    return _Work(warps // 32, accesses.reshape(-1, WARP_SIZE), without_repeats.reshape(-1, WARP_SIZE))


def _leaders(threads: np.ndarray, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each thread, and the one that got furthest of those that began with all its addresses.

    Equal lists would not do, since a trace may stop while some threads are midway.
    """
    order = np.argsort(threads, kind="stable")
    names, starts, counts = np.unique(threads[order], return_index=True, return_counts=True)
    steps = _hashed(addresses[order])
    sums = steps.cumsum()
    so_far = sums - np.repeat((sums - steps)[starts], counts)
    ends, end_of_thread = np.unique(so_far[starts + counts - 1], return_inverse=True)
    nearest = np.searchsorted(ends, so_far).clip(max=ends.size - 1)
    is_an_end = ends[nearest] == so_far
    by_length = np.argsort(counts, kind="stable")
    ranks, furthest = np.repeat(np.argsort(by_length), counts), np.zeros(ends.size, int)
    np.maximum.at(furthest, nearest[is_an_end], ranks[is_an_end])
    return names, names[by_length[furthest[end_of_thread]]]


def _hashed(addresses: np.ndarray) -> np.ndarray:
    """Plain sums would not do: a[i] and a[n - i] add up to the same for every thread."""
    bits = addresses.astype(np.uint64)
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits


def _is_in_few_lanes(blocks: np.ndarray, accesses: np.ndarray) -> bool:
    return bool(np.sort(accesses)[:, -_FEW_LANES:].sum() > _NEARLY_ALL * accesses.sum())


def _is_in_one_block(blocks: np.ndarray, accesses: np.ndarray) -> bool:
    _, rows = np.unique(blocks, return_inverse=True)
    return bool(np.bincount(rows, accesses.sum(axis=1)).max(initial=0) > _NEARLY_ALL * accesses.sum())


def _never(is_serial: Callable[[np.ndarray, np.ndarray], bool]) -> Callable[[Outcome], bool]:
    return lambda outcome: not is_serial(_work(outcome).blocks, _work(outcome).accesses)


def _is_spread_without_repeats(outcome: Outcome) -> bool:
    """Work that is serial even with its repeats is left to the other two rules."""
    blocks, accesses, without_repeats = _work(outcome)
    return all(
        is_serial(blocks, accesses) or not is_serial(blocks, without_repeats)
        for is_serial in (_is_in_few_lanes, _is_in_one_block)
    )


MANY_THREADS = Rule(
    _never(_is_in_few_lanes),
    "a few threads do nearly all the work, and most of the GPU stands idle",
    advice="Let every thread use its own index to find its own share of the items. "
    "Where you choose the launch, give each block at least 32 threads.",
)
MANY_BLOCKS = Rule(
    # A case that launches a single block leaves the answer no choice.
    lambda outcome: outcome.case.grid == 1 or _never(_is_in_one_block)(outcome),
    "one block does nearly all the work, and most of the GPU stands idle",
    advice="A block runs on a single multiprocessor, so give every block its own share of the items. "
    "Where you choose the launch, let the number of blocks grow with the data.",
)
NO_REPEATS = Rule(
    _is_spread_without_repeats,
    "the threads repeat each other's work",
    advice="Every thread runs the whole kernel. "
    "Let each find its own share from its index in the grid, which counts the blocks before it.",
)
#: For budgeted cases that fill several blocks even when each thread takes a handful of items.
TEAMWORK = (NO_REPEATS, MANY_THREADS, MANY_BLOCKS)


def _writes_little_more_than_the_output(outcome: Outcome) -> bool:
    output_bytes = sum(outcome.arrays[name].nbytes for name in outcome.case.outputs)
    return bool(outcome.counters["global_store_bytes"] <= 4 * output_bytes)


#: Stricter, for the first labs. The margin lets an answer build a result up in its output.
FEW_WRITES = Rule(_writes_little_more_than_the_output, NO_REPEATS.complaint, NO_REPEATS.advice)


def in_few_steps(most: int, advice: str) -> Rule:
    """A tree does no less work than a loop, so what tells them apart is the busiest warp's share of it."""

    def holds(outcome: Outcome) -> bool:
        accesses = Counter((request.block, request.warp) for request in outcome.traces[0].requests)
        return max(accesses.values(), default=0) <= most

    return Rule(holds, f"one warp goes to memory more than {most} times in a row", advice)
