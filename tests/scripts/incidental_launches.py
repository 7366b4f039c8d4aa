"""Launches that differ from run to run in ways that do not matter, and some that also differ in an input."""

import os
import runpy
import tempfile
from pathlib import Path

import cupy as cp
import numpy as np
from click.testing import CliRunner
from numba import cuda

from labkit.cli.main import main

RUN = int(os.environ["RUN"])
spare = [cp.zeros(1) for _ in range(RUN)]


def launch(name, parameters, body, *arguments):
    code = f'struct Empty {{}}; struct Byte {{ char c; }}; extern "C" __global__ void {name}({parameters})'
    cp.RawKernel(f"{code} {{ {body} }}", name)((1,), (1,), arguments)


out = cp.zeros(1)
launch("unseeded", "double* a", "a[0] += 1;", cp.random.rand(4))

rows = [cp.ones(1), np.ones(2**16)]
body = "rows[2][0] = rows[0][0];"
launch("device_pointers", "double** rows", body, cp.array([rows[0].data.ptr, 0, out.data.ptr], "u8"))
launch("other_target", "double** rows, double* a", "", cp.array([rows[0].data.ptr + RUN], "u8"), rows[0])
address, body = rows[1].ctypes.data, "out[0] = rows[0][0] + row[0];"
parameters = "double** rows, double* row, double* out"
launch("host_pointers", parameters, body, cp.array([address], "u8"), np.uint64(address), out)
launch("beside_host_pointers", parameters, body, cp.array([address, RUN], "u8"), np.uint64(address), out)

launch("empty_struct", "Empty e, double* out", "out[0] = 1;", np.array([(RUN,)], [("c", "i1")]), out)
launch("full_struct", "Byte b, double* out", "out[0] = b.c > 9;", np.array([(RUN,)], [("c", "i1")]), out)

launch("overwritten", "double* a", "a[0] = 1;", cp.full(1, RUN, "f8"))
launch("spared", "double* a", "a[0] = 1;", cp.full(2, RUN, "f8"))
launch("loaded", "double* a", "a[0] = a[0] > 9;", cp.full(1, RUN, "f8"))

with tempfile.TemporaryDirectory(prefix="labkit-") as folder:
    (path := Path(folder, "kernel.py")).write_text("def temporary(a):\n    a[0] = 1\n")
    cuda.jit(runpy.run_path(str(path))["temporary"])[1, 1](cuda.to_device(np.zeros(1)))
    (path := Path(folder, "program.cu")).write_text("""
        __global__ void index_checks(int i) { __shared__ volatile int tile[4][4]; tile[i][i] = 1; }
        int main() { index_checks<<<1, 1>>>(1); return cudaDeviceSynchronize(); }
    """)
    CliRunner().invoke(main, ["run", str(path)], catch_exceptions=False)


@cuda.jit
def local_array(a):
    mine = cuda.local.array(4, np.float64)
    mine[0] = 1
    a[0] = mine[0]


local_array[1, 1](cuda.to_device(np.zeros(1)))


def adding(number):
    def add(a):
        a[0] += number

    add.__qualname__ = f"add{number}"
    return cuda.jit(device=True)(add)


# So many that two runs hardly ever link them in one order by chance.
f0, f1, f2, f3, f4, f5, f6, f7 = map(adding, range(8))


@cuda.jit
def linked(a):
    f0(a), f1(a), f2(a), f3(a), f4(a), f5(a), f6(a), f7(a)


linked[1, 1](cuda.to_device(np.zeros(1)))
