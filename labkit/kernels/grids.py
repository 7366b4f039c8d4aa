"""Adding vectors of any length."""

from __future__ import annotations

from numba import cuda

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def add_guarded(a: Array, b: Array, out: Array) -> None:
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] + b[i]


@cuda.jit
def add_strided(a: Array, b: Array, out: Array) -> None:
    start = cuda.grid(1)
    stride = cuda.gridsize(1)
    for i in range(start, out.size, stride):
        out[i] = a[i] + b[i]


add_guarded_c = twin(add_guarded, "grids.cu")
add_strided_c = twin(add_strided, "grids.cu")
