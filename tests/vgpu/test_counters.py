import numpy as np
import pytest
from numba import cuda

import labkit


@pytest.mark.parametrize(("condition", "divergent"), [("t % 2", 4), ("t / 32 % 2", 0)])
def test_a_branch_diverges_only_within_a_warp(run_c, condition, divergent):
    body = f"int t = threadIdx.x; if ({condition}) for (int i = 0; i < n; i++) p[t] = p[t] * 3 + 1;"
    trace = run_c("int* p, int n", body, 1, 128, np.zeros(128, "i4"), np.int32(3))
    assert trace.counters["divergent_branches"] == divergent


@pytest.mark.parametrize(("index", "replays"), [("n", 0), ("threadIdx.x % 4", 6), ("threadIdx.x % 32", 62)])
def test_constant_memory_serves_one_address_a_turn(run_c, index, replays):
    body = f"p[threadIdx.x] = c[{index}];"
    trace = run_c(
        "int* p, int n", body, 1, 64, np.zeros(64, "i4"), np.int32(3), before="__constant__ int c[32];"
    )
    assert (trace.counters["constant_requests"], trace.counters["constant_replays"]) == (2, replays)


@pytest.mark.parametrize(("bins", "conflicts"), [(1, 62), (8, 48), (32, 0)])
def test_atomics_on_one_address_conflict(run_c, bins, conflicts):
    trace = run_c(
        "int* p", f"atomicAdd(p + threadIdx.x % {bins}, p[40 + threadIdx.x]);", 1, 64, np.ones(104, "i4")
    )
    assert (trace.counters["atomic_operations"], trace.counters["atomic_conflicts"]) == (64, conflicts)


def test_a_python_literal_makes_float64_arithmetic():
    @cuda.jit
    def scale(a):
        i = cuda.grid(1)
        a[i] = a[i] * np.float32(0.3) + np.float32(1)
        a[i] = a[i] * 0.3

    counters = labkit.trace(scale, 1, 50, np.ones(50, "f4")).counters
    assert (counters["float32_operations"], counters["float64_operations"]) == (100, 50)


def test_counts_go_to_their_lines():
    @cuda.jit
    def gather(a, out):
        i = cuda.grid(1)
        near = a[i]
        far = a[8 * i]
        out[i] = near + far

    trace = labkit.trace(gather, 1, 32, np.ones(256, "f4"), np.ones(32, "f4"))
    sectors = {line.text.strip(): counts["global_load_sectors"] for line, counts in trace.lines.items()}
    assert (sectors["near = a[i]"], sectors["far = a[8 * i]"], sum(sectors.values())) == (4, 32, 36)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('"%d %5u|%-4x|%c %s%%", -3, 7u, 255, 65, "hi"', "-3     7|ff  |A hi%"),
        ('"%.2f %e %g %lld", 1.5f, 1e10, 0.1, -1ll << 40', "1.50 1.000000e+10 0.1 -1099511627776"),
        ('"%05.1f %+d %*d", 2.25, 3, 4, 5', "002.2 +3    5"),
    ],
)
def test_printf_formats_as_c_does(run_c, capsys, arguments, expected):
    assert run_c("", f"printf({arguments});", 1, 1).output == expected
    assert capsys.readouterr().out == expected


def test_numbas_print_runs_once_a_thread(gpu, capsys):
    @cuda.jit
    def greet(a):
        print("thread", cuda.threadIdx.x, a[cuda.threadIdx.x])

    greet[1, 2](np.float32([0.5, 2]))
    assert capsys.readouterr().out == "thread 0 0.500000\nthread 1 2.000000\n"


def test_traffic_has_the_span_of_loads_and_of_stores(run_c):
    (traffic,) = run_c(
        "int* p", "p[16 + threadIdx.x] = p[3]; atomicAdd(p, 1);", 1, 8, np.zeros(64, "i4")
    ).traffic
    spans = [(span.start - traffic.array.address, len(span)) for span in (traffic.loaded, traffic.stored)]
    assert spans == [(12, 4), (64, 32)]


@pytest.mark.parametrize("exact_counts", [True, False])
def test_results_and_findings_do_not_need_the_dry_run(gpu, exact_counts):
    @cuda.jit
    def double(a):
        a[0, cuda.grid(1)] *= 2

    gpu.exact_counts = exact_counts
    double[1, 9](a := np.ones((2, 8), "f4"))
    assert a[0].tolist() == [2] * 8
    assert "axis 1 of a has length 8" in gpu.findings[0].message
    assert gpu.traces[0].totals["global_load_sectors"] == 2
