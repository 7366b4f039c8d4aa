"""First kernels. `add` has no guard, so it needs exactly one thread for each item."""

from __future__ import annotations

from numba import cuda

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def add_in_a_loop(a: Array, b: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = a[i] + b[i]


@cuda.jit
def add(a: Array, b: Array, out: Array) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    out[i] = a[i] + b[i]


add_c = twin(add, "hello.cu")
