import numpy as np
import pytest

import labkit
from labkit.kernels.atomics import multiply_all, sum_in_order
from labkit.kernels.cuda_c import twin_of

each_language = pytest.mark.parametrize("in_c", [False, True], ids=["Numba", "CUDA C"])


def run(kernel, in_c, grid, block, *arrays):
    if in_c:
        return labkit.trace(twin_of(kernel), grid, block, *arrays, np.int32(arrays[0].size))
    return labkit.trace(kernel, grid, block, *arrays)


@each_language
@pytest.mark.parametrize("n", [1, 33, 200])
def test_compare_and_swap_loses_no_factor(gpu, in_c, n):
    rng = np.random.default_rng(n)
    factors = rng.choice(np.int32([-1, 1]), n)
    factors[rng.integers(0, n, 12)] = rng.integers(2, 5, 12)
    product = np.int32([7])
    trace = run(multiply_all, in_c, -(-n // 32), 32, factors, product)
    assert not trace.findings
    assert product[0] == 7 * factors.prod()


@each_language
@pytest.mark.parametrize(("n", "grid", "block"), [(1, 1, 1), (33, 2, 32), (5000, 7, 96)])
def test_the_last_thread_adds_in_a_fixed_order(gpu, in_c, n, grid, block):
    values, threads = np.random.default_rng(n).random(n, np.float32), grid * block
    parts, total = np.full(threads, np.nan, np.float32), np.float32([np.nan])
    trace = run(sum_in_order, in_c, grid, block, values, parts, np.int32([0]), total)
    assert not trace.findings
    # cumsum adds from first to last, so this must match to the bit.
    rounds = np.pad(values, (0, -n % threads)).reshape(-1, threads)
    assert total[0] == rounds.cumsum(axis=0)[-1].cumsum()[-1]
