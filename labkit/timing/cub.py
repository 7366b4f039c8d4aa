"""CUB's device-wide algorithms, as functions of CuPy arrays. They are host code, so nvcc builds them."""

from __future__ import annotations

import ctypes
import hashlib
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from labkit.devices.remote.failures import NotForBoard
from labkit.kernels.ladder import Array
from labkit.timing import machine
from labkit.toolchain.nvcc import installation
from labkit.toolchain.nvcc.installation import BuildFailed, ToolchainError
from labkit.toolchain.nvcc.runtime_library import cache_folder

LABEL = "CUB"
_C_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned", "uint8": "unsigned char"}


@dataclass(frozen=True)
class Algorithm:
    """`call` is C++, with `...` for the scratch space. With no `results`, there is one for each item."""

    header: str
    call: str
    input_type: type
    output_type: type
    results: int | None = None

    @property
    def source(self) -> str:
        taken, given = (_C_TYPES[kind.__name__] for kind in (self.input_type, self.output_type))
        return (
            f"#include <cub/device/{self.header}>\n"
            f'extern "C" int run(void* scratch, size_t* bytes, const {taken}* in,\n'
            f"                   {given}* out, int n, cudaStream_t stream) {{\n"
            f"    return cub::{self.call.replace('...', 'scratch, *bytes')};\n"
            "}\n"
        )

    def __call__(self, items: Array) -> Array:
        if machine.is_virtual():
            raise NotForBoard("CUB is timed only on this machine's own GPU")
        import cupy

        run = _loaded(self, cupy.cuda.Device().compute_capability)
        out, size = cupy.empty(self.results or items.size, self.output_type), ctypes.c_size_t()
        job = items.data.ptr, out.data.ptr, items.size, cupy.cuda.get_current_stream().ptr
        # With no scratch space, CUB only says how much it needs.
        error = run(None, ctypes.byref(size), *job)
        scratch = cupy.empty(max(size.value, 1), np.uint8)
        if error := error or run(scratch.data.ptr, ctypes.byref(size), *job):
            raise RuntimeError(f"cub::{self.call.partition('(')[0]} failed with CUDA error {error}.")
        return out


def build(algorithm: Algorithm, capability: str) -> Path:
    """A shared library, which is kept: one takes 5 to 20 seconds to build."""
    toolkit = installation.find()
    digest = hashlib.sha256((toolkit.identity + capability + algorithm.source).encode()).hexdigest()
    library = cache_folder() / f"cub-{digest[:24]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            Path(scratch, "cub.cu").write_text(algorithm.source, encoding="utf-8")
            # A wheel keeps its libraries in lib, where nvcc does not look.
            flags = [f"-arch=sm_{capability}", "-O2", "-shared", "-Xcompiler=-fPIC"]
            flags.append(f"-L{toolkit.include.with_name('lib')}")
            installation.run([toolkit.nvcc, *flags, "cub.cu", "-o", "cub.so"], Path(scratch))
            Path(scratch, "cub.so").replace(library)
    return library


@cache
def _loaded(algorithm: Algorithm, capability: str) -> Any:
    try:
        run = ctypes.CDLL(str(build(algorithm, capability))).run
    except ToolchainError as error:
        raise NotForBoard("calling CUB takes nvcc and g++, and `labkit doctor` says what is amiss") from error
    except BuildFailed as error:
        raise NotForBoard(f"nvcc could not build it: {str(error).splitlines()[0]}") from error
    run.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_void_p]
    return run


SUM = Algorithm("device_reduce.cuh", "DeviceReduce::Sum(..., in, out, n, stream)", np.float32, np.float32, 1)
SCAN = Algorithm(
    "device_scan.cuh", "DeviceScan::InclusiveSum(..., in, out, n, stream)", np.float32, np.float32
)
HISTOGRAM = Algorithm(
    "device_histogram.cuh",
    "DeviceHistogram::HistogramEven(..., in, out, 257, 0, 256, n, stream)",
    np.uint8,
    np.int32,
    256,
)
SORT = Algorithm(
    "device_radix_sort.cuh", "DeviceRadixSort::SortKeys(..., in, out, n, 0, 32, stream)", np.uint32, np.uint32
)
