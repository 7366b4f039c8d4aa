"""The pictures of one warp's request agree with the counters."""

import numpy as np
import pytest

import labkit
from labkit import plots


@pytest.mark.parametrize(
    ("index", "sectors", "used"), [("t", 4, 128), ("t + 1", 5, 128), ("t * 40", 32, 128), ("7", 1, 4)]
)
def test_sectors(drawn, trace_c, index, sectors, used):
    trace = trace_c(f"out[t] = a[{index}];")
    picture = drawn(plots.sectors(trace, "a"))
    assert trace.totals["global_load_sectors"] == len(picture.axes.patches) == sectors
    assert f"{used} of {32 * sectors:,} bytes used" in picture.title
    assert picture.cells(next(name for name in picture.key if name.startswith("used"))).sum() == used
    wasted = picture.cells("moved but wasted").sum() if "moved but wasted" in picture.key else 0
    assert used + wasted == 32 * sectors


def test_sectors_choose_the_wasteful_access(drawn, trace_c):
    picture = drawn(plots.sectors(trace_c("out[2 * t] = a[t];")))
    assert picture.title.startswith("A warp writes out: 8 sectors")
    assert picture.rows() == ["out[0]", "out[32]"]
    assert picture.labels[1, 1.5] == "16"


@pytest.mark.parametrize(
    ("kind", "index", "ways", "wavefronts"),
    [
        ("float", "t", 1, 1),
        ("float", "t * 2", 2, 2),
        ("float", "t * 32", 32, 32),
        ("float", "t / 8", 1, 1),
        ("double", "t", 1, 2),
        ("double", "t * 2", 2, 4),
    ],
)
def test_banks(drawn, trace_c, kind, index, ways, wavefronts):
    trace = trace_c(
        f"__shared__ {kind} s[1024]; for (int i = t; i < 1024; i += 32) s[i] = a[i];\n"
        f"__syncthreads(); out[t] = s[{index}];"
    )
    picture = drawn(plots.banks(trace, kind="load"))
    assert trace.totals["shared_load_wavefronts"] == len(picture.rows()) == wavefronts
    assert (f"a {ways}-way" if ways > 1 else "no bank conflict") in picture.title
    if kind == "float" and ways > 1:
        waiting = picture.cells("conflict: waited for its bank")
        assert waiting[1:, ::ways].all() and waiting.sum() == 32 - 32 // ways


@pytest.mark.parametrize("draw", [plots.banks, plots.sectors])
def test_constant_memory_takes_a_turn_for_each_address(drawn, gpu, draw):
    import cupy as cp

    code = """__constant__ float w[3] = {5, 6, 8};
    extern "C" __global__ void k(float* out) { out[threadIdx.x] = w[threadIdx.x % 3]; }"""
    picture = drawn(draw(labkit.trace(cp.RawKernel(code, "k"), 1, 32, np.zeros(32, np.float32)), "w"))
    assert picture.rows() == ["turn 1: w[0]", "turn 2: w[1]", "turn 3: w[2]"]
    assert (picture.cells("served in this turn") == (np.arange(32) % 3 == np.arange(3)[:, None])).all()


def test_the_wrong_kind_of_memory_is_named(trace_c):
    trace = trace_c("out[t] = a[t];")
    with pytest.raises(ValueError, match="no access to shared or constant memory"):
        plots.banks(trace)
    with pytest.raises(ValueError, match="a is in global memory"):
        plots.banks(trace, "a")
