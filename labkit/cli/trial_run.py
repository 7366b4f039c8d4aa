"""The work that `labkit doctor` tries. It runs in its own process, since a broken install can crash one.

Prints one line for each step: MARK, then JSON with the step's name and its "detail" or "error".
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

MARK = "labkit-trial "
_ITEMS = 100
_CUDA_C = """
extern "C" __global__ void k_square(int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i * i;
}
"""


def _compilers() -> dict[str, Any]:
    from cuda.bindings import nvrtc
    from cuda.pathfinder import load_nvidia_dynamic_lib

    for library in ("nvrtc", "nvvm", "nvJitLink"):
        load_nvidia_dynamic_lib(library)
    _, major, minor = nvrtc.nvrtcVersion()
    return {"detail": f"NVRTC {major}.{minor}, NVVM and nvJitLink", "cuda": [major, minor]}


def _back_end() -> dict[str, Any]:
    from labkit import runtime

    backend = runtime.start()
    detail = f"virtual {backend.name} ({backend.reason})" if backend.is_virtual else f"real {backend.name}"
    return {"detail": detail, "is_virtual": backend.is_virtual}


def _numba_kernel() -> dict[str, Any]:
    import numpy as np
    from numba import cuda

    @cuda.jit
    def k_square(out: Any) -> None:
        i = cuda.grid(1)
        if i < out.size:
            out[i] = i * i

    out = cuda.to_device(np.zeros(_ITEMS, np.int32))
    k_square[4, 32](out)
    return _expect_squares(out.copy_to_host().tolist())


def _cuda_c_kernel() -> dict[str, Any]:
    import cupy as cp
    import numpy as np

    out = cp.zeros(_ITEMS, np.int32)
    cp.RawKernel(_CUDA_C, "k_square")((4,), (32,), (out, np.int32(_ITEMS)))
    return _expect_squares(out.get().tolist())


def _libraries() -> dict[str, Any]:
    import cupy as cp

    matrix = cp.random.rand(8, 8)
    if not cp.allclose(matrix @ cp.eye(8), matrix):
        raise ArithmeticError("a matrix times the identity came out changed")
    return {"detail": "multiplied a random matrix"}


def _expect_squares(values: list[int]) -> dict[str, Any]:
    if values != [i * i for i in range(_ITEMS)]:
        raise ArithmeticError(f"the kernel ran, but its squares begin {values[:5]}")
    return {"detail": "compiled, launched and gave the right answer"}


def _attempt(step: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        result = work()
    except Exception as error:
        result = {"error": str(error), "type": type(error).__name__}
    print(f"\n{MARK}{json.dumps({'step': step, **result})}", flush=True)
    return result


def main() -> None:
    if "error" in _attempt("Compilers", _compilers):
        return
    backend = _attempt("Back end", _back_end)
    if "error" in backend:
        return
    _attempt("Numba kernel", _numba_kernel)
    _attempt("CUDA C kernel", _cuda_c_kernel)
    if not backend["is_virtual"]:
        _attempt("cuBLAS, cuRAND", _libraries)


if __name__ == "__main__":
    main()
