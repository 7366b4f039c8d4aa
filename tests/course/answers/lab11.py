import cupy as cp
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


def group_totals(step=None, waits=True):
    """Both totals in one float array. `step` replaces the block's size as the stride over it."""

    @cuda.jit
    def kernel(values, groups, sums, sizes):
        ours = cuda.shared.array((2, 40), float32)
        t, stride = cuda.threadIdx.x, cuda.blockDim.x if step is None else step
        for g in range(t, 40, stride):
            ours[0, g] = ours[1, g] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            cuda.atomic.add(ours, (0, groups[i]), values[i])
            cuda.atomic.add(ours, (1, groups[i]), 1)
        if waits:
            cuda.syncthreads()
        for g in range(t, 40, stride):
            if ours[1, g]:
                cuda.atomic.add(sums, g, ours[0, g])
                cuda.atomic.add(sizes, g, int32(ours[1, g]))

    return kernel


def farthest(body):
    start = "int i = blockIdx.x * blockDim.x + threadIdx.x;\nif (i >= n) return;\nint* bits = (int*)best;"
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

ANSWERS = {
    "11.peaks": {
        "stub": r"best\[0\]` is -inf",
        "right": [peaks_by_stride],
        "wrong": [(peaks_by_comparing, "race"), (peaks_by_one_thread, "Correct, but .* load requests")],
    },
    "11.keep_positive": {
        "stub": "race",
        "right": [keep_with_a_ticket_a_block],
        "wrong": [
            (keep_with_a_fence, "race"),
            (keep_where_they_are, r"out\[\d+\]` is 0,"),
            (keep_zeros_too, "should be"),
        ],
    },
    "11.group_totals": {
        "stub": "Correct, but 60 times the global atomics",
        "right": [group_totals()],
        "wrong": [(group_totals(waits=False), "race"), (group_totals(step=40), "uninitialised")],
    },
    "11.farthest": {
        "stub": r"best\[0\]` is 0,",
        "right": [farthest(AFTER_A_PLAIN_READ)],
        "wrong": [
            (farthest(WITH_ONE_TRY), r"best\[0\]` is .* should be"),
            (farthest(WITH_NO_NEW_GUESS), "runaway"),
            (farthest(WITHOUT_THE_SIGN), "should be -"),
        ],
    },
}
