import numpy as np
import pytest

import labkit
from labkit.kernels.matvec_variants import matvec_batch, matvec_shared_x, matvec_shared_x_c


@pytest.mark.parametrize("in_c", [False, True], ids=["Numba", "CUDA C"])
@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (263, 7), (3, 1031), (256, 512)])
def test_x_in_shared_memory(gpu, in_c, rows, cols):
    rng = np.random.default_rng(rows)
    a, x = rng.random((rows, cols), np.float32), rng.random(cols, np.float32)
    y = np.full(rows, np.nan, np.float32)
    kernel, sizes = (matvec_shared_x_c, np.int64([rows, cols])) if in_c else (matvec_shared_x, ())
    trace = labkit.trace(kernel, -(-rows // 256), 256, a, x, y, *sizes)
    assert not trace.findings
    np.testing.assert_allclose(y, a.astype(float) @ x, rtol=1e-5)


@pytest.mark.parametrize(("count", "rows", "cols"), [(1, 1, 1), (3, 5, 33), (7, 40, 100)])
def test_a_batch_of_separate_matrices(gpu, count, rows, cols):
    import cupy as cp

    rng = np.random.default_rng(count)
    stack, xs = rng.random((count, rows, cols), np.float32), rng.random((count, cols), np.float32)
    # Allocated last to first, so that no fixed stride leads from one matrix to the next.
    matrices = [cp.asarray(a) for a in stack[::-1]][::-1]
    table = cp.asarray(np.array([a.data.ptr for a in matrices], np.uint64))
    ys = cp.full((count, rows), np.nan, np.float32)
    matvec_batch((rows, count), (32,), (table, cp.asarray(xs), ys, np.int32(rows), np.int32(cols)))
    assert not gpu.findings
    np.testing.assert_allclose(ys.get(), np.einsum("mrc,mc->mr", stack.astype(float), xs), rtol=1e-5)
