"""A plain device array takes a short way to the kernel, which must give what numba-cuda's own does."""

import numpy as np
import pytest
from numba import cuda

VIEWS = {
    "whole": lambda a: a,
    "rows": lambda a: a[1:3],
    "column": lambda a: a[:, 2],
    "backwards": lambda a: a[::-1, ::2],
    "empty": lambda a: a[:0],
    "in Fortran's order": lambda a: cuda.to_device(np.asfortranarray(a.copy_to_host())),
    "no axis": lambda a: cuda.to_device(np.array(1.0)),
    "records": lambda a: cuda.to_device(np.zeros(3, [("x", "i2"), ("y", "f8")])),
}


@cuda.jit
def idle(a, n):
    pass


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_both_ways_give_the_same_parameters_and_names(gpu, view):
    specs, array = [], view(cuda.to_device(np.ones((4, 6), np.float32)))
    gpu.before_launch = lambda kernel, spec: specs.append((spec.parameters, spec.arrays))
    idle[1, 1](array, -1)
    idle[1, 1](cuda.In(array), -1)
    assert specs[0] == specs[1]
    assert [(item.name, item.shape) for item in specs[0][1]] == [("a", array.shape)]
