"""The scan ladder beside CUB, CuPy and a plain copy."""

from labkit.timing.workloads import SCAN, plain_copy

experiment = SCAN.experiment(
    "Running totals", "items", [2**k for k in range(16, 29, 3)], extra=[plain_copy(1)]
)
