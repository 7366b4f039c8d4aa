// How often each byte value occurs. Each kernel adds to counts, which start at zero.

constexpr int BINS = 256;
constexpr int WARP = 32;
constexpr int IN_FLIGHT = 4;

// atomicAdd has no form for signed 64-bit numbers, and the unsigned one gives the same bits.
__device__ void atomic_add(long long* count, unsigned amount) { atomicAdd((unsigned long long*)count, amount); }

extern "C" __global__ void histogram_global(const unsigned char* data, long long* counts, long long n) {
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomic_add(&counts[data[i]], 1);
}

extern "C" __global__ void histogram_shared(const unsigned char* data, long long* counts, long long n) {
    __shared__ unsigned block_counts[BINS];
    for (int value = threadIdx.x; value < BINS; value += blockDim.x) block_counts[value] = 0;
    __syncthreads();
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&block_counts[data[i]], 1);
    __syncthreads();
    for (int value = threadIdx.x; value < BINS; value += blockDim.x)
        atomic_add(&counts[value], block_counts[value]);
}

// Adds 1 to bins[STRIDE * value] for each byte in this thread's share of the data.
template <int STRIDE>
__device__ void count_my_share(const unsigned char* data, long long n, unsigned* bins) {
    // A uint4 must start at a multiple of 16 bytes, so up to 15 bytes at each end go one by one.
    long long head = min(n, (long long)(-(size_t)data % 16));
    long long chunks = (n - head) / 16, tail = head + 16 * chunks;
    const uint4* body = (const uint4*)(data + head);
    if (blockIdx.x == 0 && threadIdx.x < head) atomicAdd(&bins[STRIDE * data[threadIdx.x]], 1);
    if (blockIdx.x == 0 && tail + threadIdx.x < n) atomicAdd(&bins[STRIDE * data[tail + threadIdx.x]], 1);

    long long per_block = IN_FLIGHT * blockDim.x;
    for (long long first = blockIdx.x * per_block + threadIdx.x; first < chunks; first += gridDim.x * per_block) {
        uint4 chunk[IN_FLIGHT];
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
            chunk[k] = first + k * blockDim.x < chunks ? __ldg(body + first + k * blockDim.x) : uint4{};
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            if (first + k * blockDim.x >= chunks) break;
            unsigned words[4] = {chunk[k].x, chunk[k].y, chunk[k].z, chunk[k].w};
            #pragma unroll
            for (int byte = 0; byte < 16; ++byte)
                atomicAdd(&bins[STRIDE * (words[byte / 4] >> 8 * (byte % 4) & 0xFF)], 1);
        }
    }
}

extern "C" __global__ void histogram_wide_loads(const unsigned char* data, long long* counts, long long n) {
    __shared__ unsigned block_counts[BINS];
    for (int value = threadIdx.x; value < BINS; value += blockDim.x) block_counts[value] = 0;
    __syncthreads();
    count_my_share<1>(data, n, block_counts);
    __syncthreads();
    for (int value = threadIdx.x; value < BINS; value += blockDim.x)
        atomic_add(&counts[value], block_counts[value]);
}

// Lane l counts in column l, which is all in bank l: whatever the data, a warp's atomics never conflict.
extern "C" __global__ void histogram_bank_a_lane(const unsigned char* data, long long* counts, long long n) {
    __shared__ unsigned block_counts[BINS * WARP];
    for (int i = threadIdx.x; i < BINS * WARP; i += blockDim.x) block_counts[i] = 0;
    __syncthreads();
    count_my_share<WARP>(data, n, block_counts + threadIdx.x % WARP);
    __syncthreads();
    for (int value = threadIdx.x; value < BINS; value += blockDim.x) {
        unsigned count = 0;
        // Each thread starts at another column, so that these reads do not conflict either.
        for (int k = 0; k < WARP; ++k) count += block_counts[value * WARP + (value + k) % WARP];
        atomic_add(&counts[value], count);
    }
}
