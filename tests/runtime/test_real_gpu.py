"""Both back ends in one process. Run with LABKIT_BACKEND=gpu on a machine that has one."""

import os

import numpy as np
import pytest
from numba import cuda

import labkit
from labkit.runtime import BackendError

pytestmark = pytest.mark.skipif(os.environ["LABKIT_BACKEND"] != "gpu", reason="needs LABKIT_BACKEND=gpu")

SCALE = r"""
__constant__ float factor;
extern "C" __global__ void scale(float* v) { v[threadIdx.x] *= factor; }
"""


@cuda.jit(device=True)
def at(v, i):
    return v[i]


@cuda.jit
def shift(v, out):
    i = cuda.grid(1)
    out[i] = at(v, i + 1)


@pytest.fixture
def cp():
    assert not labkit.start().is_virtual
    import cupy

    return cupy


def test_one_numba_kernel_runs_on_both(cp):
    v, out = cuda.to_device(np.arange(33.0)), cuda.device_array(32)
    shift[1, 32](v, out)
    assert out.copy_to_host().tolist() == list(range(1, 33))
    trace = labkit.trace(shift, 1, 32, cuda.to_device(np.arange(32.0) * 2), out)
    assert [(finding.kind, finding.location.text.strip()) for finding in trace.findings] == [
        ("out-of-bounds", "return v[i]")
    ]
    assert out.copy_to_host()[:3].tolist() == [2, 4, 6]
    shift[1, 32](v, out)
    assert out.copy_to_host()[:3].tolist() == [1, 2, 3]


def test_a_trace_sees_the_real_gpus_constants(cp):
    module = cp.RawModule(code=SCALE)
    cp.ndarray(1, cp.float32, module.get_global("factor")).set(np.float32([3]))
    scale, v = module.get_function("scale"), cp.ones(32, cp.float32)
    scale((1,), (32,), (v,))
    assert labkit.trace(scale, 1, 32, v).counters["global_load_sectors"] == 4
    assert float(v.sum()) == 32 * 9


def test_arrays_of_the_other_back_end_are_refused(cp):
    real, real_cupy = cuda.to_device(np.zeros(33)), cp.zeros(32, cp.float32)
    scale = cp.RawKernel(SCALE, "scale")
    with labkit.virtual("tx2", quiet=True):
        virtual, virtual_cupy = cuda.to_device(np.zeros(33)), cp.zeros(32, cp.float32)
        for launch in (
            lambda: shift[1, 32](real, real),
            lambda: scale((1,), (32,), (real_cupy,)),
            real.copy_to_host,
        ):
            with pytest.raises(BackendError, match="on the real GPU"):
                launch()
    for launch in (
        lambda: shift[1, 32](virtual, virtual),
        lambda: scale((1,), (32,), (virtual_cupy,)),
        virtual.copy_to_host,
    ):
        with pytest.raises(BackendError, match="belongs to the virtual GPU"):
            launch()
    assert float((real_cupy + 1).sum()) == 32


def test_line_numbers_do_not_reach_the_real_gpu(cp):
    @cuda.jit
    def halves(v):
        v[0] = cuda.fp16.hadd(v[1], v[2])

    v = cuda.to_device(np.float16([0, 1, 2]))
    halves[1, 1](v)
    assert v.copy_to_host()[0] == 3
    assert all(".loc\t" not in ptx for ptx in halves.inspect_asm().values())


def test_managed_memory_is_kept_off_the_card(cp):
    assert not labkit.runtime.backend().allows_managed
    # Asking for no bytes is an error to the driver too, so nothing is allocated even if the guard fails.
    with pytest.raises(BackendError, match="LABKIT_MANAGED=off"):
        cuda.current_context().memallocmanaged(0)
    # Nor does this code compile.
    with pytest.raises(BackendError, match="LABKIT_MANAGED=off"):
        cp.RawModule(code="__managed__ int count = ;").compile()
