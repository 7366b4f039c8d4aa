import numpy as np
import pytest

import labkit
from labkit.kernels import shared_memory
from labkit.kernels.cuda_c import twin_of

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("kernel", [shared_memory.flip, shared_memory.flip_c], ids=["numba", "cuda"])
@pytest.mark.parametrize("n", [1, 33, 1024])
def test_flip_reverses(kernel, n):
    a = np.arange(n, dtype=np.float32)
    assert not labkit.trace(kernel, 1, n, a).findings
    np.testing.assert_array_equal(a, np.arange(n)[::-1])


@pytest.mark.parametrize("in_c", [False, True], ids=["numba", "cuda"])
@pytest.mark.parametrize("kernel", [shared_memory.smooth_global, shared_memory.smooth_shared])
@pytest.mark.parametrize(("n", "radius"), [(1, 2), (64, 0), (65, 3), (300, 100)])
def test_smoothing_matches_a_convolution(in_c, kernel, n, radius):
    a, out = np.random.default_rng(0).random(n, np.float32), np.zeros(n, np.float32)
    args = (a, out, np.int32(radius), np.int32(n)) if in_c else (a, out, radius)
    trace = labkit.trace(
        twin_of(kernel) if in_c else kernel, -(-n // 64), 64, *args, shared=4 * (64 + 2 * radius)
    )
    assert not trace.findings
    width = 2 * radius + 1
    np.testing.assert_allclose(
        out, np.convolve(np.pad(a, radius), np.ones(width) / width, "valid"), rtol=1e-5
    )
