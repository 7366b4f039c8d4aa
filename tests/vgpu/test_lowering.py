"""PTX in, micro-ops out, by example. The operations are described in labkit/vgpu/isa/operations.py."""

import textwrap

import pytest

from labkit.vgpu.isa.disassembler import describe, disassemble
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Row
from labkit.vgpu.lower.assembler import encode
from labkit.vgpu.lower.kernel import lower
from labkit.vgpu.ptx.parser import parse

REGISTERS = ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .f32 %f<9>; .reg .pred %p<9>;"


def program(body, before="", debug=False):
    module = parse(f"{before} .entry k(.param .u64 data, .param .s32 n) {{ {REGISTERS} {body} }}")
    return lower(module, module.functions["k"], debug)


def micro_ops(body, before=""):
    """All but the closing `exit`. Registers are numbered from r12, as they are first met."""
    lowered = program(body, before, debug=True)
    return [describe(lowered, pc) for pc in range(len(lowered.code) - 1)]


EXAMPLES = {
    # A register keeps only its own width, so one 64-bit operation serves every integer type.
    "add.s32 %r1, %r2, -1;": ["r13:32 = add r12, 0xffffffff"],
    "mul.wide.s32 %rd1, %r1, 4;": ["r13 = multiply_add r12, 4, 0 bits=32 signed"],
    "not.b32 %r1, %r2;": ["r12:32 = xor r13, -1"],
    "cvt.s64.s32 %rd1, %r1;": ["r13 = extend r12 bits=32 signed"],
    "setp.le.u32 %p1, %r1, 7;": ["r12:1 = compare r13, 7 bits=32 relation=less|equal"],
    "@!%p1 mov.u32 %r1, %tid.x;": ["@!r12 r13:32 = extend thread_x"],
    # What only the launch knows is a relocation.
    "mov.u32 %r1, %ntid.x;": ["r12:32 = extend %ntid.x"],
    "ld.param.s32 %r1, [n];": ["r12:32 = extend parameters[8] bits=32 signed"],
    # a + b is b * 1.0 + a, and a * b is a * b + -0.0.
    "add.f32 %f1, %f2, %f3;": ["r12:32 = fma32 r14, 0x3f800000, r13 format=f32"],
    "mul.rz.f32 %f1, %f2, %f3;": ["r12:32 = fma32 r13, r14, 0x80000000 format=f32 rounding=toward_zero"],
    # A rare instruction becomes several common ones.
    "clz.b32 %r1, %r2;": ["r14 = bit_length r13", "r12:32 = subtract 32, r14"],
    "ld.global.v2.u32 {%r1, %r2}, [%rd1+8];": ["r12, r13:32 = load r14 offset=8 size=4 count=2"],
    # An address in a named space is moved into that space's window of generic addresses.
    "st.shared.u32 [%r1], 5;": ["store r12, 5 address_mask=0xffffffff window=0x1000100000000 size=4"],
    "red.global.max.s32 [%rd1], %r1;": ["discard = atomic r12, r13, r13 size=4 signed combine=max"],
    "st.release.gpu.u32 [%rd1], 1;": ["fence", "store r12, 1 size=4 role=signal"],
    "shfl.sync.down.b32 %r1|%p1, %r2, 16, 31, 255;": ["r13, r14:32 = shuffle_down r12, 16, 31, 255"],
    "bar.arrive 1, 64;": ["arrive 1, 64"],
    "cp.async.wait_all;": ["close_batch 0", "await_groups 0"],
    "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1, %r2}, [%r3];": ["unsupported"],
    "bar.red.popc.u32 %r1, 0, %p1;": ["barrier r12, 0", "r13 = barrier_votes", "r14:32 = extend r13"],
}


@pytest.mark.parametrize("ptx", EXAMPLES)
def test_an_instruction_lowers_to(ptx):
    assert micro_ops(ptx) == EXAMPLES[ptx]


@pytest.mark.parametrize(
    "ptx",
    [
        "frobnicate.b32 %r1;",
        "add.sideways.s32 %r1, %r2, %r3;",
        "min.s32 %r1, %r2, %r3, %r4;",
        "and.b32 %r1, %r2;",
        "ld.global.b128 %r1, [%rd1];",
    ],
)
def test_an_unknown_opcode_modifier_or_form_stops_only_a_thread_that_reaches_it(ptx):
    assert micro_ops(f"@%p1 {ptx}") == ["@r12 unsupported"]


def test_a_spin_loop_goes_back_through_a_branch_that_may_yield():
    body = """
        ld.param.u64 %rd1, [data];
        TOP: atom.global.exch.b32 %r1, [%rd1], 1;
        setp.ne.s32 %p1, %r1, 0;
        @%p1 bra TOP;"""
    assert disassemble(program(body)) == textwrap.dedent("""\
        k:
           0  r12 = extend parameters[0]
           1  r13:32 = atomic parameters[0], 1, 1 size=4 acquires combine=exch  ; atom.global.exch.b32
           2  r14:1 = compare r13, 0 bits=32 signed relation=less|greater   ; setp.ne.s32
           3  @r14 branch target=5                                          ; bra
           4  branch target=6
           5  branch target=1 spins
           6  exit                                                          ; ret""")


def test_a_callee_comes_first_and_returns_through_the_stack():
    lowered = program("call.uni f;", before=".func f() { ret; }")
    assert [(item.function.name, item.code) for item in lowered.functions] == [
        ("f", range(2)),
        ("k", range(2, 7)),
    ]
    assert [Op(op).name for op in lowered.code["op"].tolist()] == [
        *("LOAD", "RETURN"),
        *("STORE", "ADD", "BRANCH", "SUBTRACT", "EXIT"),
    ]


def test_short_lived_registers_share_rows_except_for_a_debugger():
    chain = "mov.b32 %r0, 0;" + "".join(f"add.s32 %r{n + 1}, %r{n}, 1;" for n in range(8))
    shared, separate = program(chain), program(chain, debug=True)
    assert separate.row_count - shared.row_count == 9 - 2
    assert (len(shared.functions[0].rows), len(separate.functions[0].rows)) == (0, 9)


def test_only_the_first_micro_op_of_an_instruction_is_counted():
    costs = program("fma.rn.sat.f32 %f1, %f2, %f3, %f4;").accounting
    assert costs[:2] == [("fma.rn.sat.f32", 2, 0, 0), ("", 0, 0, 0)]


@pytest.mark.parametrize("attribute", ["relaton", "target"])
def test_an_attribute_that_is_misspelt_or_another_operations_is_an_error(attribute):
    with pytest.raises(AttributeError, match=f"COMPARE has no attribute {attribute}"):
        encode(Op.COMPARE, [Row(256)], [Row(512), Row(768)], {attribute: 1})
