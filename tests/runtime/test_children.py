"""Programs that reach the GPU by an unusual road: imports before start(), and child processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from labkit.runtime import children


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)


EARLY = """
import numpy as np
import cupy.cuda.runtime as runtime
from cupy import RawKernel, RawModule, asarray as upload, zeros
from cupy.cuda import Stream
from numba.cuda import pinned_array
from numpy import shape
import labkit

CODE = 'extern "C" __global__ void k(int* a) { *a += 1; }'

def work():
    with Stream() as stream:
        a = upload(np.int32([1])) + zeros(1, np.int32)
        RawKernel(CODE, "k")((1,), (1,), (a,))
        RawModule(code=CODE).get_function("k")((1,), (1,), (a,))
        out = a.get(out=pinned_array(1, np.int32), blocking=False)
    assert (out[0], runtime.getDeviceCount(), shape) == (3, 1, np.shape)

with labkit.virtual(quiet=True) as gpu:
    work()
assert [finding.kind for finding in gpu.findings] == ["race"]
assert zeros.__module__.startswith("cupy")
labkit.start()
work()
"""


def test_names_imported_before_start_reach_the_virtual_gpu():
    done = python("-c", EARLY, LABKIT_BACKEND="virtual")
    assert done.returncode == 0, done.stderr


PARENT = """
import subprocess, sys
import labkit

labkit.start()
for code in sys.argv[1:]:
    subprocess.run([sys.executable, "-c", code], check=True)
"""
CHILDREN = {
    "from numba import cuda; print(cuda.get_current_device().compute_capability)": "(6, 2)",
    "from cupy import arange; print(arange(3).sum())": "3",
    "import sys, sitecustomize; print(sitecustomize.OWN, 'labkit' in sys.modules)": "7 False",
}


def test_a_child_python_gets_the_virtual_gpu_only_if_it_asks_for_a_gpu(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = 7")
    startup = Path(children.__file__).with_name("startup")  # as an earlier start leaves it
    paths = os.pathsep.join([str(tmp_path), str(startup), os.environ.get("PYTHONPATH", "")])
    done = python("-c", PARENT, *CHILDREN, LABKIT_BACKEND="virtual", LABKIT_BOARD="tx2", PYTHONPATH=paths)
    assert [line for line in done.stdout.splitlines() if "labkit:" not in line] == [*CHILDREN.values()], done


WORKERS = """
import multiprocessing, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import cupy as cp

def work(name, delay=0):
    time.sleep(delay)
    code = f'extern "C" __global__ void {name}(float* {name}) {{ {name}[threadIdx.x] = 1; }}'
    assert cp.cuda.Device().compute_capability == "62"
    cp.RawKernel(code, name)((1,), (32,), (cp.zeros(30, cp.float32),))

if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(work("script"))
    for method, count in (("fork", 2), ("spawn", 1)):
        with multiprocessing.get_context(method).Pool(count) as pool:
            pool.map(work, [method + "ed"] * count, chunksize=1)
    subprocess.run([sys.executable, __file__, "again"], check=True)
    multiprocessing.get_context("fork").Process(target=work, args=("unjoined", 0.5)).start()
    open_pool = ThreadPoolExecutor()
    open_pool.submit(work, "late", 0.5)
"""


@pytest.fixture(scope="module")
def run_with_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "workers.py").write_text(WORKERS)
    arguments = "run", "--board", "tx2", "--json", "out.json", "workers.py"
    done = python("-m", "labkit", *arguments, cwd=folder, TMPDIR=str(folder))
    return done, json.loads((folder / "out.json").read_text()), folder


def test_labkit_run_counts_the_faults_of_every_worker(run_with_workers):
    done, report, _ = run_with_workers
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    kernels = ["forked", "late", "script", "spawned", "unjoined"]
    assert sorted(finding["kernel"] for finding in report["findings"]) == kernels
    assert sorted(launch["kernel"] for launch in report["launches"]) == ["forked", *kernels]


def test_the_launches_of_all_processes_are_listed_in_order(tmp_path):
    main = """if __name__ == "__main__":
    work("first")
    (child := multiprocessing.get_context("fork").Process(target=work, args=("second",))).start()
    child.join()
    work("third")"""
    (tmp_path / "turns.py").write_text(WORKERS.partition("if __name__")[0] + main)
    python("-m", "labkit", "run", "--board", "tx2", "--json", "out.json", "turns.py", cwd=tmp_path)
    launches = json.loads((tmp_path / "out.json").read_text())["launches"]
    assert [launch["kernel"] for launch in launches] == ["first", "second", "third"]


def test_labkit_run_leaves_no_journal(run_with_workers):
    assert list(run_with_workers[2].glob("labkit-run-*")) == []
