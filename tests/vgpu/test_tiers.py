"""No shortcut of the engine changes a result, a counter or a finding."""

import contextlib
import dataclasses
import functools
import math
import random
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numba import cuda, float32

import labkit
from labkit.devices.errors import UnsupportedKernel
from labkit.vgpu.checks import races
from labkit.vgpu.engine import compiled_tier
from labkit.vgpu.host import loader

CARD = Path(__file__).with_name("card")
EAGER = {"FIXED_COST": 1, "COST_EACH": 0, "_CHAIN_COST": 1, "_UNIFORM_COST": 0}
EAGER |= {"_CALL_COST": 0, "_MOST_AT_ONCE": 25, "_REVIEW_GROWTH": 1}


@pytest.fixture
def compile_all(monkeypatch):
    """After a call, each launch ends by compiling up to 25 of its busiest shapes of run or chain."""
    written, write = [], compiled_tier.write
    monkeypatch.setattr(compiled_tier, "write", lambda *args: written.append(args[1]) or write(*args))

    def start(chains=True):
        for name, value in (EAGER | ({} if chains else {"_CHAIN_COST": math.inf})).items():
            monkeypatch.setattr(compiled_tier, name, value)
        return written

    return start


def outcome(trace):
    return trace.totals, trace.lines, [str(finding) for finding in trace.findings]


@pytest.mark.parametrize("seed", range(4))
def test_a_random_kernel_is_the_same_in_both_tiers(gpu, compile_all, seed):
    import cupy as cp

    kernel = cp.RawKernel(runpy.run_path(str(CARD / "random_kernels.py"))["source"](seed), "random_kernel")
    values = cp.asarray(np.random.default_rng(seed).integers(2**32, size=256, dtype=np.uint32))

    def run():
        out, totals = cp.zeros(72, cp.uint32), cp.zeros(5, cp.uint32)
        kernel((1,), (72,), (values, out, totals, np.int32(3)))
        return out.tolist(), totals.tolist(), outcome(gpu.traces[-1])

    interpreted, written = run(), compile_all()
    assert (run(), run(), len(written) > 5) == (interpreted, interpreted, True)


def test_instructions_on_edge_cases_are_the_same_in_both_tiers(gpu, compile_all):
    import cupy as cp

    instructions = runpy.run_path(str(CARD / "instructions.py"))
    forms, columns = random.Random(0).sample(list(instructions["forms"]()), 60), instructions["inputs"]()[0]
    body = "\n".join(instructions["_statement"](*form, row, columns) for row, form in enumerate(forms))
    head = 'extern "C" __global__ void apply(const unsigned long long* in, unsigned long long* out)'
    kernel = cp.RawKernel(f"{head} {{\nint t = threadIdx.x;\n{body}\n}}", "apply")
    values, threads = cp.asarray(np.load(CARD / "results.npz")["inputs"]), instructions["THREADS"]

    def run():
        kernel((1,), (threads,), (values, out := cp.zeros((len(forms), threads), cp.uint64)))
        return out.get()

    interpreted, written = run(), compile_all()
    run()
    np.testing.assert_array_equal(run(), interpreted)
    assert len(written) > 25


def test_llvm_says_nothing_of_a_run_that_it_cannot_vectorise(run_c, compile_all, capfd):
    written = compile_all()
    run_c("float* p", "p[threadIdx.x] = __sinf(p[threadIdx.x]) * 2;", 1, 64, np.ones(64, np.float32))
    assert (bool(written), "remark" in capfd.readouterr().err) == (True, False)


@cuda.jit
def shifted(a, out, shift):
    row, column = cuda.grid(2)
    if column % 3:
        out[row, column] = a[row, column + shift] * 2 + a[column, row]


@pytest.mark.parametrize("shift", [0, 1, -2, 100])
def test_a_compiled_run_misses_no_bad_index(compile_all, shift):
    a = np.arange(144, dtype=np.float32).reshape(12, 12)

    def run():
        with labkit.virtual(quiet=True) as gpu:
            shifted[1, (12, 12)](a, out := np.zeros_like(a), shift)
        return out.tolist(), outcome(gpu.traces[-1])

    interpreted = run()
    compile_all()
    assert (run(), run(), bool(interpreted[1][2])) == (interpreted, interpreted, shift != 0)


UNROLLED = """
unsigned total = threadIdx.x;
if (threadIdx.x < lanes) {
    #pragma unroll
    for (int k = 0; k < 24; k++) total = (total + (k + 5)) * factor ^ p[(threadIdx.x + total) & 63];
}
p[64 + threadIdx.x] = total;
"""


@pytest.mark.parametrize("lanes", [64, 45, 7])
def test_the_trips_of_an_unrolled_loop_share_their_code_and_keep_their_constants(gpu, compile_all, lanes):
    import cupy as cp

    kernel = cp.RawKernel(
        f'extern "C" __global__ void k(unsigned* p, unsigned factor, int lanes) {{{UNROLLED}}}', "k"
    )
    values, threads = np.random.default_rng(0).integers(2**32, size=128, dtype=np.uint32), np.arange(64)
    total = threads.astype(np.uint32)
    for k in range(24):
        total = (total + np.uint32(k + 5)) * np.uint32(77) ^ values[(threads + total) & 63]
    written = compile_all(chains=False)
    for _ in range(4):
        kernel((1,), (64,), (p := cp.asarray(values), np.uint32(77), np.int32(lanes)))
        np.testing.assert_array_equal(p.get()[64:], np.where(threads < lanes, total, threads))
    assert 0 < len(written) < 16


# Chains. Each kernel is built twice, and only one build is ever compiled.


@functools.cache
def twins(source):
    import cupy as cp

    return cp.RawKernel(source, "k"), cp.RawKernel(source, "k")


@contextlib.contextmanager
def tier(is_compiled):
    with mock.patch.multiple(compiled_tier, **EAGER if is_compiled else {"FIXED_COST": math.inf}):
        yield


def in_both_tiers(kernels, run, **settings):
    """What `run` returns of each kernel, with its outcome and traffic, and whether there was a chain."""
    outcomes, seen = [], []
    for is_compiled, kernel in enumerate(kernels):
        # The first launch is the one that compiles.
        for _ in range(1 + is_compiled):
            with tier(is_compiled), labkit.virtual(quiet=True) as gpu:
                vars(gpu).update(settings, before_launch=lambda kernel, spec: seen.append(kernel.loaded))
                result = run(kernel)
        traffic = [(t.array.name, *t[1:4], len(t.loaded), len(t.stored)) for t in gpu.traces[-1].traffic]
        outcomes.append((result, outcome(gpu.traces[-1]), sorted(traffic)))
    program = seen[-1].counterpart.program if seen[-1].counterpart else seen[-1].program
    return *outcomes, bool(compiled_tier.tier_of(program).runs["chain"].any())


LOADS = r"""
extern "C" __global__ void k(const TYPE* a, const TYPE* b, long* out, long start, long stride, long step,
                             int filled, int late) {
    __shared__ TYPE tile[192];
    long t = threadIdx.x, sum = 0;
    for (int i = t; i < filled; i += 64) tile[i] = 5 - i;
    __syncthreads();
    #pragma unroll 1
    for (int trip = 0; trip < 3; trip++) {
        #pragma unroll
        for (long k = 0; k < 3; k++) {
            long at = start + t * stride + k * step + trip;
            sum = 3 * sum + a[at] + (k == 1 ? a : b)[at + 1] + tile[at] + b[k - t + 63];
        }
        if (trip == late) tile[start + 2 * t] = sum;
    }
    out[64 * blockIdx.x + t] = sum;
}"""


@pytest.mark.parametrize(
    ("name", "dtype"), [("int", "i4"), ("unsigned", "u4"), ("long", "i8"), ("short", "i2")]
)
@settings(max_examples=60)
@given(
    places=st.tuples(
        st.sampled_from([0, 0, 3, 64, -1]), st.sampled_from([1, 1, 0, 2, -1]), st.sampled_from([0, 1, 32, 70])
    ),
    filled=st.sampled_from([192, 192, 100]),
    late=st.sampled_from([-1, -1, 1, 2]),
    b_is=st.sampled_from(["written", "written", "unwritten", "a view", "the output"]),
    models_caches=st.booleans(),
)
def test_a_chain_misses_nothing_of_its_loads(name, dtype, places, filled, late, b_is, models_caches):
    # The same arrays serve both, since what a stray address does to the caches depends on its neighbours.
    with labkit.virtual(quiet=True):
        import cupy as cp

        kernels = twins(LOADS.replace("TYPE", name))
        a, out = cp.asarray(np.arange(-90, 110).astype(dtype)), cp.zeros(200, np.int64)
        b = {"written": a + 1, "unwritten": cp.empty_like(a), "a view": a[:70], "the output": out.view(dtype)}

    def run(kernel):
        out.fill(0)
        kernel((2,), (64,), (a, b[b_is], out, *map(np.int64, places), np.int32(filled), np.int32(late)))
        return out.tolist()

    interpreted, compiled, has_chain = in_both_tiers(kernels, run, models_caches=models_caches)
    assert (compiled, has_chain) == (interpreted, True)


def window_sums(a, out, shift):
    column, row = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[0] - 2):
        total += a[k + shift, column] * a[row, k] - a[0, 3] + a[k, 9]
    out[row, column] = total


WINDOW_SUMS = cuda.jit(window_sums), cuda.jit(window_sums)


@settings(max_examples=30)
@given(rows=st.integers(6, 20), columns=st.sampled_from([9, 15, 16, 20]), shift=st.integers(-2, 4))
def test_a_chain_misses_no_bad_index(rows, columns, shift):
    def run(kernel):
        a = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        kernel[1, (16, 4)](a, out := np.zeros((4, 16), np.float32), shift)
        return out.tolist()

    interpreted, compiled, has_chain = in_both_tiers(WINDOW_SUMS, run)
    assert (compiled, has_chain) == (interpreted, True)


def test_the_chains_of_an_unrolled_loop_share_their_code_and_keep_their_offsets(gpu, compile_all):
    import cupy as cp

    body = "#pragma unroll\nfor (int k = 0; k < 200; k++) total = total * factor + p[threadIdx.x + 1L + k];"
    head = 'extern "C" __global__ void k(const unsigned* p, unsigned* out, unsigned factor)'
    kernel = cp.RawKernel(f"{head} {{ unsigned total = 1;\n{body}\nout[threadIdx.x] = total; }}", "k")
    values, total = np.random.default_rng(0).integers(2**32, size=300, dtype=np.uint32), np.ones(64, "u4")
    for k in range(200):
        total = total * np.uint32(77) + values[1 + k : 65 + k]
    written = compile_all()
    for _ in range(3):
        kernel((1,), (64,), (cp.asarray(values), out := cp.zeros(64, np.uint32), np.uint32(77)))
        np.testing.assert_array_equal(out.get(), total)
    assert 0 < sum(bool(shape.addresses) for shape in written) < 200 // 32


# One run of a Numba kernel, or two.


@cuda.jit
def strided_sum(a, out):
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        if a[i] > 4:
            out[i] = a[i] + a[a.size - 1 - i]


@cuda.jit
def tree_sum(a, out):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = a[cuda.grid(1)]
    step = 32
    while step:
        cuda.syncthreads()
        if t < step:
            tile[t] += tile[t + step]
        step //= 2
    cuda.atomic.add(out, int(a[t]), tile[t])


@cuda.jit
def rereads(a, out):
    i = cuda.grid(1)
    out[i] = a[i] * a[i] + a[int(a[i])]


@cuda.jit
def accumulates(a, out):
    for k in range(8):
        out[cuda.grid(1)] += a[k]


@cuda.jit
def steps_by_tiles(a, out):
    total = float32(0)
    for start in range(0, a.size - 15, 16):
        total += a[start + cuda.threadIdx.x % 16]
        cuda.syncthreads()
    out[cuda.grid(1)] = total


def both_ways(kernel, size, seed):
    """The outcome of a plain launch, and that of one whose plain build has a dry run, as for pictures."""
    a, seen, outcomes = np.random.default_rng(seed).integers(9, size=size).astype(np.float32), [], []
    for keep in (0, 1):
        with labkit.virtual(quiet=True) as gpu:
            gpu._keep, gpu.before_launch = keep, lambda kernel, spec: seen.append(kernel.loaded)
            kernel[2, 64](a, out := np.zeros_like(a))
        traffic = [(item.array.name, *item[1:4], len(item.loaded)) for item in gpu.traces[0].traffic]
        outcomes.append((out.tolist(), outcome(gpu.traces[0]), sorted(traffic)))
    return outcomes, seen[0]


@pytest.mark.parametrize("kernel", [strided_sum, tree_sum, rereads, accumulates, steps_by_tiles])
@settings(max_examples=10)
@given(size=st.integers(100, 700), seed=st.integers(0, 99))
def test_one_run_counts_what_two_do(kernel, size, seed):
    (once, twice), _ = both_ways(kernel, size, seed)
    assert once == twice


@pytest.mark.parametrize("kernel", [strided_sum, rereads, steps_by_tiles])
def test_an_ordinary_kernel_runs_once(kernel):
    assert both_ways(kernel, 200, 0)[1].counterpart


@pytest.mark.parametrize(("op", "field"), [("LOAD", "offset"), ("STORE", "offset"), ("COMPARE", "relation")])
def test_builds_that_differ_are_not_counterparts(op, field):
    from labkit.vgpu.isa.operations import Op
    from labkit.vgpu.lower.counterparts import counterpart_of

    kernel = both_ways(strided_sum, 200, 0)[1]
    for pc in np.flatnonzero(kernel.program.code["op"] == Op[op])[[0, -1]]:
        code = kernel.program.code.copy()
        code[field][pc] ^= 4
        assert counterpart_of(dataclasses.replace(kernel.program, code=code), kernel.checked_program) is None


# Patterns, and the log of reads.

ACCESSES = r"""
extern "C" __global__ void k(const int* steps, int count, int* out) {
    __shared__ int tile[256];
    int t = threadIdx.x, sum = 0;
    for (int i = t; i < 256; i += 64) tile[i] = -1 - i;
    __syncthreads();
    #pragma unroll 1
    for (int n = 0; n < count; n++) {
        int kind = steps[4 * n], at = (steps[4 * n + 1] + t * steps[4 * n + 2]) & 255;
        bool takes_part = t < steps[4 * n + 3];
        if (kind == 0) __syncthreads();
        if (kind == 1 && takes_part) sum += tile[at];
        if (kind == 2 && takes_part) tile[at] = 64 * n + t;
    }
    out[t] = sum;
}"""
STEP = st.tuples(
    st.sampled_from([0, 0, 1, 1, 1, 2]),
    st.sampled_from([0, 0, 1, 32, 64, 128, 250]),
    st.sampled_from([1, 1, 1, 0, 2, 3, 32]),
    st.sampled_from([64, 64, 32, 5, 1]),
)


@functools.cache
def accesses_kernel():
    import cupy as cp

    return cp.RawKernel(ACCESSES, "k")


@settings(max_examples=150)
@given(steps=st.lists(STEP, min_size=1, max_size=8))
def test_races_and_wavefronts_are_those_of_the_definition(steps):
    readers, writers, wavefronts, races = {}, {}, 0, False
    for kind, start, stride, threads in steps:
        if kind == 0:
            readers, writers = {}, {}
            continue
        words = [(start + t * stride) & 255 for t in range(threads)]
        for t, word in enumerate(words):
            (readers if kind == 1 else writers).setdefault(word, set()).add(t)
        races |= any(len(threads | readers.get(word, set())) > 1 for word, threads in writers.items())
        for warp in (words[:32], words[32:]) if kind == 1 else ():
            wavefronts += np.bincount([word % 32 for word in set(warp)], minlength=1).max()
    with labkit.virtual(quiet=True) as gpu:
        import cupy as cp

        arguments = cp.asarray(np.int32(steps)), np.int32(len(steps)), cp.zeros(64, np.int32)
        accesses_kernel()((1,), (64,), arguments)
    assert {finding.kind for finding in gpu.findings} == ({"race"} if races else set())
    assert gpu.traces[0].totals["shared_load_wavefronts"] == wavefronts


# Stamps.

SWEEPS = r"""
extern "C" __global__ void k(const int* steps, int count, char* p, int* out) {
    int t = threadIdx.x + 64 * blockIdx.x, sum = 0;
    #pragma unroll 1
    for (int n = 0; n < count; n++) {
        int kind = steps[4 * n], at = (steps[4 * n + 1] + t * steps[4 * n + 2]) & 255;
        if (kind == 0) __syncthreads();
        if (kind == 1) __syncwarp();
        if (t >= steps[4 * n + 3]) continue;
        if (kind == 2) sum += ((int*)p)[at];
        if (kind == 3) ((int*)p)[at] = 256 * n + t;
        if (kind == 4) sum += ((long*)p)[at];
        if (kind == 5) ((long*)p)[at] = 256 * n + t;
        if (kind == 6) p[at] = n + t;
        if (kind == 7) atomicAdd((int*)p + at, 1);
    }
    out[t] = sum;
}"""
SWEEP = st.tuples(
    st.sampled_from([0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7]),
    st.sampled_from([0, 0, 0, 32, 64, 128, 1]),
    st.sampled_from([1, 1, 1, 1, 0, 2]),
    st.sampled_from([128, 128, 64, 32, 40]),
)


@settings(max_examples=200)
@given(steps=st.lists(SWEEP, min_size=1, max_size=6))
def test_stamps_find_the_races_that_cells_do(steps):
    def run():
        with labkit.virtual(quiet=True) as gpu:
            import cupy as cp

            p, out = cp.zeros(2048, cp.uint8), cp.zeros(128, cp.int32)
            twins(SWEEPS)[0]((2,), (64,), (cp.asarray(np.int32(steps)), np.int32(len(steps)), p, out))
            return p.tolist(), out.tolist(), outcome(gpu.traces[-1])

    def without_stamps(state, *rest, begin=races.begin):
        begin(state, *rest)
        state.uses_stamps = False

    with mock.patch.object(races, "begin", without_stamps):
        expected = run()
    assert run() == expected


@cuda.jit
def doubled(a, is_shifted):
    i = cuda.grid(1)
    a[i + is_shifted] = 2 * a[i]


@pytest.fixture
def double_within(monkeypatch):
    """Doubles 1 MiB, for which the race detector's cells take 6, and gives the kinds of finding."""
    monkeypatch.setattr(loader, "_working_memory", lambda: 2**20)

    def double(megabytes, is_shifted):
        monkeypatch.setenv("LABKIT_MEMORY_MB", str(megabytes))
        with labkit.virtual(quiet=True) as gpu:
            doubled[1024, 256](np.ones(2**18 + 1, np.float32), is_shifted)
        return [finding.kind for finding in gpu.findings]

    return double


def test_an_array_that_whole_warps_go_through_in_order_needs_no_cells(double_within):
    assert double_within(4, is_shifted=0) == []


def test_a_launch_that_cannot_be_checked_is_refused_until_the_limit_is_raised(double_within):
    with pytest.raises(UnsupportedKernel, match="too little memory to run and check"):
        double_within(4, is_shifted=1)
    assert "race" in double_within(64, is_shifted=1)


# Marks.

FILLS = r"""
extern "C" __global__ void k(int* p, int start, int end, int gap, int reader, int stride, int* out) {
    #pragma unroll 1
    for (int i = start + threadIdx.x; i < end; i += 64) if (i != gap) p[i] = 1;
    __syncthreads();
    out[threadIdx.x] = p[reader + stride * threadIdx.x];
}"""
WORDS = 2**18 + 3


@settings(max_examples=60)
@given(
    start=st.sampled_from([0, 0, 8, 3]),
    end=st.sampled_from([WORDS, WORDS, WORDS - 1, WORDS // 2]),
    gap=st.sampled_from([-1, -1, 5, 100_001]),
    reader=st.sampled_from([0, 100_000, 99_997, WORDS // 2 - 40, WORDS - 127]),
    stride=st.sampled_from([1, 1, 2]),
)
@example(start=0, end=WORDS, gap=-1, reader=0, stride=1)
@example(start=0, end=WORDS, gap=100_001, reader=100_000, stride=1)
def test_a_large_array_is_written_just_where_the_launch_wrote_it(start, end, gap, reader, stride):
    words = np.arange(WORDS)
    is_written = (start <= words) & (words < end) & (words != gap)
    with labkit.virtual(quiet=True) as gpu:
        import cupy as cp

        p = cp.empty(WORDS, np.int32)
        numbers = map(np.int32, (start, end, gap, reader, stride))
        twins(FILLS)[0]((1,), (64,), (p, *numbers, cp.zeros(64, np.int32)))
        flags = gpu.written_flags(gpu.find(p.data.ptr))
    assert (flags is None) == is_written.all()
    assert flags is None or np.array_equal(flags[: 4 * WORDS], is_written.repeat(4))
    kinds = [] if is_written[reader + stride * np.arange(64)].all() else ["uninitialised"]
    assert [finding.kind for finding in gpu.findings] == kinds
