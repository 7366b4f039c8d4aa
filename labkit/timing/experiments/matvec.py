"""The matrix-vector ladder beside cuBLAS."""

from labkit.timing.workloads import MATVEC

experiment = MATVEC.experiment(
    "Matrix times vector", "rows and columns", [1024, 2048, 4096, 8192, 16384], dimensions=2
)
