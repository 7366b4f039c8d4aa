"""The kernels of lessons 01 to 04, each beside its twin."""

import numpy as np
import pytest

import labkit
from labkit.kernels import arithmetic, grids, hello, images


def run(kernel, grid, block, *args):
    args = [np.int32(value) if isinstance(value, int) else value for value in args]
    assert labkit.trace(kernel, grid, block, *args).findings == []


@pytest.mark.parametrize(
    ("kernel", "blocks", "threads", "length"),
    [
        (hello.add_in_a_loop, 1, 1, ()),
        (hello.add, 7, 10, ()),
        (hello.add_c, 7, 10, ()),
        (grids.add_guarded, 3, 32, ()),
        (grids.add_guarded_c, 3, 32, (70,)),
        (grids.add_strided, 3, 8, ()),
        (grids.add_strided_c, 3, 8, (70,)),
    ],
)
def test_adding(kernel, blocks, threads, length):
    a, b, out = np.random.default_rng(0).random((3, 70), np.float32)
    run(kernel, blocks, threads, a, b, out, *length)
    np.testing.assert_array_equal(out, a + b)


@pytest.mark.parametrize(
    ("kernel", "grid", "sizes", "first"),
    [
        (images.fill, (3, 2), (), 0),
        (images.fill_c, (3, 2), (9, 5), 0),
        (images.fill_swapped, (2, 3), (), 0),
        (images.fill_suspect, (3, 2), (), 1),
        (images.fill_suspect_c, (3, 2), (9, 5), 1),
    ],
)
def test_filling_from_the_first_row_and_column(kernel, grid, sizes, first):
    image, expected = np.zeros((2, 5, 9), np.float32)
    expected[first:, first:] = 1
    run(kernel, grid, (4, 4), image, *sizes)
    np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize(("kernel", "length"), [(arithmetic.iterate, ()), (arithmetic.iterate_c, (33,))])
def test_iterating(kernel, length):
    c, out = np.random.default_rng(0).random((2, 33), np.float32) / 4
    run(kernel, 2, 32, c, out, 2, *length)
    np.testing.assert_allclose(out, (c * c + c) ** 2 + c, rtol=1e-6)
