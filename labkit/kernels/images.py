"""Filling images and volumes, with a thread for each element."""

from __future__ import annotations

from numba import cuda

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def fill(image: Array) -> None:
    x, y = cuda.grid(2)
    height, width = image.shape
    if x < width and y < height:
        image[y, x] = 1


@cuda.jit
def fill_swapped(image: Array) -> None:
    y, x = cuda.grid(2)
    height, width = image.shape
    if x < width and y < height:
        image[y, x] = 1


@cuda.jit
def fill_suspect(image: Array) -> None:
    x, y = cuda.grid(2)
    height, width = image.shape
    if 0 < x < width and 0 < y < height:
        image[y, x] = 1


@cuda.jit
def fill_volume(volume: Array) -> None:
    x, y, z = cuda.grid(3)
    depth, height, width = volume.shape
    if x < width and y < height and z < depth:
        volume[z, y, x] = 1


fill_c = twin(fill, "images.cu")
fill_suspect_c = twin(fill_suspect, "images.cu")
