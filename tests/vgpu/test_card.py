"""The virtual GPU against what an H200 computed and counted. card/record.py remakes the fixtures."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import labkit

CARD, HARDWARE = Path(__file__).with_name("card"), Path(__file__).parents[1] / "programs/hardware"
instructions, random_kernels, access_patterns = (
    SimpleNamespace(**runpy.run_path(str(CARD / f"{name}.py")))
    for name in ("instructions", "random_kernels", "access_patterns")
)
RESULTS = np.load(CARD / "results.npz")
#: The card's shared request counts include instructions that no lane executes, so they are left out.
TRAFFIC = [f"global_{kind}_{unit}" for kind in ("load", "store") for unit in ("requests", "sectors")]
TRAFFIC += ["shared_load_wavefronts", "shared_store_wavefronts"]

#: For these the card's compiler, NVRTC 13.0, wrote `row * pitch | first`. Later releases write `+`.
ADDRESSED_WITH_OR = {
    "pitch {}, {} floats from {}".format(*shape): shape for shape in [(8, 6, 1), (12, 7, 2), (4, 3, 1)]
}


def as_floats(bits, kind):
    if kind.endswith("x2"):
        return np.stack([as_floats(half, kind[:-2]) for half in (bits & 0xFFFF, bits >> 16)])
    if kind == "bf16":
        bits, kind = bits << 16, "f32"
    size = int(kind[1:]) // 8
    return bits.astype(f"u{size}").view(f"f{size}")


def agrees(name, kind, ours, theirs):
    """Bit for bit, except for the payload of a NaN and the stated error of an approximate instruction."""
    if "f" not in kind:
        return ours == theirs
    x, y = as_floats(ours, kind), as_floats(theirs, kind)
    same = (x.view(f"u{x.itemsize}") == y.view(f"u{x.itemsize}")) | (np.isnan(x) & np.isnan(y))
    if "approx" in name or "full" in name:
        same |= np.isclose(x, y, rtol=2.0 ** (-19 if kind == "f64" else -21), atol=2.0**-22 * ("lg2" in name))
    return same


def test_every_form_of_instruction_gives_the_cards_results(gpu):
    forms = list(instructions.forms())
    assert [name for name, _, _ in forms] == RESULTS["names"].tolist()
    rows = zip(forms, instructions.run(RESULTS["inputs"]), RESULTS["instructions"], strict=True)
    with np.errstate(all="ignore"):
        differing = [
            name for (name, kind, _), ours, theirs in rows if not agrees(name, kind, ours, theirs).all()
        ]
    # In this kernel NVIDIA's assembler makes that form give the integer 1, where PTX defines 1.0.
    assert differing == ["set.gtu.f32.f32"]
    assert gpu.findings == []


@pytest.mark.parametrize("seed", range(random_kernels.COUNT))
def test_a_random_kernel_gives_the_cards_results_and_no_finding(gpu, seed):
    np.testing.assert_array_equal(random_kernels.run(seed), RESULTS["kernels"][seed])
    assert gpu.findings == []


def test_accesses_of_every_width_and_pattern_are_counted_as_on_the_card(gpu):
    card = json.loads((CARD / "counters.json").read_text())
    access_patterns.run()
    differing = []
    for (name, counts), trace in zip(card["launches"].items(), gpu.traces, strict=True):
        theirs = dict(zip(card["counters"], counts, strict=True))
        if any(trace.totals[counter] != theirs[counter] for counter in TRAFFIC):
            differing.append(name)
    assert set(differing) <= set(ADDRESSED_WITH_OR)


@pytest.mark.parametrize("name", ADDRESSED_WITH_OR)
def test_an_or_hides_the_alignment_that_would_merge_loads(run_c, name):
    card, (pitch, length, first) = json.loads((CARD / "counters.json").read_text()), ADDRESSED_WITH_OR[name]
    body = f"""
        __shared__ float tile[32 * {pitch} + 8];
        for (int k = 0; k < {pitch}; k++) tile[threadIdx.x * {pitch} + k] = k;
        __syncthreads();
        int start;
        asm("or.b32 %0, %1, {first};" : "=r"(start) : "r"(threadIdx.x % 30 * {pitch}));
        float sum = 0;
        for (int k = 0; k < {length}; k++) sum += (tile + start)[k];
        out[threadIdx.x] = sum;"""
    counted, theirs = run_c("float* out", body, 1, 32, np.zeros(32, "f4")).totals, card["launches"][name]
    for counter in ("shared_load_requests", "shared_load_wavefronts"):
        assert counted[counter] == theirs[card["counters"].index(counter)]


@pytest.mark.parametrize("program", ["cuda_c_kernels.py", "numba_kernels.py"])
def test_ordinary_programs_are_counted_as_on_the_card(program):
    launches = json.loads((HARDWARE / "h200.json").read_text())["launches"][program]
    with labkit.virtual("h200", quiet=True) as gpu:
        runpy.run_path(str(HARDWARE / program), run_name="__main__")
    ours = [(trace.kernel, [trace.counters[name] for name in TRAFFIC]) for trace in gpu.traces]
    assert ours == [(item["kernel"], [item["counters"][name] for name in TRAFFIC]) for item in launches]
    # Another release of the assembler may place a register or two differently.
    for trace, item in zip(gpu.traces, launches, strict=True):
        assert abs(trace.counters["registers_per_thread"] - item["counters"]["registers_per_thread"]) <= 4
