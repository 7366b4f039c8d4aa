import numpy as np
import pytest

import labkit
from labkit.kernels import warps


@pytest.mark.parametrize("group", [1, 5, 32])
@pytest.mark.parametrize("in_c", [False, True])
def test_two_paths_reach_their_fixed_points(gpu, group, in_c):
    a = np.random.default_rng(0).random(101, np.float32) / 2
    out = np.full_like(a, np.nan)
    kernel, sizes = (warps.two_paths_c, (group, 60, a.size)) if in_c else (warps.two_paths, (group, 60))
    assert not labkit.trace(kernel, 2, 64, a, out, *map(np.int32, sizes)).findings
    expected = np.where(np.arange(a.size) // group % 2, (np.sqrt(1 + 4 * a) - 1) / 2, a / (1 - a))
    np.testing.assert_allclose(out, expected, atol=1e-6)


@pytest.mark.parametrize("n", [1, 192, 193, 256, 1001])
@pytest.mark.parametrize("kernel", [warps.copy_by_ones, warps.copy_by_fours])
def test_copies(gpu, kernel, n):
    a, out = np.random.default_rng(0).random((2, n), np.float32)
    assert not labkit.trace(kernel, 2, 32, a, out, np.int32(n)).findings
    np.testing.assert_array_equal(out, a)
