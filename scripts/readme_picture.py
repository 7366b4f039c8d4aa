"""Draw docs/race.png, the README's picture."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda

import labkit


@cuda.jit
def reverse(a: Any) -> None:
    tile = cuda.shared.array(64, np.float32)
    t = cuda.threadIdx.x
    tile[t] = a[t]
    a[t] = tile[63 - t]


if __name__ == "__main__":
    trace = labkit.trace(reverse, 1, 64, np.arange(64, dtype=np.float32))
    labkit.plots.race(trace).savefig(Path(__file__).parents[1] / "docs/race.png")
