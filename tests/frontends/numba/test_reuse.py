"""A launch reuses what `specialize` compiled only where compiling again would give the same."""

import math
import sys
from types import ModuleType

import numpy as np
import pytest
from numba import cuda, float32
from numba.cuda.cudadrv import devicearray

FACTOR, TABLE, settings = 2, np.array([1.0]), ModuleType("settings")
settings.factor = 2


@cuda.jit(device=True, inline="always")
def scaled(x):
    return x * FACTOR


def by_global(a):
    a[cuda.grid(1)] = float32(math.sqrt(FACTOR**2))


def by_device_function(a):
    a[0] = scaled(1)


def by_table(a):
    a[0] = 2 * TABLE[0]


def by_module(a):
    a[0] = settings.factor


def launched(function, change):
    """The result of a launch after `specialize` and a change, and whether it was compiled only once."""
    kernel, a = cuda.jit(function), cuda.to_device(np.zeros(1))
    special = kernel.specialize(a)
    change()
    kernel[1, 1](a)
    return a.copy_to_host()[0], list(kernel.overloads.values()) == list(special.overloads.values())


@pytest.mark.parametrize("function", [by_global, by_device_function])
def test_a_kernel_whose_constants_are_the_same_is_compiled_once(gpu, function):
    assert launched(function, lambda: None) == (2, True)


@pytest.mark.parametrize("function", [by_global, by_device_function, by_table, by_module])
def test_a_launch_sees_a_constant_that_has_changed_since(gpu, monkeypatch, function):
    monkeypatch.setattr(sys.modules[__name__], "TABLE", np.array([1.0]))

    def change():
        monkeypatch.setattr(sys.modules[__name__], "FACTOR", 6)
        monkeypatch.setattr(settings, "factor", 6)
        TABLE[0] = 3

    assert launched(function, change) == (6, False)


def test_a_launch_sees_a_closure_that_has_changed_since(gpu):
    factor = 2

    def by_closure(a):
        a[0] = factor

    def change():
        nonlocal factor
        factor = 6

    assert launched(by_closure, change) == (6, False)


def test_each_array_has_the_type_that_numba_gives_it(gpu):
    square = cuda.to_device(np.zeros((4, 4), np.float32))
    pairs = [np.dtype([("x", "i4"), ("y", "i4")], align=align) for align in (False, True)]
    arrays = [square, square[:, 1:], square[0], square[:, 0], square[:0], cuda.to_device(np.zeros((4, 4)).T)]
    arrays += [cuda.to_device(np.zeros(2, dtype)) for dtype in ("i4", "u4", "M8[s]", "M8[D]", *pairs)]
    arrays.append(devicearray.DeviceNDArray((4, 4), (0, 4), np.dtype("f4"), gpu_data=square.gpu_data))
    own = devicearray.DeviceNDArrayBase._numba_type_.func.__wrapped__
    assert [array._numba_type_ for array in arrays] == [*map(own, arrays)]
