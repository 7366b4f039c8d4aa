"""The matrix-product ladder beside cuBLAS."""

from labkit.timing.workloads import MATMUL

experiment = MATMUL.experiment(
    "Matrix product", "rows and columns", [256, 512, 1024, 2048, 4096], dimensions=3
)
