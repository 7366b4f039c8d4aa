"""The kernels of lesson 16. Most are faulty on purpose: copy nothing from here."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array

ROD = 128
CHUNK = 16


@cuda.jit(lineinfo=True)
def diffuse(rod: Array, steps: int) -> None:
    heat = cuda.shared.array(ROD, float32)
    t = cuda.threadIdx.x
    heat[t] = rod[t]
    for _ in range(steps):
        cuda.syncthreads()
        left = heat[max(t - 1, 0)]
        right = heat[min(t + 1, ROD - 1)]
        heat[t] = (left + heat[t] + right) / 3
    rod[t] = heat[t]


@cuda.jit(lineinfo=True)
def column_sums(table: Array, sums: Array) -> None:
    column = cuda.grid(1)
    if column < sums.size:
        for row in range(table.shape[0]):
            sums[column] += table[row, column]


def _with_lines(name: str) -> CudaKernel:
    return CudaKernel("suspects.cu", name, options=("-lineinfo",))


diffuse_c = twin(diffuse, "suspects.cu")
brighten = _with_lines("brighten")
warp_steps = _with_lines("warp_steps")
sigmoid_in_chunks = _with_lines("sigmoid_in_chunks")
copy_in_chunks = _with_lines("copy_in_chunks")
sigmoid_strided = _with_lines("sigmoid_strided")
