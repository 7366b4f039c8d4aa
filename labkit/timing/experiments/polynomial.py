"""A polynomial whose coefficients are in global memory, and in constant memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from labkit.kernels.constant_memory import TERMS, polynomial, polynomial_global
from labkit.kernels.ladder import blocks_for
from labkit.timing import Case, Experiment

THREADS = 256

# The time does not depend on the coefficients, so both cases leave them at zero.


def from_global(n: int) -> Callable[[], object]:
    import cupy

    x, out, terms = cupy.ones(n, np.float32), cupy.empty(n, np.float32), cupy.zeros(TERMS, np.float32)
    return lambda: polynomial_global((blocks_for(n, THREADS),), (THREADS,), (x, out, np.int32(n), terms))


def from_constant(n: int) -> Callable[[], object]:
    import cupy

    x, out = cupy.ones(n, np.float32), cupy.empty(n, np.float32)
    return lambda: polynomial((blocks_for(n, THREADS),), (THREADS,), (x, out, np.int32(n)))


experiment = Experiment(
    title=f"A polynomial of {TERMS} terms",
    size_label="points",
    sizes=[2**20, 2**22, 2**24],
    cases=[
        Case("coefficients in global memory", from_global),
        Case("coefficients in constant memory", from_constant),
    ],
    kernels=[polynomial_global, polynomial],
    memory=lambda n: 8 * n,
    bytes_moved=lambda n: 8 * n,
)
