"""Threads of a block that hand values to each other through shared memory."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def flip(a: Array) -> None:
    """Reverse a, with one block of a.size threads."""
    tile = cuda.shared.array(1024, float32)
    t = cuda.threadIdx.x
    tile[t] = a[t]
    cuda.syncthreads()
    a[t] = tile[cuda.blockDim.x - 1 - t]


@cuda.jit
def smooth_global(a: Array, out: Array, radius: int) -> None:
    i = cuda.grid(1)
    if i < a.size:
        total = float32(0)
        for j in range(max(i - radius, 0), min(i + radius + 1, a.size)):
            total += a[j]
        out[i] = total / float32(2 * radius + 1)


@cuda.jit
def smooth_shared(a: Array, out: Array, radius: int) -> None:
    tile = cuda.shared.array(0, float32)
    t, threads = cuda.threadIdx.x, cuda.blockDim.x
    start = cuda.blockIdx.x * threads

    for k in range(t, threads + 2 * radius, threads):
        j = start - radius + k
        tile[k] = a[j] if 0 <= j < a.size else float32(0)
    cuda.syncthreads()

    if start + t < a.size:
        total = float32(0)
        for k in range(2 * radius + 1):
            total += tile[t + k]
        out[start + t] = total / float32(2 * radius + 1)


flip_c = twin(flip, "shared_memory.cu")
smooth_global_c = twin(smooth_global, "shared_memory.cu")
smooth_shared_c = twin(smooth_shared, "shared_memory.cu")
