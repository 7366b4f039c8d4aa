"""A launch that takes over the tables of an earlier one gives what a kernel's first launch would."""

import functools
import gc
import weakref

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit
from labkit.devices.errors import CudaError
from labkit.vgpu.host import run_state

#: `mode` chooses a mistake, so that each check has something to leave behind.
SOURCE = r"""
__device__ int bias = 3;
extern "C" __global__ void k(int* p, const int* q, char step, long mode) {
    __shared__ int s[64];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, own[4];
    if (mode != 1) s[t] = q[i] + bias;
    if (mode != 2) __syncthreads();
    for (int k = 0; k < (mode == 3 ? 2 : 4); k++) own[(k + step) & 3] = s[blockDim.x - 1 - t];
    if (mode == 4 && i == 5) printf("%d\n", step);
    if (mode == 5 && i == 40) __trap();
    if (mode == 6) { __threadfence(); atomicAdd(p, 1); }
    if (mode == 7) p[0] += t;
    p[mode == 8 ? i + 1000 : i + 1] = own[t & 3] * step;
}
"""
LAUNCH = st.tuples(
    st.sampled_from([(2, 64), (2, 64), (5, 32)]),
    st.integers(0, 8),
    st.integers(-3, 3),
    st.booleans(),
    st.sampled_from([{}, {}, {"models_caches": True}, {"_keep": 50}]),
)


@functools.cache
def shared_kernel():
    import cupy as cp

    return cp.RawKernel(SOURCE, "k")


def run(shape, mode, step, is_aliased, options):
    with labkit.virtual(quiet=True) as gpu:
        import cupy as cp

        vars(gpu).update(options, on_output=lambda text: None)
        p = cp.arange(200, dtype=np.int32)
        try:
            shared_kernel()(
                shape[:1], shape[1:], (p, p if is_aliased else p + 1, np.int8(step), np.int64(mode))
            )
        except (CudaError, cp.cuda.driver.CUDADriverError):
            assert mode == 5
        return gpu.traces[-1], p.tolist()


def seen(trace, results):
    """The caches' sets depend on the other allocations."""
    totals = {
        name: count for name, count in trace.totals.items() if not name.startswith(("l1", "l2", "dram"))
    }
    traffic = sorted((t.array.name, *t[1:4], len(t.loaded), len(t.stored)) for t in trace.traffic)
    findings = sorted(str(finding) for finding in trace.findings)
    return results, totals, set(trace.totals), traffic, findings, trace.output, len(trace.requests)


@settings(max_examples=60)
@given(launches=st.lists(LAUNCH, min_size=2, max_size=4))
def test_a_launch_owes_nothing_to_those_before(launches):
    first = []
    for launch in launches:
        run_state._spares.clear()
        first.append(seen(*run(*launch)))
    # Each trace is read only after the later launches have used its tables.
    assert [seen(*ran) for ran in [run(*launch) for launch in launches]] == first


def test_a_repeated_launch_makes_no_new_tables(monkeypatch):
    run((2, 64), 0, 1, False, {})
    monkeypatch.setattr(run_state, "RunState", None)
    assert run((2, 64), 0, 2, False, {})[1][1] == 2 * (64 + 3)


def test_spare_tables_keep_neither_memory_nor_a_kernel_alive(gpu):
    import cupy as cp

    held = []
    gpu.before_launch = lambda kernel, spec: held.append(weakref.ref(kernel.loaded.program))
    p = cp.zeros(200, np.int32)
    held.append(weakref.ref(gpu.contents(gpu.find(p.data.ptr))))
    kernel = cp.RawKernel(SOURCE, "k")
    kernel((2,), (64,), (p, p + 1, np.int8(1), np.int64(0)))
    del p
    cp.get_default_memory_pool().free_all_blocks()
    gc.collect()
    assert [item() is None for item in held] == [True, False]
    del kernel
    gc.collect()
    assert held[1]() is None
