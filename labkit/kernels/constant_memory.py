"""Small tables that every thread reads, in constant memory and in global memory."""

from __future__ import annotations

import numpy as np
from numba import cuda

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array

TERMS, READS = 32, 256  # As in constant_memory.cu.
SQUARES = np.arange(32, dtype=np.float32) ** 2


@cuda.jit
def look_up(keys: Array, out: Array) -> None:
    squares = cuda.const.array_like(SQUARES)
    i = cuda.grid(1)
    if i < out.size:
        out[i] = squares[keys[i]]


look_up_c = twin(look_up, "constant_memory.cu")
polynomial = CudaKernel("constant_memory.cu", "polynomial")
polynomial_global = CudaKernel("constant_memory.cu", "polynomial_global")
sum_table = CudaKernel("constant_memory.cu", "sum_table")
sum_table_global = CudaKernel("constant_memory.cu", "sum_table_global")
