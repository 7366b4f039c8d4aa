"""Branches that split a warp, and copies that wait for memory."""

from __future__ import annotations

from numba import cuda

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array


@cuda.jit
def two_paths(a: Array, out: Array, group: int, rounds: int) -> None:
    i = cuda.grid(1)
    if i < out.size:
        x = v = a[i]
        if (i // group) % 2 == 0:
            for _ in range(rounds):
                v = x + v * x
        else:
            for _ in range(rounds):
                v = x - v * v
        out[i] = v


two_paths_c = twin(two_paths, "warps.cu")
copy_by_ones = CudaKernel("warps.cu", "copy_by_ones")
copy_by_fours = CudaKernel("warps.cu", "copy_by_fours")
