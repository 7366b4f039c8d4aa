import numpy as np
import pytest

from labkit.kernels import matmul, matvec, reduction, transpose
from labkit.kernels.cuda_c import twin_of


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_steps_are_found_by_name_or_position():
    ladder = transpose.ladder
    assert ladder["padded tile"] is ladder[2]
    assert ladder[2].in_cuda_c.kernel is twin_of(transpose.transpose_padded)
    assert "2. padded tile (Numba): One more column" in repr(ladder)
    with pytest.raises(KeyError, match=r"no step 'fast'.*'naive'"):
        ladder["fast"]


@pytest.mark.parametrize(
    ("ladder", "inputs", "error", "message"),
    [
        (reduction.ladder, [np.ones(4)], TypeError, r"values is float64.*astype\(np.float32\)"),
        (reduction.ladder, [floats(2, 2)], ValueError, r"values should be 1-D.*\(2, 2\)"),
        (matvec.ladder, [floats(2, 3)], TypeError, r"takes \(a, x\), and got 1"),
        (matvec.ladder, [floats(2, 3), floats(2)], ValueError, "3 columns and x has 2"),
        (matmul.ladder, [floats(2, 3), floats(2, 3)], ValueError, "3 columns and b has 2 rows"),
    ],
)
def test_inputs_that_do_not_fit_are_named(gpu, ladder, inputs, error, message):
    with pytest.raises(error, match=message):
        ladder[0](*inputs)


def test_an_unsuitable_out_is_refused_and_left_alone(gpu):
    import cupy as cp

    a = cp.asarray(floats(4, 4))
    for out in floats(4, 4), cp.zeros((4, 5), np.float32), cp.zeros((4, 4)), cp.zeros((4, 4), np.float32).T:
        with pytest.raises(ValueError, match="contiguous CuPy array of float32"):
            transpose.ladder[0](a, out=out)
    with pytest.raises(ValueError, match="shares memory"):
        transpose.ladder[0](a, out=a)
    np.testing.assert_array_equal(a.get(), floats(4, 4))


def test_numpy_numba_and_strided_arrays_are_all_taken(gpu):
    import cupy as cp
    from numba import cuda

    a = floats(6, 10)
    for given, expected in (a, a.T), (cuda.to_device(a), a.T), (cp.asarray(a)[::2, 1::3], a[::2, 1::3].T):
        np.testing.assert_array_equal(transpose.ladder[-1](given).get(), expected)


def test_empty_inputs_give_what_numpy_gives(gpu):
    assert reduction.ladder[-1](floats(0)).get().tolist() == [0]
    assert matmul.ladder[-1](floats(2, 0), floats(0, 1)).get().tolist() == [[0], [0]]
    assert transpose.ladder[-1](floats(0, 3)).shape == (3, 0)
