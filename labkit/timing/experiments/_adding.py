"""The data, and NumPy's case, of the experiments that add two vectors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


def vectors(n: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).random((3, n), np.float32))


def in_numpy(n: int) -> Callable[[], object]:
    a, b, out = vectors(n)
    return lambda: np.add(a, b, out=out)
