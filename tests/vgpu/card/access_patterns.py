"""Launches that load and store 1 to 16 bytes a thread in many patterns, for the hardware's counters."""

import random

import numpy as np

_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
_GATHER = """
extern "C" __global__ void gather{size}(const void* source, void* target, const int* at) {{
    __shared__ {type} tile[1024];
    int t = threadIdx.y * blockDim.x + threadIdx.x, i = at[t];
    if (i >= 0) tile[i] = ((const {type}*)source)[i];
    __syncthreads();
    if (i >= 0) (({type}*)target)[i] = tile[i];
}}"""
_ROWS = """
extern "C" __global__ void rows{pitch}_{length}_{first}(const void* source, void* target, const int* at) {{
    __shared__ float tile[32 * {pitch} + 8];
    int t = threadIdx.x;
    #pragma unroll
    for (int k = 0; k < {pitch}; ++k) tile[t * {pitch} + k] = t + k;
    __syncthreads();
    float sum = 0;
    int row = at[t] % 30;
    #pragma unroll
    for (int k = 0; k < {length}; ++k) sum += tile[row * {pitch} + {first} + k];
    ((float*)target)[t] = sum;
}}"""
_ROW_SHAPES = [(16, 16, 0), (17, 16, 0), (18, 16, 0), (8, 3, 0), (8, 6, 1), (8, 2, 0), (12, 7, 2), (4, 3, 1)]


def _patterns():
    draw = random.Random(3)
    lanes = range(32)
    for stride in (1, 2, 3, 4, 8, 16, 32):
        yield f"stride {stride}", (32,), [lane * stride for lane in lanes]
    yield "offset 1", (32,), [lane + 1 for lane in lanes]
    yield "reversed", (32,), [31 - lane for lane in lanes]
    for run in (2, 4, 8, 16, 32):
        yield f"runs of {run}", (32,), [lane // run for lane in lanes]
    for period in (2, 4, 8, 16):
        yield f"period {period}", (32,), [lane % period for lane in lanes]
    yield "pairs in conflict", (32,), [lane // 2 * 32 for lane in lanes]
    yield "even lanes", (32,), [-1 if lane % 2 else lane for lane in lanes]
    for count in (1, 8, 16, 20):
        yield f"first {count} lanes", (32,), [lane if lane < count else -1 for lane in lanes]
    yield "lanes 0 and 31", (32,), [lane if lane in (0, 31) else -1 for lane in lanes]
    for number, span in enumerate((8, 64, 1024, 1024)):
        yield (
            f"random {number}",
            (64,),
            [draw.choice([-1] * (number == 3) + [draw.randrange(span)]) for _ in range(64)],
        )
    for block in ((33,), (48,), (100,), (7, 9)):
        yield f"block {block}", block, list(range(int(np.prod(block))))


def launches():
    """(name, kernel, block, each thread's index)"""
    for size in _TYPES:
        for name, block, indices in _patterns():
            yield f"{size} bytes, {name}", f"gather{size}", block, indices
    for shape in _ROW_SHAPES:
        yield (
            "pitch {}, {} floats from {}".format(*shape),
            "rows{}_{}_{}".format(*shape),
            (32,),
            list(range(32)),
        )


def run():
    import cupy as cp

    code = "".join(_GATHER.format(size=size, type=name) for size, name in _TYPES.items())
    code += "".join(
        _ROWS.format(pitch=pitch, length=length, first=first) for pitch, length, first in _ROW_SHAPES
    )
    module = cp.RawModule(code=code)
    source, target = (cp.asarray(np.zeros(1024 * 16, np.uint8)) for _ in range(2))
    for _, kernel, block, indices in launches():
        module.get_function(kernel)((1,), block, (source, target, cp.asarray(np.array(indices, np.int32))))


if __name__ == "__main__":
    run()
