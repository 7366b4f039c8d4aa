import numpy as np
import pytest

import labkit
from labkit.kernels import coalescing
from labkit.kernels.cuda_c import twin_of

pytestmark = pytest.mark.usefixtures("gpu")
each_language = pytest.mark.parametrize("in_c", [False, True], ids=["numba", "cuda"])


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def run(kernel, in_c, n, source, out, knob):
    args = (source, out, np.int32(knob), np.int32(n)) if in_c else (source, out, knob)
    trace = labkit.trace(twin_of(kernel) if in_c else kernel, -(-n // 64), 64, *args)
    assert not trace.findings
    return trace.totals


@each_language
@pytest.mark.parametrize(("n", "stride"), [(1, 1), (65, 3), (200, 8)])
def test_strided_copies_match_slicing(in_c, n, stride):
    a, taken, put = floats(n * stride), np.zeros(n, np.float32), np.zeros(n * stride, np.float32)
    run(coalescing.take_every, in_c, n, a, taken, stride)
    np.testing.assert_array_equal(taken, a[::stride])
    run(coalescing.put_every, in_c, n, taken, put, stride)
    np.testing.assert_array_equal(put, np.where(np.arange(a.size) % stride, 0, a))


@each_language
@pytest.mark.parametrize(("n", "used"), [(1, 1), (65, 3), (200, coalescing.FIELDS)])
def test_both_layouts_give_the_same_sums(in_c, n, used):
    table = floats(n, coalescing.FIELDS)
    for kernel, stored in ((coalescing.sum_structs, table), (coalescing.sum_arrays, table.T.copy())):
        out = np.zeros(n, np.float32)
        run(kernel, in_c, n, stored, out, used)
        np.testing.assert_allclose(out, table[:, :used].sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "dtype", "width"),
    [
        (coalescing.copy_bytes, np.uint8, 1),
        (coalescing.copy_floats, np.float32, 4),
        (coalescing.copy_quads, np.float32, 16),
    ],
)
def test_a_wider_copy_moves_the_same_sectors_in_fewer_requests(kernel, dtype, width):
    a = floats(384).view(dtype)
    out, n = np.zeros_like(a), a.nbytes // width
    trace = labkit.trace(kernel, n // 64 + 1, 64, a, out, np.int32(n))
    assert not trace.findings
    np.testing.assert_array_equal(out, a)
    assert trace.totals["global_load_sectors"] == a.nbytes // 32
    assert trace.totals["global_load_requests"] == n // 32
