"""Seeded random CUDA C kernels with no race: loops, divergence, calls, shuffles, atomics and every memory."""

import random

import numpy as np

COUNT = 40
BLOCKS = 3
_VARIABLES = "abcd"
_PRELUDE = """
__constant__ unsigned table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
struct Pair { unsigned short low; unsigned long long high; };
__device__ __noinline__ Pair mix(Pair p, unsigned x) {
    if (x & 1) p.low += x; else p.high = p.high * 31 + x;
    return p;
}
__device__ unsigned walk(unsigned n, unsigned x) {
    return n < 2 ? x : walk(n - 1, x * 3) ^ walk(n - 2, x + n);
}
__device__ __noinline__ unsigned twice(unsigned x) { return 2 * x; }
__device__ __noinline__ unsigned flip(unsigned x) { return ~x; }
__device__ unsigned (*const choices[2])(unsigned) = {twice, flip};
"""


def _expression(draw, depth=2):
    if depth == 0:
        return draw.choice([*_VARIABLES, *_VARIABLES, "t", f"{draw.getrandbits(draw.choice([3, 8, 32]))}u"])
    x, y, z = (_expression(draw, depth - 1) for _ in range(3))
    return draw.choice(
        [
            *(f"({x} {operator} {y})" for operator in "+-*^&|"),
            f"({x} / ({y} | 1))",
            f"(unsigned)((int){x} % (int)({y} % 1000 + 1))",
            f"(unsigned)((int){x} >> ({y} & 31))",
            f"({x} < {y} ? {z} : {x})",
            f"(unsigned)((unsigned long long){x} * {y} >> 19)",
            f"(unsigned)(signed char){x}",
            f"(unsigned)(__popc({x}) + __clz({y}))",
            f"__float2uint_rn(__fsqrt_rn(__fmaf_rn((float){x}, 0.37f, (float){y})))",
            f"__double2uint_rz(__ddiv_rn((double){x}, {y} % 97 + 1.0))",
            f"table[{x} & 7]",
            f"own[{x} % 5]",
            f"in[{x} & 255]",
        ]
    )


def _statements(draw, depth, together, in_loop=False):
    """`together` says that every thread of the block gets here, so that barriers and shuffles are legal."""
    lines = []
    for _ in range(draw.randint(2, 4)):
        v, x, y = draw.choice(_VARIABLES), _expression(draw), _expression(draw, 1)
        options = [
            f"{v} += {x};",
            f"own[{y} % 5] = {x};",
            f"atomicAdd(&totals[{y} & 3], {x});",
            f"atomicMax(&totals[4], {x});",
            f"{{ Pair p = mix(Pair{{(unsigned short){y}, {x}}}, {v}); "
            f"{v} ^= p.low + (unsigned)(p.high >> 3); }}",
            f"{v} += walk({y} % 5, {x});",
            f"{v} = choices[{y} & 1]({v});",
            f"switch ({y} % 7) {{ case 0: a++; case 1: b ^= c; break; "
            "case 2: c *= 5; break; case 5: d -= a; }",
        ]
        if in_loop:
            options += [f"if ({x} % 3 == 0) {word};" for word in ("break", "continue")]
        if together:
            options += [
                f"tile[t] = {x}; __syncthreads(); {v} ^= tile[{y} % blockDim.x]; __syncthreads();",
                f"{v} += __syncthreads_count({x} & 1);",
                f"{v} += __shfl_xor_sync(lanes, {x}, {draw.randint(1, 7)});",
                f"{v} ^= __ballot_sync(lanes, {x} & 2);",
            ]
        kind = draw.random() if depth else 1
        if kind < 0.25:
            branches = [_statements(draw, depth - 1, False, in_loop) for _ in range(2)]
            lines.append(f"if ({x} & 4) {{\n{branches[0]}\n}} else {{\n{branches[1]}\n}}")
        elif kind < 0.45:
            body = _statements(draw, depth - 1, False, True)
            lines.append(f"for (unsigned i = 0, n = {y} % 6; i < n; ++i) {{\n{v} += i;\n{body}\n}}")
        elif kind < 0.6 and together:
            lines.append(f"for (int i = 0; i < rounds; ++i) {{\n{_statements(draw, depth - 1, True)}\n}}")
        else:
            lines.append(draw.choice(options))
    return "\n".join(lines)


def source(seed):
    draw = random.Random(seed)
    return f"""{_PRELUDE}
extern "C" __global__ void random_kernel(const unsigned* in, unsigned* out, unsigned* totals, int rounds) {{
__shared__ unsigned tile[128];
unsigned t = threadIdx.x, g = blockIdx.x * blockDim.x + t;
unsigned lanes = t / 32 < blockDim.x / 32 ? ~0u : (1u << blockDim.x % 32) - 1;
unsigned a = in[g & 255], b = in[(g * 7 + 1) & 255], c = g, d = a >> 9, own[5] = {{a, b, c, d, 5}};
{_statements(draw, 2, True)}
{_statements(draw, 2, True)}
out[g] = a ^ b * 3 ^ c * 5 ^ d * 7 ^ own[g % 5];
}}"""


def run(seed):
    import cupy as cp

    threads = (40, 64, 72, 128)[seed % 4]
    values = cp.asarray(np.array(random.Random(-seed).choices(range(2**32), k=256), np.uint32))
    out, totals = cp.zeros(BLOCKS * 128, cp.uint32), cp.zeros(5, cp.uint32)
    cp.RawKernel(source(seed), "random_kernel")((BLOCKS,), (threads,), (values, out, totals, np.int32(3)))
    return np.concatenate([out.get(), totals.get()])
