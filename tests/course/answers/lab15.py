from functools import partial

import cupy as cp
import numpy as np
from numba import cuda

import labkit
from labkit.kernels.matmul import matmul_shared_tiles


@cuda.jit
def invert(frame):
    for i in range(cuda.grid(1), frame.size, cuda.gridsize(1)):
        frame[i] ^= 255


def negatives(camera, kind, wait=cuda.synchronize, launch=(2, 64)):
    frames = []
    for k in range(len(camera)):
        frames.append(getattr(cuda, kind)(camera.shape, np.uint8))
        camera.read(k, frames[-1])
        invert[launch](frames[-1])
        wait()
    cuda.synchronize()
    return np.stack(frames)


def blend(body):
    return cp.RawKernel(
        'extern "C" __global__ void blend(const float* frames, const float* weights, float* out, int count, '
        f"int n) {{\nint i = blockIdx.x * blockDim.x + threadIdx.x;\n{body}\n}}",
        "blend",
    )


BLEND_BY_SHUFFLES = """
int lane = threadIdx.x % 32;
float low = lane < count ? weights[lane] : 0, high = lane + 32 < count ? weights[lane + 32] : 0, total = 0;
for (int k = 0; k < count; k++) {
    float weight = __shfl_sync(0xffffffff, k < 32 ? low : high, k % 32);
    if (i < n) total += weight * frames[k * n + i];
}
if (i < n) out[i] = total;"""
BLEND_IN_A_REGISTER = """
float total = 0;
for (int k = 0; k < count && i < n; k++) total += weights[k] * frames[k * n + i];
if (i < n) out[i] = total;"""
BLEND_WITH_A_WEIGHT_A_THREAD = """
__shared__ float kept[64];
if (threadIdx.x < count) kept[threadIdx.x] = weights[threadIdx.x];
__syncthreads();""" + BLEND_IN_A_REGISTER.replace("weights", "kept")


def multiply(a, b, out):
    matmul_shared_tiles[(out.shape[1] // 16 + 1, out.shape[0] // 16 + 1), (16, 16)](a, b, out)


def product_into_a_mapped_array(a, b):
    out = cuda.mapped_array((len(a), b.shape[1]), np.float32)
    with cuda.mapped(a) as left, cuda.mapped(b) as right:
        multiply(left, right, out)
        cuda.synchronize()
    return out


def product_by_copies(a, b):
    out = cuda.device_array((len(a), b.shape[1]), np.float32)
    multiply(cuda.to_device(a), cuda.to_device(b), out)
    return out.copy_to_host()


def product_with_no_wait(a, b):
    out = np.empty((len(a), b.shape[1]), np.float32)
    with cuda.mapped(a, b, out) as arrays:
        multiply(*arrays)
    return out


def product_with_a_late_wait(a, b):
    out = product_with_no_wait(a, b)
    cuda.synchronize()
    return out


def product_that_lets_go_of_its_inputs(a, b):
    out = cuda.mapped_array((len(a), b.shape[1]), np.float32)
    with cuda.mapped(a, b) as inputs:
        multiply(*inputs, out)
    cuda.synchronize()
    return out


def product_with_an_event(a, b):
    out, done = np.empty((len(a), b.shape[1]), np.float32), cuda.event()
    with cuda.mapped(a, b, out) as arrays:
        multiply(*arrays)
        done.record()
        done.synchronize()
    return out


KEPT_OUTPUTS = {}


def product_that_keeps_its_buffer(a, b):
    if (shape := (len(a), b.shape[1])) not in KEPT_OUTPUTS:
        KEPT_OUTPUTS[shape] = cuda.mapped_array(shape, np.float32)
    with cuda.mapped(a, b) as inputs:
        multiply(*inputs, KEPT_OUTPUTS[shape])
        cuda.synchronize()
    return KEPT_OUTPUTS[shape]


def product_of_the_numpy_arrays(a, b):
    out = np.empty((len(a), b.shape[1]), np.float32)
    with cuda.mapped(a, b, out):
        multiply(a, b, out)
    return out


@cuda.jit
def sharpness(frame, scores, k):
    x, y = cuda.grid(2)
    if y < frame.shape[0] - 2 and x < frame.shape[1] - 2:
        around = np.int32(frame[y, x + 1] + frame[y + 2, x + 1] + frame[y + 1, x] + frame[y + 1, x + 2])
        cuda.atomic.add(scores, k, abs(around - 4 * np.int32(frame[y + 1, x + 1])))


def score(frame, scores, k, stream):
    sharpness[(frame.shape[1] // 32 + 1, frame.shape[0] // 8 + 1), (32, 8), stream](frame, scores, k)


def autofocus_by_handing_over(camera):
    stream, scores = cuda.stream(), cuda.to_device(np.zeros(len(camera), np.int32))
    pairs = [
        (cuda.managed_array(camera.shape, np.uint8, attach_global=False), cuda.event()) for _ in range(2)
    ]
    for k in range(len(camera)):
        frame, returned = pairs[k % 2]
        returned.synchronize()
        camera.read(k, frame)
        labkit.attach(frame, "global", stream)
        score(frame, scores, k, stream)
        labkit.attach(frame, "host", stream)
        returned.record(stream)
    return scores.copy_to_host()


def autofocus(
    camera, kind="managed_array", attaches=True, wait=lambda stream: stream.synchronize(), score=score
):
    scores = cuda.to_device(np.zeros(len(camera), np.int32))
    pairs = [(getattr(cuda, kind)(camera.shape, np.uint8), cuda.stream()) for _ in range(2)]
    for frame, stream in pairs if attaches else ():
        labkit.attach(frame, "single", stream)
    for k in range(len(camera)):
        frame, stream = pairs[k % 2]
        wait(stream)
        camera.read(k, frame)
        score(frame, scores, k, stream)
    return scores.copy_to_host()


def autofocus_all_at_once(camera):
    scores = cuda.to_device(np.zeros(len(camera), np.int32))
    frames = [cuda.managed_array(camera.shape, np.uint8) for _ in range(len(camera))]
    for k, frame in enumerate(frames):
        camera.read(k, frame)
    for k, frame in enumerate(frames):
        score(frame, scores, k, 0)
    return scores.copy_to_host()


BLEND_IN_THE_FIRST_BLOCK = (
    f"for (; blockIdx.x == 0 && i - (int)threadIdx.x < n; i += blockDim.x) {{ {BLEND_BY_SHUFFLES} }}"
)


@cuda.jit
def multiply_in_a_loop(a, b, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, col, total = i // out.shape[1], i % out.shape[1], np.float32(0)
        for k in range(len(b)):
            total += a[row, k] * b[k, col]
        out[row, col] = total


def product_in_one_block(a, b):
    out = np.empty((len(a), b.shape[1]), np.float32)
    with cuda.mapped(a, b, out) as arrays:
        multiply_in_a_loop[1, 256](*arrays)
        cuda.synchronize()
    return out


@cuda.jit
def sharpness_by_one_thread(frame, scores, k):
    for y in range(frame.shape[0] - 2):
        for x in range(frame.shape[1] - 2):
            around = np.int32(frame[y, x + 1] + frame[y + 2, x + 1] + frame[y + 1, x] + frame[y + 1, x + 2])
            cuda.atomic.add(scores, k, abs(around - 4 * np.int32(frame[y + 1, x + 1])))


def score_by_one_thread(frame, scores, k, stream):
    sharpness_by_one_thread[1, 1, stream](frame, scores, k)


ANSWERS = {
    "15.negatives": {
        "stub": "Jetson TX2 that kills the process",
        "right": [
            partial(negatives, kind="managed_array"),
            partial(negatives, kind="mapped_array", wait=lambda: None),
        ],
        "wrong": [
            (partial(negatives, kind="pinned_array"), "too many copies"),
            (partial(negatives, kind="managed_array", wait=lambda: None), "kills the process"),
            (partial(negatives, kind="device_array"), "memory that the CPU can write"),
            (partial(negatives, kind="managed_array", launch=(1, 1)), "a few threads do nearly all"),
        ],
    },
    "15.blend": {
        "stub": "times the sectors written",
        "right": [blend(BLEND_BY_SHUFFLES)],
        "wrong": [
            (blend(BLEND_IN_A_REGISTER), r"1\.2 times the sectors read"),
            (blend(BLEND_WITH_A_WEIGHT_A_THREAD), "uninitialised"),
            (blend(BLEND_IN_THE_FIRST_BLOCK), "one block does nearly all"),
        ],
    },
    "15.product": {
        "stub": "times the bytes of memory traffic",
        "right": [product_into_a_mapped_array, product_with_an_event, product_that_keeps_its_buffer],
        "wrong": [
            (product_by_copies, "3 times the bytes of memory traffic"),
            (product_with_no_wait, "by luck"),
            (product_with_a_late_wait, "unregistered while"),
            (product_that_lets_go_of_its_inputs, "unregistered while"),
            (product_of_the_numpy_arrays, "is copied, even if registered"),
            (product_in_one_block, "one block does nearly all"),
        ],
    },
    "15.autofocus": {
        "stub": "waits for each kernel",
        "right": [autofocus_by_handing_over],
        "wrong": [
            (partial(autofocus, attaches=False), "kills the process"),
            (partial(autofocus, wait=lambda stream: None), "kills the process"),
            (partial(autofocus, wait=lambda stream: cuda.synchronize()), "waits for each kernel"),
            (partial(autofocus, kind="mapped_array", attaches=False), "times the bytes of memory traffic"),
            (autofocus_all_at_once, "more than two frames"),
            (partial(autofocus, score=score_by_one_thread), "a few threads do nearly all"),
        ],
    },
}
