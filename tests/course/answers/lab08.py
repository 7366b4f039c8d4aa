import cupy as cp
import numpy as np
from numba import cuda


def places(waits=True, looks_at=None):
    @cuda.jit
    def places(times, out):
        tile = cuda.shared.array(256, np.float32)
        heat, runner = cuda.blockIdx.x, cuda.threadIdx.x
        mine = times[heat, runner]
        tile[runner] = mine
        if waits:
            cuda.syncthreads()
        place = times.shape[1] + 1
        for other in range(times.shape[1] if looks_at is None else looks_at):
            place -= tile[other] >= mine
        out[heat, runner] = place

    return places


@cuda.jit
def places_from_global(times, out):
    heat, runner = cuda.blockIdx.x, cuda.threadIdx.x
    place = 1
    for other in range(times.shape[1]):
        place += times[heat, other] < times[heat, runner]
    out[heat, runner] = place


@cuda.jit
def blend_with_two_tiles(a, out, steps):
    rings = cuda.shared.array((2, 256), np.float32)
    t = cuda.threadIdx.x
    shade = a[cuda.blockIdx.x, t]
    for step in range(steps):
        rings[step % 2, t] = shade
        cuda.syncthreads()
        shade = np.float32(0.5) * (shade + rings[step % 2, (t + 1) % cuda.blockDim.x])
    out[cuda.blockIdx.x, t] = shade


def blend(after_load, after_read):
    @cuda.jit
    def blend(a, out, steps):
        ring = cuda.shared.array(256, np.float32)
        t = cuda.threadIdx.x
        ring[t] = a[cuda.blockIdx.x, t]
        if after_load:
            cuda.syncthreads()
        for _ in range(steps):
            mean = (ring[t] + ring[(t + 1) % cuda.blockDim.x]) / 2
            if after_read:
                cuda.syncthreads()
            ring[t] = mean
            cuda.syncthreads()
        out[cuda.blockIdx.x, t] = ring[t]

    return blend


def mismatch(declarations, shared_bytes, pattern="wanted", threads=64):
    source = f"""
extern "C" __global__ void mismatch(const float* a, const float* pattern, float* out, int n, int width) {{
    {declarations}
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = threadIdx.x; k < blockDim.x + width - 1; k += blockDim.x) {{
        tile[k] = a[min(blockIdx.x * blockDim.x + k, n + width - 2)];
        if (k < width) wanted[k] = pattern[k];
    }}
    __syncthreads();
    if (i >= n) return;
    float total = 0;
    for (int k = width - 1; k >= 0; --k) total += fabsf({pattern}[k] - tile[threadIdx.x + k]);
    out[i] = total;
}}"""
    return cp.RawKernel(source, "mismatch"), lambda n, width: (-(-n // threads), threads, shared_bytes(width))


CUT_IN_TWO = "extern __shared__ float tile[]; float* wanted = tile + blockDim.x + width;"
TWO_EXTERNS = "extern __shared__ float tile[]; extern __shared__ float wanted[];"
STATIC = "__shared__ float tile[4064], wanted[4000];"


def room(width):
    return 4 * (64 + 2 * width)


def brightest(loaded=400, leaves_early=False, darkest=-np.inf):
    @cuda.jit
    def brightest(image, out):
        tile = cuda.shared.array(400, np.float32)
        x, y = cuda.grid(2)
        is_inside = y < out.shape[0] and x < out.shape[1]
        if leaves_early and not is_inside:
            return
        for k in range(16 * cuda.threadIdx.y + cuda.threadIdx.x, loaded, 256):
            row = min(16 * cuda.blockIdx.y + k // 20, image.shape[0] - 1)
            tile[k] = image[row, min(16 * cuda.blockIdx.x + k % 20, image.shape[1] - 1)]
        cuda.syncthreads()
        if is_inside:
            best = np.float32(darkest)
            for k in range(25):
                best = max(best, tile[(cuda.threadIdx.y + k // 5) * 20 + cuda.threadIdx.x + k % 5])
            out[y, x] = best

    return brightest


@cuda.jit
def brightest_from_global(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        best = image[y, x]
        for k in range(1, 25):
            best = max(best, image[y + k // 5, x + k % 5])
        out[y, x] = best


ANSWERS = {
    "08.places": {
        "stub": "never written",
        "right": [places()],
        "wrong": [
            (places(waits=False), "race"),
            (places(looks_at=256), "uninitialised"),
            (places_from_global, "Correct, but .* times the bytes read"),
        ],
    },
    "08.blend": {
        "stub": "race",
        "right": [blend_with_two_tiles],
        "wrong": [
            (blend(after_load=True, after_read=False), "race"),
            (blend(after_load=False, after_read=True), "race"),
        ],
    },
    "08.mismatch": {
        "stub": "never written",
        "right": [mismatch(CUT_IN_TWO, room)],
        "wrong": [
            (mismatch(CUT_IN_TWO, lambda width: room(width) // 4), "out-of-bounds"),
            (mismatch(TWO_EXTERNS, room), "should be"),
            (mismatch(STATIC, lambda width: 0), "Correct, but .* times the bytes of shared memory"),
            (mismatch(CUT_IN_TWO, room, pattern="pattern"), "Correct, but .* times the bytes read"),
        ],
    },
    "08.brightest": {
        "stub": "never written",
        "right": [brightest()],
        "wrong": [
            (brightest(loaded=256), "uninitialised"),
            (brightest(leaves_early=True), "barrier"),
            (brightest(darkest=0), "is 0, and should be -"),
            (brightest_from_global, "Correct, but 25 times the bytes read"),
        ],
    },
}
