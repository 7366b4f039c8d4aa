"""The transpose ladder beside CuPy and a plain copy."""

from labkit.timing.workloads import TRANSPOSE, plain_copy

experiment = TRANSPOSE.experiment(
    "Transpose", "rows and columns", [1024, 2048, 4096, 8192, 16384], dimensions=2, extra=[plain_copy(2)]
)
