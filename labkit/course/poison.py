"""The filler in an output array, by which a check knows what no thread wrote."""

from __future__ import annotations

import numpy as np

from labkit.course.exercise import Output

_BYTE = 0xA5


def poisoned(output: Output) -> np.ndarray:
    array = np.empty(output.shape, output.dtype)
    if array.dtype.kind in "fc":
        array.fill(np.nan)
    else:
        array.reshape(-1).view(np.uint8).fill(_BYTE)
    return array


def is_poison(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "fc":
        return np.isnan(array)
    return array == poisoned(Output(1, array.dtype))[0]
