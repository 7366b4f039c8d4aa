"""The same few bytes a thread, fetched in patterns that cost very different amounts."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array

FIELDS = 8  # As in coalescing.cu.


@cuda.jit
def take_every(a: Array, out: Array, stride: int) -> None:
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i * stride]


@cuda.jit
def put_every(a: Array, out: Array, stride: int) -> None:
    i = cuda.grid(1)
    if i < a.size:
        out[i * stride] = a[i]


@cuda.jit
def sum_structs(table: Array, out: Array, used: int) -> None:
    i = cuda.grid(1)
    if i < out.size:
        total = float32(0)
        for field in range(used):
            total += table[i, field]
        out[i] = total


@cuda.jit
def sum_arrays(table: Array, out: Array, used: int) -> None:
    i = cuda.grid(1)
    if i < out.size:
        total = float32(0)
        for field in range(used):
            total += table[field, i]
        out[i] = total


take_every_c = twin(take_every, "coalescing.cu")
put_every_c = twin(put_every, "coalescing.cu")
sum_structs_c = twin(sum_structs, "coalescing.cu")
sum_arrays_c = twin(sum_arrays, "coalescing.cu")
copy_bytes = CudaKernel("coalescing.cu", "copy_bytes")
copy_floats = CudaKernel("coalescing.cu", "copy_floats")
copy_quads = CudaKernel("coalescing.cu", "copy_quads")
