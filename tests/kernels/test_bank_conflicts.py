import math

import numpy as np
import pytest

import labkit
from labkit.kernels.bank_conflicts import read_apart, read_apart_c


@pytest.mark.parametrize("kernel", [read_apart, read_apart_c], ids=["numba", "cuda"])
@pytest.mark.parametrize("stride", [0, 1, 2, 12, 32, 33])
def test_a_stride_conflicts_by_what_it_shares_with_32(gpu, kernel, stride):
    out, reads = np.zeros(128, np.float32), 5
    trace = labkit.trace(kernel, 2, 64, out, np.int32(stride), np.int32(reads))
    assert not trace.findings
    np.testing.assert_array_equal(out, np.arange(128) % 32 * stride * reads + sum(range(reads)))
    ways = math.gcd(stride, 32) if stride else 1
    assert trace.totals["shared_load_wavefronts"] == 4 * reads * ways
