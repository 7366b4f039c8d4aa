"""What each ladder is timed on, and the library call that it is timed beside."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from labkit.kernels import histogram, matmul, matvec, reduction, scan, transpose
from labkit.kernels.ladder import Array, Ladder, Step
from labkit.timing import cub, machine
from labkit.timing.experiment import Case, Experiment
from labkit.timing.remote import only_in_numba

Shape = tuple[int, ...]
COPY = "a plain copy"


@dataclass(frozen=True, kw_only=True)
class Workload:
    """`inputs`, `bytes_moved` and `flops` take the job's dimensions. `peer` takes the inputs, then `out`."""

    name: str
    ladder: Ladder
    peer_name: str
    peer: Callable[..., Array]
    inputs: Callable[..., tuple[Array, ...]]
    bytes_moved: Callable[..., int]
    flops: Callable[..., int] = lambda *shape: 0
    in_cub: cub.Algorithm | None = None
    #: Why the GPU in use cannot run a step, or "" if it can.
    obstacle: Callable[[Step], str] = lambda step: ""

    def memory(self, shape: Shape) -> int:
        """The arrays themselves, and as much again for a second result and for scratch space."""
        return 2 * self.bytes_moved(*shape)

    def arrays(self, shape: Shape) -> list[Array]:
        """The inputs, then an output."""
        return self.ladder[0].job.arrays(self.inputs(*shape), None)

    def experiment(
        self,
        title: str,
        size_label: str,
        sizes: Sequence[int],
        dimensions: int = 1,
        extra: Sequence[Case] = (),
    ) -> Experiment:
        """Every step and then the libraries, on jobs that have the same size in each dimension.

        The steps run in CUDA C, so that one thing changes between two. The last Numba step runs in both.
        """

        def prepare_step(step: Step, size: int) -> Callable[[], Any]:
            *inputs, out = self.arrays((size,) * dimensions)
            return partial(step, *inputs, out=out)

        def prepare_peer(size: int) -> Callable[[], Any]:
            return partial(self.peer, *self.arrays((size,) * dimensions))

        def prepare_cub(algorithm: cub.Algorithm, size: int) -> Callable[[], Any]:
            return partial(algorithm, *self.inputs(size))

        steps = [Case(step.name, partial(prepare_step, step.in_cuda_c)) for step in self.ladder]
        if self.in_cub:
            steps.append(Case(cub.LABEL, partial(prepare_cub, self.in_cub), reference=True))
        last_numba = [step for step in self.ladder if step.in_cuda_c is not step][-1]
        in_numba = Case(
            f"{last_numba.name}, in Numba", only_in_numba(partial(prepare_step, last_numba)), reference=True
        )
        return Experiment(
            title=title,
            size_label=size_label,
            sizes=sizes,
            cases=[*steps, Case(self.peer_name, prepare_peer, reference=True), *extra, in_numba],
            kernels=[
                part for step in self.ladder for part in (step.kernel, step.in_cuda_c.kernel, step.launcher)
            ],
            memory=lambda size: self.memory((size,) * dimensions),
            bytes_moved=lambda size: self.bytes_moved(*(size,) * dimensions),
            flops=lambda size: self.flops(*(size,) * dimensions),
        )


@cache
def _pattern(dtype: type) -> np.ndarray:
    rng, count = np.random.default_rng(0), 1_000_003  # A prime, so that rows do not repeat.
    return rng.integers(0, 256, count, np.uint8) if dtype is np.uint8 else rng.random(count, np.float32)


def random_array(*shape: int, dtype: type = np.float32) -> Array:
    """Random items, repeated on the GPU: the host would take seconds to draw a gigabyte."""
    import cupy

    count = math.prod(shape)
    pattern = _pattern(dtype)[:count]
    return cupy.tile(cupy.asarray(pattern), -(-count // pattern.size))[:count].reshape(shape)


def _equal_bytes(count: int) -> tuple[Array]:
    import cupy

    return (cupy.full(count, 77, np.uint8),)


def _sgemv(a: Array, x: Array, out: Array) -> Array:
    if machine.twin():
        return np.matmul(a, x, out=out)  # The board plays this as cuBLAS's call.
    import cupy.cublas

    cupy.cublas.gemv("N", 1.0, a, x, 0.0, out)
    return out


def _sgemm(a: Array, b: Array, out: Array) -> Array:
    if machine.twin():
        return np.matmul(a, b, out=out)
    import cupy.cublas

    return cupy.cublas.gemm("N", "N", a, b, out=out)


def _transposed_copy(a: Array, out: Array) -> Array:
    out[...] = a.T
    return out


def _bincount(data: Array, out: Array) -> Array:
    import cupy

    return cupy.bincount(data, minlength=histogram.BINS)


def plain_copy(dimensions: int) -> Case:
    """The ceiling for a job that reads and writes every item once."""

    def prepare(size: int) -> Callable[[], Any]:
        import cupy

        source = random_array(size**dimensions)
        return partial(cupy.copyto, cupy.empty_like(source), source)

    return Case(COPY, prepare, flops=lambda size: 0, reference=True)


MATVEC = Workload(
    name="matvec",
    ladder=matvec.ladder,
    peer_name="cuBLAS sgemv",
    peer=_sgemv,
    inputs=lambda rows, cols: (random_array(rows, cols), random_array(cols)),
    bytes_moved=lambda rows, cols: 4 * (rows * cols + rows + cols),
    flops=lambda rows, cols: 2 * rows * cols,
)
TRANSPOSE = Workload(
    name="transpose",
    ladder=transpose.ladder,
    peer_name="CuPy a.T copy",
    peer=_transposed_copy,
    inputs=lambda rows, cols: (random_array(rows, cols),),
    bytes_moved=lambda rows, cols: 8 * rows * cols,
)
SUM = Workload(
    name="sum",
    ladder=reduction.ladder,
    peer_name="cupy.sum",
    peer=lambda values, out: values.sum(),
    inputs=lambda n: (random_array(n),),
    bytes_moved=lambda n: 4 * n,
    flops=lambda n: n,
    in_cub=cub.SUM,
)
SCAN = Workload(
    name="scan",
    ladder=scan.ladder,
    peer_name="cupy.cumsum",
    peer=lambda values, out: values.cumsum(),
    inputs=lambda n: (random_array(n),),
    bytes_moved=lambda n: 8 * n,
    flops=lambda n: n,
    in_cub=cub.SCAN,
)
HISTOGRAM = Workload(
    name="histogram",
    ladder=histogram.ladder,
    peer_name="cupy.bincount",
    peer=_bincount,
    inputs=lambda n: (random_array(n, dtype=np.uint8),),
    bytes_moved=lambda n: n,
    in_cub=cub.HISTOGRAM,
)
HISTOGRAM_OF_EQUAL_BYTES = replace(HISTOGRAM, inputs=_equal_bytes)
MATMUL = Workload(
    name="matmul",
    ladder=matmul.ladder,
    peer_name="cuBLAS sgemm",
    peer=_sgemm,
    inputs=lambda rows, depth, cols: (random_array(rows, depth), random_array(depth, cols)),
    bytes_moved=lambda rows, depth, cols: 4 * (rows * depth + depth * cols + rows * cols),
    flops=lambda rows, depth, cols: 2 * rows * depth * cols,
)
