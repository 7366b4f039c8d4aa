"""Launches whose outcomes depend on more than their arguments. Each kernel is named after that state."""

import cupy as cp
import numpy as np
from cupy.cuda import runtime, texture

import labkit


def kernel(name, parameters, body):
    return cp.RawKernel(f'extern "C" __global__ void {name}({parameters}) {{\n{body}\n}}', name)


def unreached():
    """The caches have as many sets as all the allocations need, and a stray load competes for them."""
    spare = cp.zeros(2**20, cp.int32)
    body = "for (int i = 0; i < 4 * 64; i++) a[0] += ((volatile int*)a)[i % 64 * 1024 + 32];"
    labkit.trace(kernel("unreached", "int* a", body), 1, 1, cp.zeros(32, cp.int32))
    return spare


def view():
    kernel("view", "int* row", "row[threadIdx.x] = 7;")((1,), (32,), (cp.zeros((4, 20), cp.int32)[1],))


def generated():
    shifted = cp.ElementwiseKernel("raw int32 a", "int32 b", "b = a[i + 1]", "generated")
    shifted(cp.zeros(8, cp.int32), cp.zeros(8, cp.int32))


def memory_limit():
    """The race detector takes 6 MiB for it."""
    body = "int i = blockIdx.x * blockDim.x + threadIdx.x; a[i + shift] = 2 * a[i];"
    kernel("memory_limit", "int* a, int shift", body)(
        (1024,), (256,), (cp.ones(2**18 + 1, "i4"), np.int32(1))
    )


def textures():
    form = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    texels = texture.CUDAarray(form, 8, 4)
    texels.copy_from(np.arange(32, dtype="f4").reshape(4, 8))
    source = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=texels)
    how = texture.TextureDescriptor((runtime.cudaAddressModeBorder,) * 2, borderColors=(5, 5, 5, 5))
    parameters = "cudaTextureObject_t t, float* out"
    body, out = "out[threadIdx.x] = tex2D<float>(t, threadIdx.x, 1);", cp.zeros(12, "f4")
    stale = np.uint64(texture.TextureObject(source, how).ptr)
    kernel("destroyed_texture", parameters, body)((1,), (12,), (stale, out))
    kernel("live_texture", parameters, body)((1,), (12,), (texture.TextureObject(source, how), out))


def heap():
    runtime.deviceSetLimit(runtime.cudaLimitMallocHeapSize, 2**25)
    # So many that a new slab takes the number of one.
    for address in [runtime.malloc(1) for _ in range(300)]:
        runtime.free(address)
    kept, out = cp.zeros(3, "u8"), cp.zeros(2, "i4")
    body = """
        for (int i = 0; i < 2; i++) *(kept[i] = (int*)malloc(8)) = 3;
        free(kept[1]);
        kept[2] = (int*)malloc(1 << 24);
    """
    fill = kernel("heap_fill", "int* volatile* kept", body)
    fill((1,), (1,), (kept,))
    body = "out[0] = *kept[0];\nout[1] = *kept[1];"
    kernel("heap_use", "int** kept, int* out", body)((1,), (1,), (kept, out))
    fill((1,), (1,), (kept,))


for launches in (unreached, view, generated, memory_limit, textures, heap):
    launches()
