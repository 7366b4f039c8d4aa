"""CUDA C kernels kept in .cu files, and the pairing of a kernel with its twin in the other language."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any


class CudaKernel:
    """An `extern "C"` kernel of a .cu file in this package, launched like a `cupy.RawKernel`.

    CuPy is imported at the first launch, so this module may be imported before `labkit.start()`.
    """

    def __init__(self, filename: str, name: str, options: tuple[str, ...] = ()) -> None:
        self.path = Path(__file__).with_name(filename)
        self.name = name
        self.options = options

    @cached_property
    def code(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def raw(self) -> Any:
        """The `cupy.RawKernel`, for its attributes."""
        import cupy

        return cupy.RawKernel(self.code, self.name, self.options)

    def __call__(self, grid: tuple[int, ...], block: tuple[int, ...], args: tuple, **options: Any) -> None:
        self.raw(grid, block, args, **options)

    def __repr__(self) -> str:
        return f"<CUDA C kernel {self.name} in {self.path.name}>"


_twins: dict[Any, Any] = {}


def twin(numba_kernel: Any, filename: str, name: str | None = None) -> CudaKernel:
    """Return the CUDA C kernel that does what `numba_kernel` does, and remember the pair."""
    cuda_kernel = CudaKernel(filename, name or numba_kernel.__name__)
    _twins[numba_kernel] = cuda_kernel
    _twins[cuda_kernel] = numba_kernel
    return cuda_kernel


def twin_of(kernel: Any) -> Any | None:
    return _twins.get(kernel)
