"""Record a real GPU's attributes and its driver's occupancy answers: record_occupancy.py OUT.json"""

import json
import sys
from pathlib import Path

import cupy as cp

# Holds 256 values live at once, so that it uses every register that --maxrregcount allows.
SOURCE = """
extern "C" __global__ void k_hungry(float *data, int rounds) {
    float held[256];
    #pragma unroll
    for (int i = 0; i < 256; i++) held[i] = data[threadIdx.x + i * blockDim.x];
    for (int round = 0; round < rounds; round++) {
        #pragma unroll
        for (int i = 0; i < 256; i++) held[i] = held[i] * held[(i + 1) % 256] + 1.0f;
    }
    #pragma unroll
    for (int i = 0; i < 256; i++) data[threadIdx.x + i * blockDim.x] = held[i];
}
"""
REGISTER_CAPS = (24, 32, 33, 40, 56, 64, 65, 96, 130, 255)
BLOCK_SIZES = (1, 32, 33, 96, 128, 200, 256, 416, 512, 768, 1024)
SHARED_SIZES = (0, 1, 6272, 6273, 16384, 49152, 49153, 100_000)


def record():
    device = cp.cuda.Device()
    attributes = device.attributes
    most_shared = attributes["MaxSharedMemoryPerBlockOptin"]
    shared_sizes = [*(size for size in SHARED_SIZES if size < most_shared), most_shared]
    ask = cp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
    rows = []
    for cap in REGISTER_CAPS:
        kernel = cp.RawKernel(SOURCE, "k_hungry", options=(f"--maxrregcount={cap}",))
        kernel.max_dynamic_shared_size_bytes = most_shared
        for threads in BLOCK_SIZES:
            blocks = [ask(kernel.kernel.ptr, threads, shared) for shared in shared_sizes]
            rows.append({"registers": kernel.num_regs, "threads": threads, "blocks": blocks})
    return {
        "device": cp.cuda.runtime.getDeviceProperties(device.id)["name"].decode(),
        "compute_capability": device.compute_capability,
        "driver_cuda": cp.cuda.runtime.driverGetVersion(),
        "memory_bytes": device.mem_info[1],
        "attributes": attributes,
        "shared_sizes": shared_sizes,  # each row's "blocks" has one answer for each of these
        "occupancy": rows,
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text(json.dumps(record()) + "\n")
