"""The ladder of sums beside CUB and CuPy."""

from labkit.timing.workloads import SUM

experiment = SUM.experiment("Sum of a vector", "items", [2**k for k in range(16, 29, 3)])
