"""The same number of reads from shared memory, at each stride from 0 to 33."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.bank_conflicts import read_apart_c
from labkit.kernels.ladder import resident_blocks
from labkit.timing import Case, Experiment

READS = 1024
THREADS = 256


def reading(stride: int) -> Callable[[], object]:
    import cupy

    blocks = resident_blocks(THREADS)
    out = cupy.empty(blocks * THREADS, np.float32)
    return lambda: read_apart_c((blocks,), (THREADS,), (out, np.int32(stride), np.int32(READS)))


experiment = Experiment(
    title=f"Every thread reads {READS:,} words of shared memory",
    size_label="stride between lanes, in words",
    sizes=list(range(34)),
    cases=[Case("shared memory", reading)],
    kernels=[read_apart_c],
    memory=lambda stride: 2**21,
)
