"""What the experiments on `iterate` share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numba import cuda

from labkit.kernels.arithmetic import iterate

THREADS = 256


def inputs(n: int) -> np.ndarray:
    """Below 1/4, where the iteration stays finite."""
    return np.random.default_rng(0).random(n, np.float32) / 4


def launch(n: int, steps: int) -> Callable[[], object]:
    a, out = cuda.to_device(inputs(n)), cuda.device_array(n, np.float32)
    return lambda: iterate[n // THREADS, THREADS](a, out, steps)
