"""Small kernels that put a real GPU in a known state, or push it to a limit."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from labkit.kernels.cuda_c import CudaKernel

_SOURCE = Path(__file__).with_suffix(".cu")
_hold = CudaKernel(_SOURCE, "hold")
_read_all = CudaKernel(_SOURCE, "read_all")
_multiply_add = CudaKernel(_SOURCE, "multiply_add")
_THREADS = 256


@cache
def _attribute(name: str) -> int:
    import cupy

    return cupy.cuda.Device().attributes[name]


def hold(seconds: float) -> None:
    _hold((1,), (1,), (np.int64(seconds * 1e9),))


def filler(size: int | None = None) -> Any:
    """Bytes for `read_all`: by default, enough to push everything else out of the L2 cache."""
    import cupy

    return cupy.full(size or 3 * _attribute("L2CacheSize"), 0xA5, np.uint8)


def read_all(buffer: Any) -> None:
    count = buffer.size // 16
    _read_all((-(-count // (4 * _THREADS)),), (_THREADS,), (buffer, np.int64(count), buffer))


def multiply_add(sink: Any) -> int:
    """Launch nothing but arithmetic, and return the number of operations."""
    blocks, rounds = 48 * _attribute("MultiProcessorCount"), 64
    _multiply_add((blocks,), (_THREADS,), (np.float32(0.999), np.int32(rounds), sink))
    return blocks * _THREADS * rounds * 256 * 2
