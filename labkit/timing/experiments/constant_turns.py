"""Reading a small table, with a warp's lanes on more and more different addresses."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.constant_memory import READS, sum_table, sum_table_global
from labkit.kernels.ladder import resident_blocks
from labkit.timing import Case, Experiment

THREADS = 256
#: The grid fills the GPU this many times, so a small board takes about as long as a large one.
WAVES = 4


def from_constant(addresses: int) -> Callable[[], object]:
    import cupy

    blocks = WAVES * resident_blocks(THREADS)
    out = cupy.empty(blocks * THREADS, np.float32)
    return lambda: sum_table((blocks,), (THREADS,), (out, np.int32(addresses)))


def from_global(addresses: int) -> Callable[[], object]:
    import cupy

    blocks = WAVES * resident_blocks(THREADS)
    out, items = cupy.empty(blocks * THREADS, np.float32), cupy.zeros(READS + 32, np.float32)
    return lambda: sum_table_global((blocks,), (THREADS,), (out, np.int32(addresses), items))


experiment = Experiment(
    title=f"Every thread reads {READS} items of a small table",
    size_label="different addresses in a warp",
    sizes=[1, 2, 4, 8, 16, 32],
    cases=[Case("constant memory", from_constant), Case("global memory", from_global)],
    kernels=[sum_table, sum_table_global],
    memory=lambda addresses: 2**23,
)
