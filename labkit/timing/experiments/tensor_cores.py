"""The ladder of the float16 product beside cuBLAS. Both sum in float32, and write float16."""

from collections.abc import Callable
from functools import partial

import numpy as np

from labkit.devices.remote.failures import NotForBoard
from labkit.kernels import tensor_cores
from labkit.kernels.ladder import Array, Step
from labkit.timing.experiment import Case, Experiment
from labkit.timing.workloads import Workload, random_array


def _factors(rows: int, depth: int, cols: int) -> tuple[Array, ...]:
    return tuple((random_array(*shape) - 0.5).astype(np.float16) for shape in [(rows, depth), (depth, cols)])


def _gemm_ex(a: Array, b: Array, out: Array) -> Array:
    """For two matrices, CuPy's `dot` is one call of cublasGemmEx, straight into `out`."""
    import cupy

    return cupy.dot(a, b, out=out)


HALF_MATMUL = Workload(
    name="matmul, float16",
    ladder=tensor_cores.ladder,
    peer_name="cuBLAS GemmEx",
    peer=_gemm_ex,
    inputs=_factors,
    bytes_moved=lambda rows, depth, cols: 2 * (rows * depth + depth * cols + rows * cols),
    flops=lambda rows, depth, cols: 2 * rows * depth * cols,
    obstacle=lambda step: tensor_cores.obstacle(step.kernel),
)


def _ours(step: Step, n: int) -> Callable[[], object]:
    if reason := HALF_MATMUL.obstacle(step):
        raise NotForBoard(reason)
    a, b, out = HALF_MATMUL.arrays((n, n, n))
    return partial(step, a, b, out=out)


experiment = Experiment(
    title="Matrix product in float16",
    size_label="rows and columns",
    sizes=[256, 512, 1024, 2048, 4096],
    cases=[
        *(Case(step.name, partial(_ours, step)) for step in tensor_cores.ladder),
        Case("cuBLAS", lambda n: partial(_gemm_ex, *HALF_MATMUL.arrays((n, n, n))), reference=True),
    ],
    kernels=[part for step in tensor_cores.ladder for part in (step.kernel, step.launcher)],
    memory=lambda n: 24 * n * n,
    bytes_moved=lambda n: HALF_MATMUL.bytes_moved(n, n, n),
    flops=lambda n: HALF_MATMUL.flops(n, n, n),
)
