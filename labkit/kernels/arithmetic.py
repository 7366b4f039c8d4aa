"""A kernel whose arithmetic can be turned up while its memory traffic stays the same."""

from __future__ import annotations

from numba import cuda

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def iterate(a: Array, out: Array, steps: int) -> None:
    i = cuda.grid(1)
    if i < out.size:
        c = a[i]
        x = c
        for _ in range(steps):
            x = x * x + c
        out[i] = x


iterate_c = twin(iterate, "arithmetic.cu")
