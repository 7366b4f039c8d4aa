import json
import subprocess
import sys

import pytest

PROGRAM = '''import os, sys
import cupy as cp, numpy as np
from numba import cuda

@cuda.jit
def k_back(a, out):
    out[cuda.grid(1)] = a[cuda.grid(1) - 1]

k_fill = cp.RawKernel(r"""
extern "C" __global__ void k_fill(float* a) {
    a[threadIdx.x] = 1;
}""", "k_fill")

os.chdir("/")
a = cuda.to_device(np.zeros(8))
a[2:4] = 1
k_back[2, 4](a, cuda.device_array(8))
k_fill((1,), (int(sys.argv[1]),), (cp.zeros(8, cp.float32),))
print(cuda.get_current_device().compute_capability, sys.argv[2:])
'''


@pytest.fixture
def run(tmp_path):
    (tmp_path / "my program.py").write_text(PROGRAM)

    def run(*arguments):
        command = [sys.executable, "-m", "labkit", "run", "--json", "out.json", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        report = tmp_path / "out.json"
        return done, json.loads(report.read_text()) if report.exists() else None

    return run


def findings(report):
    return [(item["kind"], item["severity"], item["file"], item["line"]) for item in report["findings"]]


def test_a_warning_alone_exits_0(run):
    done, report = run("--board", "tx2", "my program.py", "8", "--json")
    assert (done.returncode, done.stdout) == (0, "(6, 2) ['--json']\n")
    assert "out-of-bounds warning in k_back, line 7 of " in done.stderr
    assert findings(report) == [("out-of-bounds", "warning", "my program.py", 7)]
    launches = [(item["kernel"], item["grid"], item["block"]) for item in report["launches"]]
    assert launches == [("k_back", [2, 1, 1], [4, 1, 1]), ("k_fill", [1, 1, 1], [8, 1, 1])]
    assert (report["format"], report["launches"][1]["counters"]["global_store_sectors"]) == (1, 1)


def test_an_error_exits_1_and_lets_the_program_go_on(run):
    done, report = run("my program.py", "9")
    assert (done.returncode, done.stdout) == (1, "(9, 0) []\n")
    assert findings(report)[1] == ("out-of-bounds", "error", "my program.py", 11)


def test_the_report_is_written_when_the_program_raises(run):
    done, report = run("my program.py", "2000")
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", True)
    assert (len(report["launches"]), findings(report)[1]) == (1, ("launch", "error", "my program.py", 18))


@pytest.mark.parametrize("arguments", [["missing.py"], ["--board", "tx3", "my program.py"], []])
def test_wrong_usage_exits_2(run, arguments):
    done, report = run(*arguments)
    assert (done.returncode, report, "Error:" in done.stderr) == (2, None, True)
