// Keeps the GPU busy for a while, so that the host can queue work behind it.
extern "C" __global__ void hold(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now >= start && now - start < nanoseconds);
}

// Reads a buffer. The store is there so that the compiler keeps the loads.
extern "C" __global__ void read_all(const uint4* data, long long count, unsigned* sink) {
    long long first = blockIdx.x * 4LL * blockDim.x + threadIdx.x;
    unsigned seen = 0;
    #pragma unroll
    for (int k = 0; k < 4; ++k) {
        long long i = first + k * blockDim.x;
        uint4 item = data[i < count ? i : 0];
        seen |= item.x | item.y | item.z | item.w;
    }
    if (seen == 1) *sink = seen;
}

// 2 x 256 x rounds float32 operations a thread, in eight independent chains.
extern "C" __global__ void multiply_add(float factor, int rounds, float* sink) {
    float chain[8];
    for (int k = 0; k < 8; ++k) chain[k] = threadIdx.x + k;
    for (int round = 0; round < rounds; ++round) {
        #pragma unroll
        for (int k = 0; k < 256; ++k) chain[k % 8] = chain[k % 8] * factor + 1.0f;
    }
    float total = 0;
    for (int k = 0; k < 8; ++k) total += chain[k];
    if (total < 0) *sink = total;
}
