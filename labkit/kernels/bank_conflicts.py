"""Reading shared memory with a stride between a warp's lanes."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array

WORDS = 4096  # As in bank_conflicts.cu.


@cuda.jit
def read_apart(out: Array, stride: int, reads: int) -> None:
    words = cuda.shared.array(WORDS, float32)
    for k in range(cuda.threadIdx.x, WORDS, cuda.blockDim.x):
        words[k] = k
    cuda.syncthreads()

    lane = cuda.threadIdx.x % 32
    total = float32(0)
    for k in range(reads):
        total += words[lane * stride + k]
    out[cuda.grid(1)] = total


read_apart_c = twin(read_apart, "bank_conflicts.cu")
