"""A launch gives the same on several cores as on one."""

import contextlib
import functools
import math
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import cuda, float32

import labkit
from labkit.vgpu.engine import compiled_tier
from labkit.vgpu.host import parallel, run, worker

BLOCKS, THREADS = 40, 64
SIZE = BLOCKS * THREADS


@contextlib.contextmanager
def cores(count):
    """Any launch is long enough. Yields a list of whether each one's workers were adopted."""
    adopted, adopt = [], parallel.ParallelRun._adopt
    with (
        mock.patch.multiple(parallel, _TRIAL=0, _LEAST_SHARE=1, _SHARE_PER_BYTE=0, _cores=lambda: count),
        mock.patch.object(
            parallel.ParallelRun, "_adopt", lambda *a: adopted.append(adopt(*a)) or adopted[-1]
        ),
        mock.patch.object(run, "SLICE", 50),
    ):
        yield adopted


@functools.cache
def kernel(body):
    import cupy as cp

    head = 'extern "C" __global__ void k(const int* in, int* p, int* fresh, const int* table)'
    names = "int t = threadIdx.x, b = blockIdx.x, i = b * 64 + t; __shared__ __align__(16) int s[256];"
    return cp.RawKernel(f"{head} {{\n{names}\n{body}\n}}", "k")


def seen(trace):
    def span(addresses, array):
        return (addresses.start - array.address, len(addresses)) if addresses else None

    traffic = [
        (t.array.name, *t[1:4], span(t.loaded, t.array), span(t.stored, t.array)) for t in trace.traffic
    ]
    findings = [str(finding) for finding in trace.findings]
    return trace.totals, trace.lines, sorted(traffic, key=str), findings, trace.output, trace.completed


def outcome(body, count, table=(0,)):
    with labkit.virtual(quiet=True) as gpu, cores(count) as adopted:
        import cupy as cp

        gpu.on_output = lambda text: None
        values, p = cp.arange(SIZE, dtype=np.int32), cp.ones(SIZE, np.int32)
        fresh = cp.empty(SIZE, np.int32)
        with contextlib.suppress(cp.cuda.driver.CUDADriverError):
            kernel(body)((BLOCKS,), (THREADS,), (values, p, fresh, cp.asarray(np.int32(table))))
        allocation = gpu.find(fresh.data.ptr)
        flags = gpu.written_flags(allocation)
        memory = p.tolist(), gpu.contents(allocation).tobytes(), flags is None or flags.tobytes()
        return (memory, seen(gpu.traces[-1])), adopted


ADOPTED = {
    "in order": "fresh[i] = in[i] * 3;",
    "in place": "int v = p[b * 64 + 63 - t]; __syncthreads(); p[i] = v + i;",
    "transposed": "fresh[t * 40 + b] = in[i];",
    "with gaps": "if (i % 3) fresh[i] = i;",
    "bytes beside another block's": "((char*)fresh)[t * 40 + b] = t;",
    "of several widths": "if (b % 2) ((short*)fresh)[2 * i + 1] = t; "
    "else if (t < 16) ((int4*)fresh)[16 * b + t] = int4{t, b};",
    "through shared memory": "s[t] = in[i]; __syncthreads(); p[i] = s[63 - t];",
    "reading what all read": "if (b) p[i] = p[t] ^ i;",
    "divergent": "int v = 0; for (int k = 0; k < t % 7 + b; k++) v ^= in[(i + 99 * k) % 2560]; p[i] = v;",
    "only two blocks store": "if (b == 39 || b == 20) p[i] = in[i];",
}
#: All happen in some blocks only, of which the first to run is none.
DROPPED = {
    "out of bounds": "p[i + (b == table[0]) * 9999] = i;",
    "unwritten": "p[i] = b == table[0] ? fresh[i] : 5;",
    "a race within a block": "p[b == table[0] ? b * 64 : i] = i;",
    "a store to another's": "p[b == table[0] ? table[1] * 64 + t : i] = i;",
    "a load of another's": "p[i] = b == table[0] ? p[table[1] * 64 + t] : i;",
    "the same value twice": "p[i] = 3; if (t == 0 && (b == table[0] || b == table[1])) fresh[0] = 1;",
    "leftovers": "if (b != table[0] || t % 4) s[t] = i; __syncthreads(); "
    "if (t < 16) ((int4*)p)[16 * b + t] = ((int4*)s)[t];",
    "a trap": "p[i] = i; if (b == table[0]) __trap();",
}
NEVER_SHARED = {
    "an atomic": "fresh[i] = atomicAdd(p, 1);",
    "an update": "p[t] += i;",
    "the clock": "p[i] = clock();",
    "a local array": "int own[8]; own[in[i] % 8] = i; p[i] = own[b % 8];",
    "an unset register": 'int v; asm volatile("{ .reg .pred q; setp.lt.s32 q, %1, 20; @q mov.b32 %0, %1; }"'
    ' : "=r"(v) : "r"(b)); p[i] = v;',
}


@functools.cache
def order():
    (memory, _), _ = outcome("if (t == 0) fresh[atomicAdd(p, 1) - 1] = b;", 1)
    return np.frombuffer(memory[1], np.int32)[:BLOCKS].tolist()


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("body", ADOPTED.values(), ids=ADOPTED)
def test_independent_blocks_are_shared_out(body, count):
    expected, _ = outcome(body, 1)
    assert expected[1][3] == []
    assert outcome(body, count) == (expected, [True])


@pytest.mark.parametrize("other", [0, 20])
@pytest.mark.parametrize("body", DROPPED.values(), ids=DROPPED)
def test_work_that_depends_on_the_order_is_done_again(body, other):
    table = order()[-1], order()[other]
    assert outcome(body, 3, table) == (outcome(body, 1, table)[0], [False])


@pytest.mark.parametrize("body", NEVER_SHARED.values(), ids=NEVER_SHARED)
def test_blocks_that_may_pass_something_on_stay_on_one_core(body):
    assert outcome(body, 3) == (outcome(body, 1)[0], [])


#: Each block loads from and stores to places of its own, but for those that the table moves.
MOVED = """
int from = b, to = b;
for (int k = 0; k < 3; k++) {
    if (table[3 * k] == b) (table[3 * k + 1] ? to : from) = table[3 * k + 2];
}
int at = t * table[9] % 64, v = p[from * 64 + at] ^ i;
if (table[10]) ((short*)p)[2 * (to * 64 + at)] = v; else p[to * 64 + at] = v;
"""
MOVE = st.tuples(st.integers(0, 2 * BLOCKS), st.integers(0, 1), st.integers(0, BLOCKS))


@settings(max_examples=120)
@given(st.tuples(MOVE, MOVE, MOVE), st.sampled_from([1, 1, 63, 5]), st.integers(0, 1), st.integers(2, 8))
def test_any_pattern_of_blocks_gives_what_one_core_does(moves, stride, is_narrow, count):
    table = (*np.ravel(moves), stride, is_narrow)
    found, adopted = outcome(MOVED, count, table)
    assert found == outcome(MOVED, 1, table)[0]
    assert adopted == [True] or found[1][3] or any(block < BLOCKS for block, _, _ in moves)


@cuda.jit
def product(a, b, out):
    column, row = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    out[row, column] = total


@pytest.mark.parametrize("settings", [{}, {"exact_counts": False}, {"_keep": 10}])
def test_a_numba_kernel_with_compiled_chains_is_shared_out(settings):
    a = np.random.default_rng(0).random((96, 96), np.float32)

    def multiply(count):
        with labkit.virtual(quiet=True) as gpu, cores(count) as adopted:
            vars(gpu).update(settings, before_launch=lambda kernel, spec: kernels.append(kernel.loaded))
            product[(12, 12), (8, 8)](a, a.copy(), out := np.zeros_like(a))
        return out.tobytes(), seen(gpu.traces[-1]), adopted

    kernels = []
    with mock.patch.multiple(compiled_tier, FIXED_COST=1000, COST_EACH=0, _CHAIN_COST=100, _UNIFORM_COST=0):
        *expected, _ = multiply(1)
    with mock.patch.object(compiled_tier, "FIXED_COST", math.inf):
        assert [*multiply(4)] == [*expected, [True]]
    programs = kernels[0].checked_program, kernels[0].counterpart.program
    assert any(compiled_tier.tier_of(program).runs["chain"].any() for program in programs)


def test_a_launch_goes_on_alone_if_no_thread_can_be_started(monkeypatch):
    body = ADOPTED["in order"]
    monkeypatch.setattr(worker, "_libc", mock.Mock(pthread_create=lambda *_: 11))
    assert outcome(body, 3) == (outcome(body, 1)[0], [False])


def test_ctrl_c_ends_the_workers_though_they_loop_for_ever():
    body = "p[i] = i; while (b == table[0] && in[(t = (t + 1) % 64)] >= 0);"
    table, threads, most = (order()[-1],), set(os.listdir("/proc/self/task")), []

    def interrupt(seconds):
        most.append(set(os.listdir("/proc/self/task")) - threads)
        raise KeyboardInterrupt

    with mock.patch.object(parallel, "time", mock.Mock(sleep=interrupt)), pytest.raises(KeyboardInterrupt):
        outcome(body, 2, table)
    assert most[0]
    assert not any(os.path.exists(f"/proc/self/task/{thread}/fd/0") for thread in most[0])
