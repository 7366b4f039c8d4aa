"""The attention ladder beside CuPy, with as many keys as queries."""

from dataclasses import replace

from labkit.kernels import attention, softmax
from labkit.kernels.attention import DEPTH, SCALE
from labkit.kernels.ladder import Array
from labkit.timing.experiments.softmax import softmax_in_cupy
from labkit.timing.workloads import Workload, random_array


def attention_in_cupy(q: Array, k: Array, v: Array, out: Array) -> Array:
    import cupy

    scores = (q * SCALE) @ k.T
    return cupy.matmul(softmax_in_cupy(scores, scores), v, out=out)


ATTENTION = Workload(
    name="attention",
    ladder=attention.ladder,
    peer_name="CuPy, with cuBLAS",
    peer=attention_in_cupy,
    inputs=lambda tokens: tuple(random_array(3, tokens, DEPTH)),
    bytes_moved=lambda tokens: 16 * tokens * DEPTH,
    flops=lambda tokens: 4 * tokens**2 * DEPTH,
)

_ladder = ATTENTION.experiment("One head of attention", "tokens", [1024, 2048, 4096, 8192, 16384])
# The unfused step also stores the scores and their weights, and calls on the softmax ladder.
experiment = replace(
    _ladder,
    memory=lambda tokens: ATTENTION.memory((tokens,)) + 8 * tokens**2,
    kernels=[*_ladder.kernels, softmax.ladder[-1].kernel, softmax.ladder[-1].launcher],
)
