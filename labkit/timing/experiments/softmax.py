"""The softmax ladder beside CuPy and a plain copy."""

from labkit.kernels import softmax
from labkit.kernels.ladder import Array
from labkit.timing.workloads import Workload, plain_copy, random_array


def softmax_in_cupy(scores: Array, out: Array) -> Array:
    """Five operations, each of which goes through the whole matrix."""
    import cupy

    cupy.subtract(scores, scores.max(axis=1, keepdims=True), out=out)
    cupy.exp(out, out=out)
    return cupy.divide(out, out.sum(axis=1, keepdims=True), out=out)


SOFTMAX = Workload(
    name="softmax",
    ladder=softmax.ladder,
    peer_name="five CuPy operations",
    peer=softmax_in_cupy,
    inputs=lambda rows, cols: (random_array(rows, cols),),
    bytes_moved=lambda rows, cols: 8 * rows * cols,
)

experiment = SOFTMAX.experiment(
    "Softmax of each row",
    "rows and columns",
    [1024, 2048, 4096, 8192, 16384],
    dimensions=2,
    extra=[plain_copy(2)],
)
