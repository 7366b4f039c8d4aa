"""Reading some fields of every record, from an array of structs and from a struct of arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from labkit.kernels.coalescing import FIELDS, sum_arrays_c, sum_structs_c
from labkit.kernels.cuda_c import CudaKernel
from labkit.timing import Case, Experiment

RECORDS = 2**23
THREADS = 256


def summing(kernel: CudaKernel, used: int) -> Callable[[], object]:
    import cupy

    table, out = cupy.ones(RECORDS * FIELDS, np.float32), cupy.empty(RECORDS, np.float32)
    return lambda: kernel((RECORDS // THREADS,), (THREADS,), (table, out, np.int32(used), np.int32(RECORDS)))


experiment = Experiment(
    title=f"Reading {RECORDS:,} records of {FIELDS} floats",
    size_label="fields used",
    sizes=[1, 2, 4, 8],
    cases=[
        Case("array of structs", partial(summing, sum_structs_c)),
        Case("struct of arrays", partial(summing, sum_arrays_c)),
    ],
    kernels=[sum_structs_c, sum_arrays_c],
    memory=lambda used: 4 * RECORDS * (FIELDS + 1),
    bytes_moved=lambda used: 4 * RECORDS * (used + 1),
)
