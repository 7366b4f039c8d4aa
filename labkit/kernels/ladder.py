"""A ladder: kernels for one job, from naive to tuned, with one change a step.

>>> from labkit.kernels import transpose
>>> transpose.ladder                        # lists the steps
>>> transpose.ladder["padded tile"](matrix) # runs one, and returns a CuPy array
>>> transpose.ladder[-1].kernel             # for labkit.show
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import cuda

from labkit.kernels.cuda_c import CudaKernel, twin_of

Array = Any
"""An array on the GPU."""


@dataclass(frozen=True)
class Job:
    """What every step of a ladder takes and gives. `output_shape` raises if the inputs do not fit."""

    inputs: dict[str, int]
    output_shape: Callable[..., tuple[int, ...]]
    input_type: type = np.float32
    output_type: type = np.float32

    def arrays(self, inputs: tuple[Array, ...], out: Array | None) -> list[Array]:
        """The inputs and then the output, as contiguous CuPy arrays."""
        import cupy

        if len(inputs) != len(self.inputs):
            raise TypeError(f"This step takes ({', '.join(self.inputs)}), and got {len(inputs)} arguments.")
        arrays = [cupy.asarray(array) for array in inputs]
        for (name, dimensions), array in zip(self.inputs.items(), arrays, strict=True):
            if array.dtype != self.input_type:
                wanted = self.input_type.__name__
                raise TypeError(f"{name} is {array.dtype}, not {wanted}: pass {name}.astype(np.{wanted}).")
            if array.ndim != dimensions:
                raise ValueError(f"{name} should be {dimensions}-D, and has shape {array.shape}.")
        arrays = [cupy.ascontiguousarray(array) for array in arrays]
        shape = self.output_shape(*arrays)
        if out is None:
            return [*arrays, cupy.empty(shape, self.output_type)]
        if not (
            isinstance(out, cupy.ndarray)
            and (out.shape, out.dtype) == (shape, self.output_type)
            and out.flags.c_contiguous
        ):
            raise ValueError(
                f"out should be a contiguous CuPy array of {self.output_type.__name__}, {shape}."
            )
        if any(_overlap(out, array) for array in arrays):
            raise ValueError("out shares memory with an input, which would be overwritten before it is read.")
        return [*arrays, out]


def _overlap(a: Array, b: Array) -> bool:
    return a.data.ptr < b.data.ptr + b.nbytes and b.data.ptr < a.data.ptr + a.nbytes


@dataclass(frozen=True, repr=False)
class Step:
    """Call it with the job's inputs. `launcher(kernel, *inputs, out)` picks the grid and launches."""

    name: str
    change: str
    kernel: Any
    launcher: Callable[..., None]
    job: Job

    def __call__(self, *inputs: Array, out: Array | None = None) -> Array:
        arrays = self.job.arrays(inputs, out)
        if all(array.size for array in arrays):
            self.launcher(self.kernel, *arrays)
        else:
            arrays[-1].fill(0)  # A grid cannot be empty.
        return arrays[-1]

    @property
    def in_cuda_c(self) -> Step:
        """This step, run by its CUDA C kernel."""
        return self if isinstance(self.kernel, CudaKernel) else replace(self, kernel=twin_of(self.kernel))

    def __repr__(self) -> str:
        return f"{self.name} ({'CUDA C' if isinstance(self.kernel, CudaKernel) else 'Numba'}): {self.change}"


class Ladder:
    """Steps by position or by name. Each is given as (name, change, kernel, launcher)."""

    def __init__(self, job: Job, *steps: tuple[str, str, Any, Callable[..., None]]) -> None:
        self._steps = [Step(*step, job) for step in steps]

    def __getitem__(self, key: int | str) -> Step:
        if not isinstance(key, str):
            return self._steps[key]
        by_name = {step.name: step for step in self}
        if key not in by_name:
            raise KeyError(f"There is no step {key!r}. There are: {list(by_name)}")
        return by_name[key]

    def __iter__(self) -> Iterator[Step]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return "\n".join(f"{index}. {step}" for index, step in enumerate(self))


def launch(kernel: Any, grid: Any, block: Any, args: tuple, sizes: tuple[int, ...]) -> None:
    """Launch in either language. C's pointers carry no shape, so there `sizes` follow, as `long long`."""
    grid, block = (shape if isinstance(shape, tuple) else (shape,) for shape in (grid, block))
    if isinstance(kernel, CudaKernel):
        kernel(grid, block, tuple(np.int64(x) if isinstance(x, int) else x for x in (*args, *sizes)))
    else:
        kernel[grid, block](*(x if isinstance(x, int) else _for_numba(x) for x in args))


def _for_numba(array: Array) -> Array:
    # Given a CuPy array, Numba waits for its stream at every launch. On the default one there is no need.
    interface = array.__cuda_array_interface__
    if interface.get("stream") == 1:
        interface = {**interface, "stream": None}
    return cuda.from_cuda_array_interface(interface, owner=array)


def in_turns(source: Array, out: Array, passes: int) -> Iterator[tuple[int, Array, Array]]:
    """Each pass's number, source and target. Two arrays take turns, and the last pass writes `out`."""
    import cupy

    targets = (out, cupy.empty_like(out))
    for done in range(passes):
        target = targets[(passes - 1 - done) % 2]
        yield done, source, target
        source = target


def product_shape(a: Array, b: Array) -> tuple[int, int]:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"a has {a.shape[1]} columns and b has {b.shape[0]} rows: they must be as many.")
    return a.shape[0], b.shape[1]


def blocks_for(items: int, items_per_block: int) -> int:
    return -(-items // items_per_block)


def resident_blocks(threads_per_block: int) -> int:
    """How many blocks this GPU runs at once, if registers and shared memory set no lower limit."""
    device = cuda.get_current_device()
    return device.MULTIPROCESSOR_COUNT * (device.MAX_THREADS_PER_MULTIPROCESSOR // threads_per_block)
