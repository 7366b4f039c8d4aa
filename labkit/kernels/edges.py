"""An edge detector for RGB camera frames: to grey, blur, then measure the slope.

The last two stages each look at 3 x 3 pixels, so each gives an image two rows and two columns smaller.
"""

from __future__ import annotations

import numpy as np
from numba import cuda, int32

from labkit.kernels.cuda_c import CudaKernel, twin
from labkit.kernels.ladder import Array, blocks_for

BLOCK = (32, 8)
THREADS = BLOCK[0] * BLOCK[1]
TILE = 32  # The fused kernel's blocks each give TILE x TILE pixels.
BLURRED, GREY = TILE + 2, TILE + 4


@cuda.jit(device=True)
def grey_at(frame: Array, y: int, x: int) -> int:
    return (77 * frame[y, x, 0] + 150 * frame[y, x, 1] + 29 * frame[y, x, 2]) >> 8


@cuda.jit(device=True)
def across(image: Array, y: int, x: int) -> int:
    return int32(image[y, x] + 2 * image[y, x + 1] + image[y, x + 2])


@cuda.jit(device=True)
def down(image: Array, y: int, x: int) -> int:
    return int32(image[y, x] + 2 * image[y + 1, x] + image[y + 2, x])


@cuda.jit(device=True)
def blur_at(grey: Array, y: int, x: int) -> int:
    return (across(grey, y, x) + 2 * across(grey, y + 1, x) + across(grey, y + 2, x)) >> 4


@cuda.jit(device=True)
def slope_at(blurred: Array, y: int, x: int) -> int:
    """The Sobel filter."""
    along_x = down(blurred, y, x + 2) - down(blurred, y, x)
    along_y = across(blurred, y + 2, x) - across(blurred, y, x)
    return min(abs(along_x) + abs(along_y), 255)


@cuda.jit
def to_grey(frame: Array, grey: Array) -> None:
    x, y = cuda.grid(2)
    if y < grey.shape[0] and x < grey.shape[1]:
        grey[y, x] = grey_at(frame, y, x)


@cuda.jit
def blur(grey: Array, blurred: Array) -> None:
    x, y = cuda.grid(2)
    if y < blurred.shape[0] and x < blurred.shape[1]:
        blurred[y, x] = blur_at(grey, y, x)


@cuda.jit
def slope(blurred: Array, edges: Array) -> None:
    x, y = cuda.grid(2)
    if y < edges.shape[0] and x < edges.shape[1]:
        edges[y, x] = slope_at(blurred, y, x)


@cuda.jit
def fused(frame: Array, edges: Array) -> None:
    grey = cuda.shared.array((GREY, GREY), int32)
    blurred = cuda.shared.array((BLURRED, BLURRED), int32)
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    rows, cols = edges.shape[0] - top, edges.shape[1] - left
    me = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    for i in range(me, GREY * GREY, THREADS):
        y, x = i // GREY, i % GREY
        if y < rows + 4 and x < cols + 4:
            grey[y, x] = grey_at(frame, top + y, left + x)
    cuda.syncthreads()
    for i in range(me, BLURRED * BLURRED, THREADS):
        y, x = i // BLURRED, i % BLURRED
        if y < rows + 2 and x < cols + 2:
            blurred[y, x] = blur_at(grey, y, x)
    cuda.syncthreads()
    for i in range(me, TILE * TILE, THREADS):
        y, x = i // TILE, i % TILE
        if y < rows and x < cols:
            edges[top + y, left + x] = slope_at(blurred, y, x)


stages_c = tuple(twin(stage, "edges.cu") for stage in (to_grey, blur, slope))
stages_int32_c = tuple(CudaKernel("edges.cu", stage.name, ("-DBETWEEN=int",)) for stage in stages_c)
fused_c = twin(fused, "edges.cu")


def grid_for(image: Array, tile: tuple[int, int] = BLOCK) -> tuple[int, int]:
    """The blocks that cover an image, when each gives `tile` (columns, rows) of it."""
    return blocks_for(image.shape[1], tile[0]), blocks_for(image.shape[0], tile[1])


def scene(height: int, width: int) -> np.ndarray:
    """A made-up camera frame: a road, a sun and a house, with sensor noise."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : width / height : width * 1j]
    middle = width / height / 2
    frame = np.empty((height, width, 3))
    frame[:] = 120, 175, 235
    for is_inside, colour in (
        (np.hypot(x - 1.6 * middle, y - 0.2) < 0.11, (255, 245, 170)),
        (y > 0.55, (70, 140, 60)),
        ((y > 0.55) & (abs(x - middle) < 0.9 * (y - 0.5)), (55, 55, 60)),
        ((y > 0.55) & (abs(x - middle) < 0.04 * (y - 0.4)) & (y % 0.16 < 0.1), (240, 240, 240)),
        ((abs(x - 0.4 * middle) < 0.13) & (abs(y - 0.5) < 0.11), (235, 225, 205)),
        ((abs(x - 0.4 * middle) < 1.2 * (y - 0.25)) & (y < 0.4), (150, 45, 35)),
    ):
        frame[is_inside] = colour
    return np.clip(frame + np.random.default_rng(0).normal(0, 6, frame.shape), 0, 255).astype(np.uint8)
