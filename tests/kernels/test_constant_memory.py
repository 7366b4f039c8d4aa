import numpy as np
import pytest

import labkit
from labkit.kernels import constant_memory
from labkit.kernels.constant_memory import READS, TERMS

pytestmark = pytest.mark.usefixtures("gpu")


def with_symbol(kernel, symbol, values):
    """The kernel, in a module whose variable holds the values."""
    import cupy as cp

    module = cp.RawModule(code=kernel.code)
    cp.ndarray(values.shape, values.dtype, module.get_global(symbol)).set(values)
    return module.get_function(kernel.name)


@pytest.mark.parametrize("in_c", [False, True], ids=["numba", "cuda"])
def test_look_up_squares_every_key_and_each_address_takes_a_turn(in_c):
    keys = np.r_[np.random.default_rng(0).permutation(32), np.full(33, 7)].astype(np.int32)
    out = np.zeros(keys.size, np.float32)
    if in_c:
        trace = labkit.trace(constant_memory.look_up_c, 2, 64, keys, out, np.int32(keys.size))
    else:
        trace = labkit.trace(constant_memory.look_up, 2, 64, keys, out)
    assert not trace.findings
    np.testing.assert_array_equal(out, keys**2)
    assert (trace.totals["constant_requests"], trace.totals["constant_replays"]) == (3, 31)


@pytest.mark.parametrize("n", [1, 65])
def test_both_polynomials_match_numpy(n):
    rng = np.random.default_rng(0)
    x, terms = rng.random(n, np.float32), rng.random(TERMS, np.float32)
    in_constant = with_symbol(constant_memory.polynomial, "coefficients", terms)
    for kernel, extra in ((in_constant, ()), (constant_memory.polynomial_global, (terms,))):
        out = np.zeros_like(x)
        assert not labkit.trace(kernel, 2, 64, x, out, np.int32(n), *extra).findings
        np.testing.assert_allclose(out, np.polyval(terms[::-1], x), rtol=1e-5)


@pytest.mark.parametrize("addresses", [1, 4, 32])
def test_both_table_sums_match_numpy(addresses):
    items = np.random.default_rng(0).random(READS + 32, np.float32)
    expected = [items[t % addresses :][:READS].sum() for t in range(64)]
    in_constant = with_symbol(constant_memory.sum_table, "table", items)
    for kernel, extra, replays in (
        (in_constant, (), 2 * READS * (addresses - 1)),
        (constant_memory.sum_table_global, (items,), 0),
    ):
        out = np.zeros(64, np.float32)
        trace = labkit.trace(kernel, 2, 32, out, np.int32(addresses), *extra)
        assert not trace.findings
        np.testing.assert_allclose(out, expected, rtol=1e-5)
        assert trace.totals["constant_replays"] == replays
