"""Kernels for studying where data lives: one with next to no arithmetic, and one with as much as is asked."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import cuda, float32

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def halve(values: Array, out: Array) -> None:
    i = cuda.grid(1)
    if i < out.size:
        out[i] = float32(0.5) * values[i]


@cuda.jit
def solve(values: Array, out: Array, rounds: int) -> None:
    """Find x with x * x + x = value, for values from 0 to 0.5. More rounds take longer."""
    i = cuda.grid(1)
    if i < out.size:
        value, x = values[i], float32(0)
        for _ in range(rounds):
            x = value - x * x
        out[i] = x


halve_c = twin(halve, "transfers.cu")
solve_c = twin(solve, "transfers.cu")


def write_combined_array(size: int, dtype: Any = np.float32) -> np.ndarray:
    """Pinned memory that the CPU does not cache. `cuda.mapped_array` takes `wc=True`, and ignores it."""
    memory = cuda.current_context().memhostalloc(size * np.dtype(dtype).itemsize, wc=True)
    return np.ndarray(size, dtype, buffer=memory)
