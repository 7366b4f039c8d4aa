"""Barriers that cannot be passed, and launches that are refused or ended early."""

import _thread
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import labkit
from labkit.devices.errors import UnsupportedKernel
from labkit.display import progress


def kinds(gpu):
    return [(finding.kind, finding.severity) for finding in gpu.findings]


def test_threads_that_end_before_a_barrier_are_a_warning(gpu, run_c):
    run_c(
        "int* p",
        "if (threadIdx.x >= 40) return; p[threadIdx.x] = 1; __syncthreads();",
        1,
        64,
        np.zeros(64, "i4"),
    )
    assert kinds(gpu) == [("barrier", "warning")]
    assert gpu.findings[0].count == 24


def test_threads_at_different_barriers_are_an_error(gpu, run_c):
    body = """if (threadIdx.x < 32) { p[threadIdx.x] = 1; __syncthreads(); }
        else { __syncthreads(); atomicAdd(p, 1); }"""
    run_c("int* p", body, 1, 64, np.zeros(64, "i4"))
    assert ("barrier", "error") in kinds(gpu)


def test_a_shuffle_that_waits_for_absent_lanes_is_an_error(gpu, run_c):
    body = "int v = 0; if (threadIdx.x < 8) v = __shfl_sync(~0u, 1, 0); __syncthreads(); p[threadIdx.x] = v;"
    run_c("int* p", body, 1, 32, np.zeros(32, "i4"))
    assert kinds(gpu) == [("barrier", "error")]


@pytest.mark.parametrize("call", ["__syncwarp(0xffff)", "p[threadIdx.x] = __shfl_sync(0xffff, 1, 0)"])
def test_a_lane_must_be_in_its_own_mask(gpu, run_c, call):
    run_c("int* p", f"{call};", 1, 20, np.zeros(32, "i4"))
    assert kinds(gpu) == [("barrier", "error")]
    assert "Thread 16 of block 0" in gpu.findings[0].message
    assert "0x0000ffff" in gpu.findings[0].message


@cuda.jit
def spin(flag):
    while cuda.atomic.add(flag, 0, 0) == 0:
        pass


@cuda.jit
def never_ends(out):
    i = 1
    while i != 0:
        i |= 2
        out[0] = i


@pytest.mark.parametrize(("kernel", "grid"), [(spin, 3), (never_ends, 1)])
def test_an_endless_kernel_stops_at_the_budget(kernel, grid):
    with labkit.virtual(budget=50_000, quiet=True) as gpu:
        kernel[grid, 1](np.zeros(1, np.int32))
    assert kinds(gpu) == [("runaway", "error")]
    assert "50,000" in gpu.findings[0].message
    assert not gpu.traces[0].completed


@cuda.jit
def count_up(out, passes):
    for _ in range(passes):
        for i in range(out.size):
            out[i] += 1


@cuda.jit
def round_and_round(out):
    i = 0
    while out[i] >= 0:
        out[i] = 1
        i = (i + 1) % out.size


@pytest.mark.parametrize("passes", [1, 3])
def test_a_loop_that_gets_through_an_array_is_no_runaway(passes):
    out = np.zeros(50_000, np.int32)
    with labkit.virtual(budget=20_000, quiet=True) as gpu:
        count_up[1, 1](out, passes)
    assert (kinds(gpu), set(out)) == ([], {passes})


def test_a_loop_that_goes_round_an_array_for_ever_is_a_runaway():
    with labkit.virtual(budget=20_000, quiet=True) as gpu:
        round_and_round[1, 1](np.zeros(50_000, np.int32))
    assert kinds(gpu) == [("runaway", "error")]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("for (int i = 49999; i >= 0; i--) p[i] = 1;", []),
        ("for (int i = 1; i < 50000; i++) p[0] += p[i];", []),
        ("for (long i = 0; ; i++) p[i] = 1;", ["out-of-bounds", "runaway"]),
        ("for (long i = 0; ; i--) p[i] = 1;", ["out-of-bounds", "runaway"]),
    ],
)
def test_progress_is_in_either_direction_and_ends_with_the_array(body, found):
    with labkit.virtual(budget=20_000, quiet=True) as gpu:
        import cupy as cp

        kernel = cp.RawKernel(f'extern "C" __global__ void k(volatile int* p) {{ {body} }}', "k")
        kernel((1,), (1,), (cp.zeros(50_000, np.int32),))
    assert sorted(finding.kind for finding in gpu.findings) == found


def test_waiting_for_a_block_that_cannot_start_is_a_runaway():
    @cuda.jit
    def meet(arrived):
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(arrived, 0, 1)
            while cuda.atomic.add(arrived, 0, 0) < cuda.gridDim.x:
                pass
        cuda.syncthreads()

    for blocks, expected in ((8, []), (200, [("runaway", "error")])):
        with labkit.virtual("tx2", budget=200_000, quiet=True) as gpu:
            meet[blocks, 64](np.zeros(1, np.int32))
        assert kinds(gpu) == expected


def test_ctrl_c_stops_a_launch_and_the_next_one_works():
    flag = np.ones(1, np.int32)
    with labkit.virtual(budget=2**60, quiet=True) as gpu:
        spin[1, 1](flag)
        threading.Timer(0.2, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            spin[1, 32](flag * 0)
        spin[1, 1](flag)
    assert [trace.completed for trace in gpu.traces] == [True, True]


def test_a_long_launch_shows_progress(gpu, monkeypatch, capsys):
    monkeypatch.setattr("labkit.display.progress._QUIET_SECONDS", 0)
    spin[4000, 1024](np.ones(1, np.int32))
    assert "spin on the virtual GPU: " in capsys.readouterr().err


def test_progress_estimates_the_rest_from_the_pace_so_far(monkeypatch, capsys):
    times = iter([0, 20, 40])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))
    with progress.Progress("k") as update:
        for fraction in (0, 0, 0.1):
            update(fraction)
    assert capsys.readouterr().err.splitlines() == [
        "k on the virtual GPU: 0%, 20 s so far",
        "k on the virtual GPU: 10%, about 6 min left",
    ]


@pytest.mark.parametrize(
    ("loop", "found"),
    [
        ("for (int i = 0; i < n; i++) x = x * 0.5f + 1;", []),
        ("for (int i = n; i > 0; i -= 2) x = x * 0.5f + 1;", []),
        ("for (int j = 0; j < n / 1000; j++) for (int i = 0; i < n / 1000; i++) x = x * 0.5f + 1;", []),
        ("for (long long i = 0; i < n; i--) x = x * 0.5f + 1;", ["runaway"]),
        ("while (x >= 0) for (int i = 0; i < n / 30; i++) x = x * 0.5f + 1;", ["runaway"]),
        ("for (long long i = 0; i < 1LL * n * n; i++) x = x * 0.5f + 1;", ["runaway"]),
    ],
)
def test_a_loop_that_counts_towards_its_bound_is_no_runaway(loop, found, monkeypatch):
    monkeypatch.setattr("labkit.vgpu.host.watchdog.DEFAULT_BUDGET", 200_000)
    monkeypatch.setattr("labkit.vgpu.host.run.SLICE", 5_000)
    with labkit.virtual(budget=200_000, quiet=True) as gpu:
        import cupy as cp

        code = f'extern "C" __global__ void k(float* p, int n) {{ float x = 0; {loop} p[threadIdx.x] = x; }}'
        cp.RawKernel(code, "k")((1,), (64,), (out := cp.zeros(64, np.float32), np.int32(1_000_000)))
        assert ([finding.kind for finding in gpu.findings], out.tolist()) == (found, [0 if found else 2] * 64)


def test_endless_recursion_is_a_runaway(gpu, run_c):
    before = "__device__ __noinline__ int f(int* p, int n) { return *p == n ? 0 : p[f(p, n + 2)]++; }"
    run_c("int* p", "p[1] = f(p, 0);", 1, 1, np.int32([1, 0]), before=before)
    assert kinds(gpu) == [("runaway", "error")]


def test_an_instruction_that_is_lacking_is_named_and_gives_no_result(gpu, run_c):
    with pytest.raises(UnsupportedKernel, match="mapa"):
        body = 'asm("mapa.shared::cluster.u32 %0, %1, 0;" : "=r"(p[threadIdx.x]) : "r"(1));'
        run_c("int* p", body, 1, 32, np.zeros(32, "i4"))
    assert kinds(gpu) == [("unsupported", "error")]


def test_a_failed_assertion_raises_as_on_a_card(gpu, run_c):
    with pytest.raises(Exception, match=r"threadIdx\.x < 3"):
        run_c("", "assert(threadIdx.x < 3);", 1, 4)
    assert "Thread 3" in gpu.findings[0].message


@pytest.mark.parametrize(
    ("configuration", "words"),
    [
        ((0, 32), "0 blocks"),
        ((1, (32, 33)), "1,056"),
        ((1, (1, 1, 65)), "64"),
        (((1, 70_000), 1), "65,535"),
        ((1, 1, 0, 60_000), "60,000"),
        ((2**31 - 1, 1024), "at most"),
    ],
)
def test_a_launch_past_a_limit_is_refused(gpu, configuration, words):
    with pytest.raises(Exception, match=words):
        spin[configuration](np.ones(1, np.int32))
    assert len(gpu.findings) == 1
    assert gpu.traces == []


def test_a_tx2_refuses_a_block_that_a_desktop_takes(gpu):
    import cupy as cp

    code = """extern "C" __global__ void hungry(float* p, int rounds) {
        float v[40];
        for (int i = 0; i < 40; i++) v[i] = p[i];
        for (int r = 0; r < rounds; r++) for (int i = 0; i < 40; i++) v[i] = v[i] * v[(i + 1) % 40] + 1;
        for (int i = 0; i < 40; i++) p[40 + threadIdx.x * 40 + i] = v[i];
    }"""
    launch = cp.RawKernel(code, "hungry"), 1, 1024, np.zeros(41_000, "f4"), np.int32(1)
    assert 32 < labkit.trace(*launch).counters["registers_per_thread"] <= 64
    with pytest.raises(Exception, match=r"OUT_OF_RESOURCES.*compute capability 7\.5"):
        labkit.trace(*launch, board="tx2")


def test_an_allocation_past_the_limit_is_refused_at_once():
    with labkit.virtual("nano"), pytest.raises(Exception, match=r"Cannot allocate 8,000,000,000 bytes"):
        cuda.device_array(10**9)


WARP_SUM = """
int t = threadIdx.x;
{start}
for (int d = {first}; d; d /= 2) {{ int other = __shfl_down_sync({mask}, v, d); {add} }}
if (t == 0) p[0] = v;"""


@pytest.mark.parametrize(
    ("threads", "start", "first", "mask", "add", "expected"),
    [
        (32, "if (t >= n) return; int v = 1;", 16, "~0u", "v += other;", [("uninitialised", "error")]),
        (20, "int v = t < n;", 16, "~0u", "v += other;", [("uninitialised", "error")]),
        (32, "int v = t < n;", 16, "~0u", "v += other;", []),
        (32, "if (t >= n) return; int v = 1;", 16, "~0u", "if (t + d < n) v += other;", []),
        (32, "if (t >= 16) return; int v = t < n;", 8, "0xffff", "v += other;", []),
    ],
    ids=["returned", "short block", "padded", "guarded", "half a warp"],
)
def test_a_value_from_an_absent_lane_is_a_fault_only_if_used(
    gpu, run_c, threads, start, first, mask, add, expected
):
    body = WARP_SUM.format(start=start, first=first, mask=mask, add=add)
    run_c("int* p, int n", body, 2, threads, out := np.zeros(1, "i4"), np.int32(5))
    assert kinds(gpu) == expected
    assert expected or out[0] == 5
