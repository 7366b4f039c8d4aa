"""The sorting ladder beside CUB and CuPy."""

from __future__ import annotations

import numpy as np

from labkit.kernels import sorting
from labkit.kernels.ladder import Array, blocks_for
from labkit.timing import cub
from labkit.timing.workloads import Workload


def _random_keys(n: int) -> tuple[Array]:
    """The host would take seconds to draw them all. Each repeat differs, or equal keys would coalesce."""
    import cupy

    rng, row = np.random.default_rng(0), min(n, 1_000_003)
    pattern, flips = (cupy.asarray(rng.integers(0, 2**32, k, np.uint32)) for k in (row, blocks_for(n, row)))
    return ((flips[:, None] ^ pattern).ravel()[:n],)


def _cupy_sort(keys: Array, out: Array) -> Array:
    import cupy

    return cupy.sort(keys)


SORT = Workload(
    name="sort",
    ladder=sorting.ladder,
    peer_name="cupy.sort",
    peer=_cupy_sort,
    inputs=_random_keys,
    bytes_moved=lambda n: 8 * n,
    in_cub=cub.SORT,
)

experiment = SORT.experiment("Sorting 32-bit keys", "keys", [2**k for k in range(16, 29, 3)])
