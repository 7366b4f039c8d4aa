"""CUDA C kernels kept in .cu files, and the pairing of a kernel with its twin in the other language."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//[^\n]*|/\*.*?\*/)', re.DOTALL)
# A kernel runs from the comment above it to the first closing brace in column 0, or is one line long.
_KERNEL = re.compile(
    r"(?:^//.*\n)*"
    r'^extern "C"\s+__global__\s+void\s+(?:__launch_bounds__\([^)]*\)\s+)?(?P<name>\w+)\s*\('
    r"(?:.*\}$|(?s:.*?)^\})",
    re.MULTILINE,
)


class CudaKernel:
    """An `extern "C"` kernel of a .cu file in this package, launched like a `cupy.RawKernel`.

    CuPy is imported at the first launch, so this module may be imported before `labkit.start()`.
    """

    def __init__(self, filename: str | Path, name: str, options: tuple[str, ...] = ()) -> None:
        self.path = Path(__file__).parent / filename
        self.name = name
        self.options = options
        self._raw_by_class: dict[type, Any] = {}

    @cached_property
    def code(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def source(self) -> str:
        """This kernel alone, with the comment above it."""
        for match in _KERNEL.finditer(self.code):
            if match["name"] == self.name:
                return match[0]
        raise LookupError(f'{self.path.name} has no extern "C" __global__ void {self.name}(...).')

    @cached_property
    def essence(self) -> str:
        """What decides how this kernel runs: its file without other kernels, comments or layout."""
        code = _KERNEL.sub("", self.code) + self.source
        return "".join(_COMMENT.sub(lambda match: "" if match[1] else match[0], code).split())

    @property
    def raw(self) -> Any:
        """The `cupy.RawKernel`, for its attributes."""
        import cupy

        # The real GPU and the virtual one each have their own RawKernel, and one program may use both.
        if cupy.RawKernel not in self._raw_by_class:
            self._raw_by_class[cupy.RawKernel] = cupy.RawKernel(self.code, self.name, self.options)
        return self._raw_by_class[cupy.RawKernel]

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
