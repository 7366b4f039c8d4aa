"""No check is dropped in a huge launch. Small ones stand in, with a short clock or little memory."""

import numpy as np
import pytest

import labkit
from labkit.devices.errors import UnsupportedKernel
from labkit.vgpu.checks import happens_before
from labkit.vgpu.host import loader

BLOCKS = 300
COPY = """asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
    :: "r"((unsigned)__cvta_generic_to_shared(s + t)), "l"(p + i));
asm volatile("cp.async.commit_group;");"""
WAIT = 'asm volatile("cp.async.wait_group 0;" ::: "memory");'
#: Each is right while `late` is false, as it is in all blocks but one of the last.
BODIES = {
    "barrier": "s[t] = i; if (!late) __syncthreads(); p[i] = s[63 - t];",
    "update": "s[t] = i; __syncthreads(); if (t < 32) s[t] += s[t + 32]; if (!late) __syncthreads(); "
    "if (t == 63) p[i] = s[0];",
    "part of a warp": "s[t] = i; if (t < 2) { if (!late) __syncwarp(3); p[i] = s[1 - t]; }",
    "whole warp": "s[t] = i; if (!late) __syncwarp(); p[i] = s[t ^ 1];",
    "named barrier": 's[t] = i; if (!late) asm volatile("bar.sync 1, 64;" ::: "memory"); p[i] = s[63 - t];',
    "unwritten": "if (!late || t) s[t] = i; __syncthreads(); p[i] = s[63 - t];",
    "between blocks": "__syncthreads(); p[late ? t : i] = i + 1;",
    "copy": f"{COPY} if (!late) {WAIT} p[i] = s[t] + 1; {WAIT}",
}


@pytest.fixture
def shorten_clock(monkeypatch):
    """After a call, a kernel that is launched for the first time has a clock of 64 ticks."""

    def set_up(clock, *rest, original=happens_before.set_up):
        original(clock, *rest)
        clock.time_shift = 63 - 6

    return lambda: monkeypatch.setattr(happens_before, "set_up", set_up)


def launch(body, faulty_block=-1):
    with labkit.virtual(quiet=True) as gpu:
        import cupy as cp

        code = f"""extern "C" __global__ void k(int* p, int faulty) {{
            __shared__ int s[64]; int t = threadIdx.x, i = blockIdx.x * 64 + t;
            bool late = blockIdx.x == faulty; {body} }}"""
        cp.RawKernel(code, "k")((BLOCKS,), (64,), (p := cp.zeros(BLOCKS * 64, np.int32), faulty_block))
        return p.tolist(), gpu.traces[-1].totals, [str(finding) for finding in gpu.findings]


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_winding_the_clock_back_hides_no_fault_and_invents_none(shorten_clock, body):
    right, wrong = launch(body), launch(body, BLOCKS - 3)
    assert (right[2], bool(wrong[2])) == ([], True)
    shorten_clock()
    assert (launch(body), launch(body, BLOCKS - 3)[1:]) == (right, wrong[1:])


@pytest.mark.parametrize(
    "body",
    [
        "for (int k = 0; k < 100; k++) { p[i] = k; __syncthreads(); }",
        "p[i] = 1; __threadfence(); if (t == 1) atomicAdd(p + i, 1);",
    ],
)
def test_a_launch_whose_clock_cannot_be_wound_back_is_stopped(shorten_clock, body):
    assert launch(body)[2] == []
    shorten_clock()
    with pytest.raises(UnsupportedKernel, match="synchronises too often, for p to be checked"):
        launch(body)


def test_a_launch_with_no_room_for_its_fences_is_refused_at_once(monkeypatch, run_c, gpu):
    monkeypatch.setattr(loader, "_working_memory", lambda: 2**20)
    with pytest.raises(UnsupportedKernel, match="too little memory"):
        run_c("int* p", "__threadfence(); atomicAdd(p, 1);", 2**22, 1024, np.zeros(1, np.int32))
    assert gpu.traces[-1].totals["warp_instructions"] == 0


def test_a_launch_with_no_room_to_watch_a_texture_is_stopped(monkeypatch):
    def write_and_fetch(megabytes):
        monkeypatch.setenv("LABKIT_MEMORY_MB", str(megabytes))
        with labkit.virtual(quiet=True) as gpu:
            import cupy as cp
            from cupy.cuda import runtime, texture

            p = cp.zeros(2**20, cp.float32)
            channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
            linear = texture.ResourceDescriptor(
                runtime.cudaResourceTypeLinear, arr=p, chDesc=channel, sizeInBytes=p.nbytes
            )
            code = """extern "C" __global__ void k(cudaTextureObject_t t, float* p) {
                int i = threadIdx.x; p[i] = 1; __syncthreads(); p[32 + i] = tex1Dfetch<float>(t, i); }"""
            cp.RawKernel(code, "k")(
                (1,), (32,), (texture.TextureObject(linear, texture.TextureDescriptor()), p)
            )
            return [finding.kind for finding in gpu.findings]

    monkeypatch.setattr(loader, "_working_memory", lambda: 2**20)
    assert write_and_fetch(64) == ["race"]
    with pytest.raises(UnsupportedKernel, match="too little memory"):
        write_and_fetch(7)
