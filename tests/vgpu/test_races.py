import numpy as np
import pytest
from numba import cuda

import labkit

ROTATE = """
__shared__ int s[64];
int t = threadIdx.x;
s[t] = t;
{barrier}
p[t] = s[(t + 1) % blockDim.x];"""
LOCK = """
if (threadIdx.x % {every} == 0) {{
    while (atomicCAS(p, 0, 1) != 0) {{}}
    {fence}
    p[1] += 1;
    {fence}
    atomicExch(p, 0);
}}"""
LAST_BLOCK = """
__shared__ bool is_last;
if (threadIdx.x == 0) {{
    p[2 + blockIdx.x] = blockIdx.x;
    {fence}
    is_last = atomicAdd(p, 1) == gridDim.x - 1;
}}
__syncthreads();
if (is_last && threadIdx.x < gridDim.x) atomicAdd(p + 1, p[2 + threadIdx.x]);"""


def ints(n=64):
    return np.zeros(n, np.int32)


@pytest.mark.parametrize(
    ("threads", "barrier", "who"),
    [(32, "", "two lanes of a warp"), (64, "__syncwarp();", "two warps")],
)
def test_a_missing_barrier_names_both_lines(run_c, threads, barrier, who):
    (finding,) = run_c("int* p", ROTATE.format(barrier=barrier), 1, threads, ints()).findings
    assert (finding.kind, finding.array) == ("race", "s")
    assert {finding.location.text, finding.other.text} == {"s[t] = t;", "p[t] = s[(t + 1) % blockDim.x];"}
    assert who in finding.message


@pytest.mark.parametrize(("threads", "barrier"), [(32, "__syncwarp();"), (64, "__syncthreads();")])
def test_a_barrier_that_reaches_both_threads_orders_them(run_c, threads, barrier):
    out = ints(threads)
    assert run_c("int* p", ROTATE.format(barrier=barrier), 1, threads, out).findings == []
    assert out.tolist() == [*range(1, threads), 0]


@pytest.mark.parametrize(
    ("body", "grid", "block"),
    [
        ("p[blockIdx.x] = 1; __syncthreads(); p[8 + blockIdx.x] = p[blockIdx.x ^ 1];", 2, 1),
        ("p[0] = threadIdx.x;", 1, 2),
        ("atomicAdd(p, 1); p[1 + threadIdx.x] = p[0];", 1, 33),
        ("if (threadIdx.x) ((char*)p)[1] = 7; else p[4] = p[0];", 1, 2),
        ("int t = threadIdx.x; p[t] = t; p[32 + t] = p[__shfl_xor_sync(~0u, t, 1)];", 1, 32),
        (
            "int t = threadIdx.x; p[t] = t; __syncwarp(t < 16 ? 0xffff : 0xffff0000); p[32 + t] = p[31 - t];",
            1,
            32,
        ),
        ("int t = threadIdx.x, v = p[0]; if (t == 0) p[0] = v + 1; else p[t] = v;", 1, 64),
        (LOCK.format(every=32, fence=""), 4, 64),
        (LAST_BLOCK.format(fence=""), 8, 32),
    ],
    ids=["blocks", "writes", "atomic", "widths", "shuffle", "half warps", "late write", "lock", "last block"],
)
def test_unordered_accesses_race(run_c, body, grid, block):
    assert {finding.kind for finding in run_c("int* p", body, grid, block, ints()).findings} == {"race"}


@pytest.mark.parametrize(
    ("body", "grid", "block", "expected"),
    [
        ("atomicAdd(p + 1, 1);", 5, 70, 350),
        ("if (threadIdx.x % 3) p[1] = 1;", 5, 70, 1),
        ("((char*)p)[threadIdx.x] = 1;", 1, 8, 0x01010101),
        ("int v = 1; for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d); p[1] = v;", 1, 32, 32),
        (LOCK.format(every=32, fence="__threadfence();"), 6, 64, 12),
        (LOCK.format(every=1, fence="__threadfence();"), 2, 40, 80),
        (LAST_BLOCK.format(fence="__threadfence();"), 8, 32, 28),
        (
            "if (blockIdx.x) { p[2] = 5; __threadfence(); atomicExch(p, 1); }"
            "else { while (!atomicAdd(p, 0)) {} __threadfence(); p[1] = p[2]; }",
            2, 1, 5,
        ),
    ],
    ids=["atomics", "flag", "bytes", "shuffles", "lock", "lock in a warp", "last block", "message"],
)  # fmt: skip
def test_correct_idioms_draw_no_finding(run_c, body, grid, block, expected):
    out = ints()
    assert run_c("int* p", body, grid, block, out).findings == []
    assert out[1] == expected


def test_a_lock_in_numba_draws_no_finding(gpu):
    @cuda.jit
    def count(lock, total):
        while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
            pass
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    total = ints(1)
    count[3, 16](ints(1), total)
    assert (gpu.findings, total[0]) == ([], 48)


@cuda.jit
def unsafe_count(total):
    total[0] += 1


@pytest.mark.parametrize(("grid", "block"), [(1, 32), (1, 128), (64, 1)])
def test_a_lost_update_loses_updates(gpu, grid, block):
    total = ints(1)
    unsafe_count[grid, block](total)
    assert 1 <= total[0] < grid * block
    assert "cuda.atomic.add" in gpu.findings[0].fix


@cuda.jit
def take_a_ticket(counter, order):
    order[cuda.atomic.add(counter, 0, 1)] = cuda.blockIdx.x


def test_the_seed_decides_the_order_of_blocks():
    def order(seed):
        with labkit.virtual(seed=seed):
            take_a_ticket[20, 1](ints(1), out := ints(20))
        return out.tolist()

    assert order(1) == order(1) != order(2)
    assert order(1) != sorted(order(1)) == list(range(20))


def test_an_array_that_is_both_input_and_output_is_named(gpu):
    @cuda.jit
    def shift(a, out):
        out[cuda.grid(1)] = a[cuda.grid(1) + 1]

    shift[2, 4](a := cuda.to_device(np.arange(9)), a)
    assert "a and out are the same array" in gpu.findings[0].fix


@cuda.jit
def plain_maximum(values, groups, best):
    i = cuda.grid(1)
    best[groups[i]] = max(best[groups[i]], values[i])


@cuda.jit
def maximum_with_a_look_first(values, groups, best):
    i = cuda.grid(1)
    if values[i] > best[groups[i]]:
        cuda.atomic.max(best, groups[i], values[i])


@pytest.mark.parametrize(
    ("kernel", "fix"), [(plain_maximum, "use an atomic"), (maximum_with_a_look_first, "the atomic returns")]
)
def test_the_fix_suits_the_race(kernel, fix):
    assert (
        fix in labkit.trace(kernel, 1, 4, np.float32([1, 2, 3, 4]), ints(4), np.float32([0])).findings[0].fix
    )
