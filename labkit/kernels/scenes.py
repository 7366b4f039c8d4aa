"""The cases of lesson 16 as programs for NVIDIA's tools: `python -m labkit.kernels.scenes heat`."""

from __future__ import annotations

import argparse

import numpy as np
from numba import cuda

from labkit import runtime
from labkit.kernels import suspects


def portrait_pooled() -> None:
    import cupy as cp

    image = cp.asarray(np.zeros((10, 8), np.float32))
    suspects.brighten((1, 2), (8, 8), (image, np.int32(8), np.int32(10)))


def portrait() -> None:
    import cupy as cp

    # CuPy's pool rounds sizes up, and to a sanitizer the slack is part of the array.
    cp.cuda.set_allocator(None)
    portrait_pooled()


def heat() -> None:
    rod = cuda.to_device(np.linspace(20, 21, suspects.ROD, dtype=np.float32))
    suspects.diffuse[1, suspects.ROD](rod, 4)


def sums() -> None:
    table = cuda.to_device(np.ones((3, 8), np.float32))
    suspects.column_sums[1, 32](table, cuda.device_array(8, np.float32))


def mask() -> None:
    import cupy as cp

    a, out = (cp.asarray(np.zeros(n, np.float32)) for n in (20, 19))
    suspects.warp_steps((1,), (32,), (a, out, np.int32(20)))


def sigmoid() -> None:
    import cupy as cp

    n, threads = 2**22, 256
    a, out = cp.asarray(np.linspace(-4, 4, n, dtype=np.float32)), cp.empty(n, np.float32)
    for name, kernel in (("before", suspects.sigmoid_in_chunks), ("after", suspects.sigmoid_strided)):
        cp.cuda.nvtx.RangePush(name)
        kernel((n // suspects.CHUNK // threads,), (threads,), (a, out, np.int32(n)))
        cp.cuda.nvtx.RangePop()


SCENES = {scene.__name__: scene for scene in (portrait, portrait_pooled, heat, sums, mask, sigmoid)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m labkit.kernels.scenes", description="Run a case of lesson 16."
    )
    parser.add_argument("scene", choices=SCENES)
    scene = SCENES[parser.parse_args().scene]
    runtime.start()
    scene()
    cuda.synchronize()


if __name__ == "__main__":
    main()
