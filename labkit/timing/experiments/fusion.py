"""A contrast curve as five CuPy operations, and fused in four ways."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from labkit.kernels import fusion
from labkit.kernels.ladder import Array, Step
from labkit.timing.experiment import Case, Experiment
from labkit.timing.workloads import plain_copy


def _greys(n: int) -> Array:
    import cupy

    return cupy.arange(n, dtype=np.float32) / n


def in_cupy(make: Callable[[], Callable[[Array], Array]], n: int) -> Callable[[], object]:
    return partial(make(), _greys(n))


def by_hand(step: Step, n: int) -> Callable[[], object]:
    import cupy

    return partial(step, _greys(n), out=cupy.empty(n, np.float32))


_STEPS = [step.in_cuda_c for step in fusion.ladder]

experiment = Experiment(
    title="A contrast curve",
    size_label="pixels",
    sizes=[2**k for k in range(16, 29, 3)],
    cases=[
        Case("five operations", partial(in_cupy, lambda: fusion.five_operations)),
        Case("cupy.fuse", partial(in_cupy, fusion.make_fused)),
        Case("ElementwiseKernel", partial(in_cupy, fusion.make_elementwise)),
        *(Case(step.name, partial(by_hand, step)) for step in _STEPS),
        plain_copy(1),
    ],
    kernels=[
        fusion.make_fused,
        fusion.make_elementwise,
        *(part for step in _STEPS for part in (step.kernel, step.launcher)),
    ],
    # The input, and up to three arrays in CuPy's pool.
    memory=lambda n: 16 * n,
    bytes_moved=lambda n: 8 * n,
)
