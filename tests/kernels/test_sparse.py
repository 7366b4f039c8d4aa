import numpy as np
import pytest

from labkit.kernels import sparse, sparse_matrices
from labkit.kernels.sparse import TILE
from labkit.kernels.sparse_matrices import arrays_of, to_ell, with_lengths
from labkit.timing.experiments import sparse as timed
from labkit.timing.workloads import random_array

STEPS = {
    f"{step.name}, {language}": version
    for step in (*sparse.ladder, sparse.ell)
    for language, version in (("Numba", step), ("CUDA C", step.in_cuda_c))
    if language == "CUDA C" or step.in_cuda_c is not step
}
LENGTHS = {
    "one item": [1],
    "no rows": [],
    "only empty rows": [0, 0, 0],
    "round a warp": [31, 0, 32, 33, 1, 64, 65],
    "one past a block": np.arange(257) * 7 % 41,
    "empty rows at both ends": [0, 0, 5, 0, 0],
}
AT_BORDERS = {
    "one whole tile": [TILE],
    "one past a tile": [TILE - 1, 2],
    "rows that end at borders": [0, TILE - 3, 3, 0, 0, TILE, 0, 1, 0],
    "a row across whole tiles": [5, 3 * TILE + 1, 40, 2],
    "more rows than threads": [0] * 600 + [1] * (TILE + 300) + [0] * 300,
    "long rows in every lane": [33] * 70,
}


def multiplies(step, lengths):
    import cupy as cp

    rng = np.random.default_rng(len(lengths))
    matrix = with_lengths(lengths, max(lengths, default=0) + 9)
    matrix.data *= rng.choice([-1, 1], matrix.nnz)
    x = rng.uniform(1, 2, matrix.shape[1]).astype(np.float32)
    out = cp.full(len(lengths), np.nan, np.float32)
    step(*(to_ell if step.name == "ELL" else arrays_of)(matrix), x, out=out)
    return np.allclose(out.get(), matrix @ x.astype(float), rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("rows", LENGTHS)
@pytest.mark.parametrize("step", STEPS)
def test_every_step_is_right_and_clean(gpu, step, rows):
    assert multiplies(STEPS[step], LENGTHS[rows])
    assert not gpu.findings


@pytest.mark.parametrize("rows", AT_BORDERS)
def test_tiles_share_the_rows_that_their_borders_cut(gpu, rows):
    assert multiplies(sparse.ladder["equal tiles"], AT_BORDERS[rows])
    assert not gpu.findings


def test_an_infinite_item_reaches_only_its_own_rows_in_csr(gpu):
    starts, columns, values = np.int32([0, 1, 2, 3]), np.int32([0, 1, 2]), np.ones(3, np.float32)
    x = np.float32([np.inf, 1, -np.inf])
    for step in sparse.ladder:
        assert step(starts, columns, values, x).get().tolist() == x.tolist()


def test_tiles_read_the_matrix_once_and_have_no_bank_conflicts_on_even_rows(gpu):
    matrix = sparse_matrices.even(512)
    sparse.ladder["equal tiles"](*arrays_of(matrix), np.ones(512, np.float32))
    trace = gpu.traces[-1]
    sectors = {use.array.name: use.loaded_sectors for use in trace.traffic}
    assert sectors["values"] == sectors["columns"] == matrix.nnz // 8
    assert trace.counters["shared_load_wavefronts"] == trace.counters["shared_load_requests"]


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda s, c, v, x: (s.astype(np.int64), c, v, x), TypeError, "starts is int64, not int32"),
        (lambda s, c, v, x: (s, c, v.astype(float), x), TypeError, "values is float64, not float32"),
        (lambda s, c, v, x: (s, c[1:], v, x), ValueError, "must be equal"),
        (lambda s, c, v, x: (s[:0], c, v, x), ValueError, "starts is empty"),
        (lambda s, c, v, x: (c, v, x), TypeError, r"takes \(starts, columns, values, x\)"),
    ],
)
def test_arrays_that_are_no_csr_matrix_are_refused(gpu, change, error, words):
    with pytest.raises(error, match=words):
        sparse.ladder[0](*change(*arrays_of(with_lengths([2, 1], 4)), np.ones(4, np.float32)))


def test_even_and_skewed_rows_hold_as_many_non_zeros():
    even, skewed = sparse_matrices.even(320), sparse_matrices.skewed(320)
    assert even.nnz == skewed.nnz == 320 * sparse_matrices.AVERAGE
    for matrix in (even, skewed):
        matrix.check_format(full_check=True)
        assert matrix.has_canonical_format


def test_a_row_that_is_too_long_is_refused():
    with pytest.raises(ValueError, match="5 non-zeros does not fit in 4 columns"):
        with_lengths([1, 5], 4)


@pytest.mark.parametrize("case", timed.experiment.cases, ids=timed.experiment.labels)
def test_every_timed_case_gives_the_product(gpu, monkeypatch, case):
    monkeypatch.setattr(timed, "PIECE", 288)
    piece = getattr(sparse_matrices, case.label.split()[0])(288)
    x = random_array(576).get().reshape(2, 288)
    np.testing.assert_allclose(case.prepare(576)().get(), (piece @ x.T).T.ravel(), rtol=1e-4)
    assert not gpu.findings
