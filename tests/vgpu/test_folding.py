"""Reading a copy's source in its place changes no value."""

import numpy as np
import pytest
from numba import cuda

import labkit
from labkit.vgpu.lower.folding import Folding

WORDS = ["0", "5", "-1", "0x7fffffff", "0x80000000", "0x8000", "300", "%tid.x", "%ntid.x", "%ctaid.x"]
#: Each makes `wide` from `word`.
STEPS = [
    "cvt.s64.s32 wide, word;",
    "cvt.u64.u32 wide, word;",
    "cvt.u16.u32 half, word; cvt.s64.s16 wide, half;",
    "cvt.u16.u32 half, word; cvt.u64.u16 wide, half;",
    "cvt.s32.s8 other, word; cvt.s64.s32 wide, other;",
    "and.b32 other, word, 0xff; cvt.u64.u32 wide, other;",
    "and.b32 other, word, -1; cvt.s64.s32 wide, other;",
    "mov.b32 other, word; setp.gt.u32 odd, word, 3; @odd mov.b32 other, 9; cvt.u64.u32 wide, other;",
    "cvt.s64.s32 long, word; and.b64 wide, long, 0xffffffffff;",
]
REGISTERS = ".reg .b16 half; .reg .b32 word, other; .reg .b64 wide, long; .reg .pred odd;"


def results(run_c):
    lines = [
        f"{{ {REGISTERS} mov.u32 word, {word}; {step}".replace("%", "%%") for word in WORDS for step in STEPS
    ]
    body = "long v; int i = blockIdx.x * blockDim.x + threadIdx.x;" + "".join(
        f'asm volatile("{line} add.s64 %0, wide, 0; }}" : "=l"(v)); out[{row} * 600 + i] = v;'
        for row, line in enumerate(lines)
    )
    trace = run_c("long* out", body, 2, 300, out := np.zeros((len(lines), 600), np.int64))
    return out.tolist(), trace.totals, trace.findings


def test_constants_and_indices_keep_their_values_at_every_width(run_c, monkeypatch):
    folded, left_alone = results(run_c), []
    monkeypatch.setattr(Folding, "note", lambda folding, instruction, pc: left_alone.append(pc))
    assert (results(run_c), bool(left_alone)) == (folded, True)


@pytest.mark.parametrize(("index", "kinds"), [(3, []), (4, ["out-of-bounds"]), (-5, ["out-of-bounds"])])
def test_a_constant_index_is_still_checked(index, kinds):
    @cuda.jit
    def read(out):
        tile = cuda.shared.array((4, 4), np.float32)
        tile[cuda.threadIdx.x // 4, cuda.threadIdx.x % 4] = 1
        cuda.syncthreads()
        out[cuda.threadIdx.x] = tile[1, index]

    with labkit.virtual(quiet=True) as gpu:
        read[1, 16](np.zeros(16))
    assert [finding.kind for finding in gpu.findings] == kinds
