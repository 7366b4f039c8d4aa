import cupy as cp
import numpy as np
from numba import cuda, float32, int32


@cuda.jit
def peaks_by_stride(values, groups, best):
    for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        cuda.atomic.nanmax(best, groups[i], values[i])


@cuda.jit
def peaks_by_comparing(values, groups, best):
    i = cuda.grid(1)
    if i < values.size and values[i] > best[groups[i]]:
        best[groups[i]] = values[i]


@cuda.jit
def peaks_by_one_thread(values, groups, best):
    if cuda.grid(1) == 0:
        for i in range(values.size):
            best[groups[i]] = max(best[groups[i]], values[i])


@cuda.jit
def keep_with_a_ticket_a_block(values, out, count):
    ours = cuda.shared.array(2, int32)
    i, is_first = cuda.grid(1), cuda.threadIdx.x == 0
    if is_first:
        ours[0] = 0
    cuda.syncthreads()
    slot = cuda.atomic.add(ours, 0, 1) if i < values.size and values[i] > 0 else -1
    cuda.syncthreads()
    if is_first:
        ours[1] = cuda.atomic.add(count, 0, ours[0])
    cuda.syncthreads()
    if slot >= 0:
        out[ours[1] + slot] = values[i]


@cuda.jit
def keep_with_a_fence(values, out, count):
    i = cuda.grid(1)
    if i < values.size and values[i] > 0:
        cuda.atomic.add(count, 0, 1)
        cuda.threadfence()
        out[count[0] - 1] = values[i]


@cuda.jit
def keep_where_they_are(values, out, count):
    i = cuda.grid(1)
    if i < values.size and values[i] > 0:
        cuda.atomic.add(count, 0, 1)
        out[i] = values[i]


@cuda.jit
def keep_zeros_too(values, out, count):
    i = cuda.grid(1)
    if i < values.size and values[i] >= 0:
        out[cuda.atomic.add(count, 0, 1)] = values[i]


def group_totals(step=None, waits=True, nonzero=1, blocks=99):
    """Both totals in one float array. `step` replaces the block's size as the stride over it.

    A group is passed on if its item in row `nonzero` is. Only the first `blocks` blocks take values.
    """

    @cuda.jit
    def kernel(values, groups, sums, sizes):
        ours = cuda.shared.array((2, 40), float32)
        t, stride = cuda.threadIdx.x, cuda.blockDim.x if step is None else step
        for g in range(t, 40, stride):
            ours[0, g] = ours[1, g] = 0
        cuda.syncthreads()
        end = values.size if cuda.blockIdx.x < blocks else 0
        for i in range(cuda.grid(1), end, min(blocks, cuda.gridDim.x) * cuda.blockDim.x):
            cuda.atomic.add(ours, (0, groups[i]), values[i])
            cuda.atomic.add(ours, (1, groups[i]), 1)
        if waits:
            cuda.syncthreads()
        for g in range(t, 40, stride):
            if ours[nonzero, g]:
                cuda.atomic.add(sums, g, ours[0, g])
                cuda.atomic.add(sizes, g, int32(ours[1, g]))

    return kernel


def farthest(body, leaves=True):
    start = "int i = blockIdx.x * blockDim.x + threadIdx.x;\nint* bits = (int*)best;"
    start += "\nif (i >= n) return;" if leaves else ""
    head = 'extern "C" __global__ void farthest(const float* values, float* best, int n)'
    return cp.RawKernel(f"{head} {{\n{start}\n{body}\n}}", "farthest")


AFTER_A_PLAIN_READ = """
int old = *bits, assumed;
do {
    assumed = old;
    float winner = fabsf(values[i]) > fabsf(__int_as_float(assumed)) ? values[i] : __int_as_float(assumed);
    old = atomicCAS(bits, assumed, __float_as_int(winner));
} while (old != assumed);"""
WITH_ONE_TRY = "atomicCAS(bits, 0, __float_as_int(values[i]));"
WITH_NO_NEW_GUESS = "while (atomicCAS(bits, 0, __float_as_int(values[i])) != 0) {}"
WITHOUT_THE_SIGN = "atomicMax(bits, __float_as_int(fabsf(values[i])));"


def peaks_by_block(lowest):
    @cuda.jit
    def kernel(values, groups, best):
        ours, t, i = cuda.shared.array(64, float32), cuda.threadIdx.x, cuda.grid(1)
        for g in range(t, best.size, cuda.blockDim.x):
            ours[g] = lowest
        cuda.syncthreads()
        if i < values.size:
            cuda.atomic.max(ours, groups[i], values[i])
        cuda.syncthreads()
        for g in range(t, best.size, cuda.blockDim.x):
            if ours[g] > lowest:
                cuda.atomic.max(best, g, ours[g])

    return kernel


@cuda.jit
def peaks_in_the_first_block(values, groups, best):
    for i in range(cuda.threadIdx.x, 0 if cuda.blockIdx.x else values.size, cuda.blockDim.x):
        cuda.atomic.max(best, groups[i], values[i])


@cuda.jit
def peaks_with_a_block_for_each_group(values, groups, best):
    for i in range(cuda.threadIdx.x, values.size, cuda.blockDim.x):
        if groups[i] % cuda.gridDim.x == cuda.blockIdx.x:
            cuda.atomic.max(best, groups[i], values[i])


@cuda.jit
def keep_in_the_first_block(values, out, count):
    for i in range(cuda.threadIdx.x, 0 if cuda.blockIdx.x else values.size, cuda.blockDim.x):
        if values[i] > 0:
            out[cuda.atomic.add(count, 0, 1)] = values[i]


FINISHED_BY_THREAD_0 = """
__shared__ float ours[256];
if (i < n) ours[threadIdx.x] = values[i];
__syncthreads();
if (threadIdx.x) return;
float mine = 0, guess = 0;
for (int k = 0; k < blockDim.x && i + k < n; k++)
    if (fabsf(ours[k]) > fabsf(mine)) mine = ours[k];
while (fabsf(mine) > fabsf(guess))
    guess = __int_as_float(atomicCAS(bits, __float_as_int(guess), __float_as_int(mine)));"""
IN_THE_FIRST_BLOCK = f"for (; blockIdx.x == 0 && i < n; i += blockDim.x) {{ {AFTER_A_PLAIN_READ} }}"


def relay(body, header=""):
    head = """extern "C" __global__ void relay(const float* metres, const float* speeds, float* times,
                                 int* tickets, float* totals, int legs, int teams)"""
    start = "int i = blockIdx.x * blockDim.x + threadIdx.x, team = i % teams;\nif (i >= legs * teams) return;"
    return cp.RawKernel(f"{header}\n{head} {{\n{start}\n{body}\n}}", "relay")


STORE, FENCE = "times[i] = metres[i] / speeds[i];", "__threadfence();"
UNLESS_LAST = "if (atomicAdd(&tickets[team], 1) != legs - 1) return;"
ADD_UP = """
float total = 0;
for (int k = team; k < legs * teams; k += teams) total += times[k];
totals[team] = total;"""
ONE_COUNTER = "if (atomicAdd(tickets, 1) != legs * teams - 1) return;"
EVERY_TEAM = f"for (team = 0; team < teams; team++) {{ {ADD_UP} }}"
FROM_THE_INPUTS = "if (i >= teams) return;" + ADD_UP.replace("times[k]", "metres[k] / speeds[k]")
LAST_LEG_SPINS = """
if (i / teams != legs - 1) { atomicAdd(&tickets[team], 1); return; }
while (atomicAdd(&tickets[team], 0) < legs - 1) {}"""
RESET = "atomicExch(&tickets[team], 0);"
EXCHANGE = "atomicExch(&times[i], metres[i] / speeds[i]);"
NO_SECOND_FENCE = "no fence between its ticket and its reads"


def relay_with_an_order(order):
    counter = "cuda::atomic_ref<int, cuda::thread_scope_device>(tickets[team])"
    ticket = f"if ({counter}.fetch_add(1, cuda::memory_order_{order}) != legs - 1) return;"
    return relay(STORE + ticket + ADD_UP, "#include <cuda/atomic>")


def relay_with_a_ticket_a_block(by_thread_0="", by_all=""):
    code = f"""extern "C" __global__ void relay(const float* metres, const float* speeds, float* times,
                                 int* tickets, float* totals, int legs, int teams) {{
    __shared__ bool is_last;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < legs * teams) {STORE}
    __syncthreads();
    if (threadIdx.x == 0) {{ {FENCE} is_last = atomicAdd(tickets, 1) == gridDim.x - 1; {by_thread_0} }}
    __syncthreads();
    if (!is_last) return;
    {by_all}
    for (int team = blockDim.x - 1 - threadIdx.x; team < teams; team += blockDim.x) {{ {ADD_UP} }}
}}"""
    return cp.RawKernel(code, "relay")


ALL_ATOMIC = EXCHANGE + UNLESS_LAST + ADD_UP.replace("times[k]", "atomicAdd(&times[k], 0.0f)")


ANSWERS = {
    "11.peaks": {
        "stub": r"best\[0\]` is -inf",
        "right": [peaks_by_stride, peaks_by_block(-np.inf)],
        "wrong": [
            (peaks_by_comparing, "race"),
            (peaks_by_one_thread, "a few threads do nearly all"),
            (peaks_by_block(-1), "is -inf, and should be -2"),
            (peaks_by_block(-1e9), r"is -inf, and should be -2.*e\+12"),
            (peaks_with_a_block_for_each_group, "Correct, but .* load requests"),
            (peaks_in_the_first_block, "one block does nearly all"),
        ],
    },
    "11.keep_positive": {
        "stub": "race",
        "right": [keep_with_a_ticket_a_block],
        "wrong": [
            (keep_with_a_fence, "race"),
            (keep_where_they_are, r"out\[\d+\]` is 0,"),
            (keep_zeros_too, "should be"),
            (keep_in_the_first_block, "one block does nearly all"),
        ],
    },
    "11.group_totals": {
        "stub": "Correct, but 60 times the global atomics",
        "right": [group_totals()],
        "wrong": [
            (group_totals(waits=False), "race"),
            (group_totals(step=40), "uninitialised"),
            (group_totals(nonzero=0), r"sizes\[\d+\]` is 0,"),
            (group_totals(blocks=1), "one block does nearly all"),
        ],
    },
    "11.farthest": {
        "stub": r"best\[0\]` is 0,",
        "right": [farthest(AFTER_A_PLAIN_READ), farthest(FINISHED_BY_THREAD_0, leaves=False)],
        "wrong": [
            (farthest(WITH_ONE_TRY), r"best\[0\]` is .* should be"),
            (farthest(WITH_NO_NEW_GUESS), "runaway"),
            (farthest(WITHOUT_THE_SIGN), "should be -"),
            (farthest(IN_THE_FIRST_BLOCK), "one block does nearly all"),
        ],
    },
    "11.relay": {
        "stub": "race",
        "right": [
            relay(STORE + FENCE + ONE_COUNTER + FENCE + EVERY_TEAM),
            relay(STORE + FENCE + UNLESS_LAST + FENCE + RESET + ADD_UP),
            relay(STORE + FENCE + UNLESS_LAST + RESET + "__threadfence_system();" + ADD_UP),
            relay_with_an_order("acq_rel"),
            relay_with_an_order("seq_cst"),
            relay_with_a_ticket_a_block(by_thread_0=FENCE),
            relay_with_a_ticket_a_block(by_all=FENCE),
        ],
        "wrong": [
            (relay(STORE + UNLESS_LAST + ADD_UP), "race"),
            (relay(STORE + UNLESS_LAST + FENCE + ADD_UP), "race"),
            (relay(FENCE + STORE + UNLESS_LAST + FENCE + ADD_UP), "race"),
            (relay(STORE + "__threadfence_block();" + UNLESS_LAST + FENCE + ADD_UP), "race"),
            (relay(STORE + FENCE + UNLESS_LAST.replace("legs - 1", "legs") + ADD_UP), "never written"),
            (relay(STORE + FENCE + UNLESS_LAST + ADD_UP), NO_SECOND_FENCE),
            (relay(STORE + FENCE + FENCE + ONE_COUNTER + EVERY_TEAM), NO_SECOND_FENCE),
            (relay(STORE + FENCE + UNLESS_LAST + ADD_UP + FENCE), NO_SECOND_FENCE),
            (relay(STORE + FENCE + UNLESS_LAST + "__threadfence_block();" + ADD_UP), NO_SECOND_FENCE),
            (relay_with_an_order("release"), NO_SECOND_FENCE),
            (relay_with_a_ticket_a_block(), NO_SECOND_FENCE),
            (relay(STORE + FROM_THE_INPUTS), "Correct, but .* bytes read"),
            (relay(ALL_ATOMIC), "Correct, but 3 times the atomics"),
            (relay(STORE + FENCE + LAST_LEG_SPINS + FENCE + ADD_UP), "Correct, but .* the atomics"),
        ],
    },
}
