"""Every step of every ladder, in both languages, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit.kernels import histogram, matmul, matvec, reduction, scan, transpose

SPECIFICATIONS = {
    reduction: lambda x: x.sum(keepdims=True),
    scan: np.cumsum,
    histogram: lambda x: np.bincount(x.astype(int), minlength=256),
    matvec: np.matmul,
    transpose: np.transpose,
    matmul: np.matmul,
}
# A job's dimensions: 1, primes, whole tiles with an edge and, last, whole tiles alone.
SIZES = {
    reduction: [(1,), (3,), (257,), (70_001,), (8192,)],
    scan: [(1,), (3,), (257,), (70_001,), (12_288,)],
    histogram: [(1,), (3,), (257,), (70_001,), (8192,)],
    matvec: [(1, 1), (263, 7), (3, 1031), (5, 20_004), (8, 512)],
    transpose: [(1, 1), (1, 131), (67, 1), (71, 193), (68, 132), (128, 64)],
    matmul: [(1, 1, 1), (17, 37, 5), (131, 3, 67), (130, 24, 132), (128, 16, 128)],
}
# More blocks than a card holds at once, and more than a grid's y axis allows.
LARGE_SIZES = {
    reduction: [(10_000_019,)],
    scan: [(30_000_001,)],
    histogram: [(20_000_003,)],
    matvec: [(1021, 4100), (300_007, 3)],
    transpose: [(2_200_013, 3), (3, 2_200_013), (1028, 2052)],
    matmul: [(521, 1040, 772), (1030, 96, 1024), (2570, 512, 2560), (1_100_003, 2, 3)],
}


def cases(pick):
    for module in SPECIFICATIONS:
        for step in pick(module.ladder):
            yield pytest.param(module, step, id=f"{module.__name__.rpartition('.')[2]} {step}".split(":")[0])


EVERY_STEP = list(cases(lambda ladder: [*ladder, *(s.in_cuda_c for s in ladder if s.in_cuda_c is not s)]))
WIDE_STEPS = list(cases(lambda ladder: [step for step in ladder if step.in_cuda_c is step]))
TOP_STEPS = list(cases(lambda ladder: [ladder[-1]]))


def random_inputs(module, size):
    rng = np.random.default_rng(size)
    if module is histogram:
        return [rng.integers(0, 256, size, np.uint8)]
    shapes = {matvec: [size, size[1:]], matmul: [size[:2], size[1:]]}.get(module, [size])
    return [rng.uniform(-0.5, 1, shape).astype(np.float32) for shape in shapes]


def on_gpu(host, offset):
    """A copy that starts `offset` items into its allocation, and ends where that ends."""
    import cupy as cp

    padded = np.concatenate([np.zeros(offset, host.dtype), host.ravel()])
    return cp.asarray(padded)[offset:].reshape(host.shape)


def check(module, step, inputs, offsets=(0, 0, 0)):
    specification = SPECIFICATIONS[module]
    expected = specification(*(x.astype(np.float64) for x in inputs))
    poison = np.full(expected.shape, -7 if module is histogram else np.nan, step.job.output_type)
    out = on_gpu(poison, offsets[-1])
    step(*map(on_gpu, inputs, offsets), out=out)
    # Rounding grows with the size of the terms, not with their sum.
    terms = specification(*(abs(x.astype(np.float64)) for x in inputs))
    allowed = 0 if module in (histogram, transpose) else 4e-6 * terms
    assert (abs(out.get() - expected) <= allowed).all(), ([x.shape for x in inputs], offsets)


def check_unaligned(module, step):
    for size in SIZES[module][1], SIZES[module][-1]:
        inputs = random_inputs(module, size)
        for offsets in (1, 0, 0), (0, 0, 1), (0, 2, 0) if len(inputs) == 2 else (3, 0, 2):
            check(module, step, inputs, offsets)


@pytest.mark.parametrize(("module", "step"), EVERY_STEP)
def test_step_matches_numpy_and_draws_no_finding(gpu, module, step):
    for size in SIZES[module]:
        check(module, step, random_inputs(module, size))
    assert gpu.findings == []


@pytest.mark.parametrize(("module", "step"), WIDE_STEPS)
def test_steps_with_wide_loads_take_unaligned_arrays(gpu, module, step):
    check_unaligned(module, step)
    assert gpu.findings == []


@pytest.mark.parametrize("board", ["t4", "tx2", "orin-nano", "thor"])
@pytest.mark.parametrize(("module", "step"), TOP_STEPS)
def test_top_step_suits_other_boards(module, step, board):
    with labkit.virtual(board=board) as gpu:
        check(module, step, random_inputs(module, SIZES[module][-2]))
    assert gpu.findings == []


@pytest.mark.parametrize(("module", "step"), EVERY_STEP)
def test_step_on_a_real_gpu(module, step):
    from labkit.runtime import backend

    if backend().is_virtual:
        pytest.skip("needs a real GPU, and LABKIT_BACKEND=gpu")
    for size in SIZES[module] + LARGE_SIZES[module]:
        check(module, step, random_inputs(module, size))
    check_unaligned(module, step)


@pytest.mark.parametrize("step", list(histogram.ladder), ids=lambda step: step.name)
def test_histogram_of_equal_bytes(gpu, step):
    check(histogram, step, [np.full(5003, 255, np.uint8)])
    assert gpu.findings == []


@pytest.mark.parametrize("step", list(scan.ladder), ids=lambda step: step.name)
def test_an_infinity_spoils_only_later_running_totals(gpu, step):
    values = np.ones(13_000, np.float32)
    values[5001] = np.inf
    np.testing.assert_array_equal(step(values).get(), values.cumsum())


def test_a_matrix_taller_than_the_grid_goes_in_bands(gpu, monkeypatch):
    monkeypatch.setattr(matmul, "MOST_BLOCKS_DOWN", 2)
    check(matmul, matmul.ladder["shared tiles"], random_inputs(matmul, (70, 5, 9)))
    assert len(gpu.traces) == 3


@pytest.mark.parametrize(
    ("board", "size", "kernels"),
    [
        ("h200", (64, 64, 96), ["small_tiles"]),
        ("tx2", (128, 48, 128), ["medium_tiles"]),
        ("tx2", (125, 19, 126), ["medium_tiles"]),
        ("tx2", (256, 24, 256), ["pipelined"]),
        ("tx2", (256 + 64, 64, 256), ["pipelined", "medium_tiles"]),
        ("tx2", (256 + 3, 70, 255), ["pipelined", "small_tiles"]),
    ],
)
def test_a_product_gets_the_tiles_that_fill_the_gpu(board, size, kernels, monkeypatch):
    monkeypatch.setattr(matmul, "LAUNCH", 0)  # Or no product this small would be worth two launches.
    with labkit.virtual(board) as gpu:
        check(matmul, matmul.ladder["tiles to fit"], random_inputs(matmul, size))
    assert [trace.kernel for trace in gpu.traces] == [f"matmul_{name}" for name in kernels]
    assert gpu.findings == []


@given(*[st.integers(1, 10**6)] * 3, st.integers(1, 200))
def test_a_few_bands_cover_every_row_and_each_starts_aligned(rows, depth, cols, wave):
    heights = [height for height, _ in matmul._bands(rows, depth, cols, wave)]
    assert sum(heights) == rows and min(heights) > 0 and len(heights) <= 3
    assert all(height % matmul.MEDIUM.side == 0 for height in heights[:-1])


def test_the_products_pipeline_fills_and_drains_at_every_depth(gpu):
    for depth in 1, 8, 9, 16, 17, 24, 32:
        check(matmul, matmul.ladder["pipeline"], random_inputs(matmul, (128, depth, 128)))
    assert gpu.findings == []


def counted(gpu, counter, step, *inputs):
    earlier = len(gpu.traces)
    step(*inputs)
    return sum(trace.counters[counter] for trace in gpu.traces[earlier:])


@pytest.mark.parametrize(
    ("module", "size", "counter", "before", "after", "factor"),
    [
        (matvec, (64, 256), "global_load_sectors", "a thread a row", "a block a row", 4),
        (transpose, (64, 64), "global_store_sectors", "naive", "shared tile", 8),
        (transpose, (64, 64), "shared_load_wavefronts", "shared tile", "padded tile", 32),
        (transpose, (64, 64), "global_load_requests", "four items each", "wide loads", 4),
        (matmul, (64, 64, 64), "global_load_requests", "naive", "shared tiles", 16),
        (matmul, (64, 64, 64), "global_load_requests", "shared tiles", "register tiles", 4),
        (reduction, (16_384,), "global_load_requests", "shuffles", "wide loads", 4),
        (histogram, (16_384,), "global_load_requests", "shared atomics", "wide loads", 16),
        (scan, (24_576,), "global_load_sectors", "big tiles", "look-back", 1.9),
    ],
)
def test_a_step_saves_what_it_claims(gpu, module, size, counter, before, after, factor):
    inputs = random_inputs(module, size)
    old, new = (counted(gpu, counter, module.ladder[name], *inputs) for name in (before, after))
    assert old >= factor * new > 0
