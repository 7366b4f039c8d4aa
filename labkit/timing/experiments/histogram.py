"""The histogram ladder beside CUB and CuPy, on uniformly random bytes."""

from labkit.timing.workloads import HISTOGRAM

experiment = HISTOGRAM.experiment("Histogram of random bytes", "bytes", [2**k for k in range(16, 29, 3)])
