"""Beside the matrix-vector ladder: x kept in shared memory, and a batch of separately allocated matrices."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array
from labkit.kernels.reduction import THREADS


@cuda.jit
def matvec_shared_x(a: Array, x: Array, y: Array) -> None:
    """A thread a row, in blocks of THREADS."""
    piece = cuda.shared.array(THREADS, float32)
    row, t = cuda.grid(1), cuda.threadIdx.x
    total = float32(0)
    for start in range(0, x.size, THREADS):
        width = min(THREADS, x.size - start)
        if t < width:
            piece[t] = x[start + t]
        cuda.syncthreads()
        if row < y.size:
            for k in range(width):
                total += a[row, start + k] * piece[k]
        cuda.syncthreads()
    if row < y.size:
        y[row] = total


matvec_shared_x_c = twin(matvec_shared_x, "matvec_variants.cu")
matvec_batch = CudaKernel("matvec_variants.cu", "matvec_batch")
