"""The convolution ladder, and the same filter through a texture, beside a plain copy."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from labkit.kernels.convolution import SIDE, filter_texture, ladder, texture_of, through_texture
from labkit.kernels.ladder import Array, Step
from labkit.timing.experiment import Case, Experiment
from labkit.timing.workloads import Workload, plain_copy, random_array

WEIGHTS = np.random.default_rng(0).random((SIDE, SIDE), np.float32)


def _images(side: int) -> tuple[Array, Array]:
    import cupy

    return random_array(side, side), cupy.empty((side, side), np.float32)


def _by_step(step: Step, side: int) -> Callable[[], object]:
    import cupy

    image, out = _images(side)
    # Each step gets the weights where it wants them, so that no copy is timed.
    weights = cupy.asarray(WEIGHTS) if step.name == ladder[0].name else WEIGHTS
    return partial(step, image, weights, out=out)


def _by_texture(side: int) -> Callable[[], object]:
    """The copy into the CUDA array is not timed."""
    image, out = _images(side)
    return partial(through_texture, texture_of(image), WEIGHTS, out)


def _correlate(image: Array, weights: Array, out: Array) -> Array:
    from cupyx.scipy import ndimage

    return ndimage.correlate(image, _weights_on_gpu(), output=out, mode="nearest")


@cache
def _weights_on_gpu() -> Array:
    import cupy

    return cupy.asarray(WEIGHTS)


CONVOLUTION = Workload(
    name="filter",
    ladder=ladder,
    peer_name="CuPy correlate",
    peer=_correlate,
    inputs=lambda rows, cols: (random_array(rows, cols), WEIGHTS),
    bytes_moved=lambda rows, cols: 8 * rows * cols,
    flops=lambda rows, cols: 2 * SIDE**2 * rows * cols,
)

_steps = [Case(step.name, partial(_by_step, step.in_cuda_c)) for step in ladder]

experiment = Experiment(
    title=f"A {SIDE} x {SIDE} filter",
    size_label="rows and columns",
    sizes=[1024, 2048, 4096, 8192, 16384],
    cases=[*_steps[:3], Case("texture", _by_texture), *_steps[3:], plain_copy(2)],
    kernels=[
        *(part for step in ladder for part in (step.in_cuda_c.kernel, step.launcher)),
        *(filter_texture, through_texture, texture_of),
    ],
    memory=lambda side: 16 * side**2,
    bytes_moved=lambda side: CONVOLUTION.bytes_moved(side, side),
    flops=lambda side: CONVOLUTION.flops(side, side),
)
