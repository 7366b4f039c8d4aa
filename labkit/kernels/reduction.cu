// The sum of a float vector. Each kernel adds to *total, which starts at zero.

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr int IN_FLIGHT = 4;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
// A TK1 or a Nano has no atomicAdd for a double, so retry until no other thread has come between.
__device__ double atomicAdd(double* total, double amount) {
    unsigned long long* bits = (unsigned long long*)total;
    unsigned long long guess = *bits;
    while (true) {
        double before = __longlong_as_double(guess);
        unsigned long long found = atomicCAS(bits, guess, __double_as_longlong(before + amount));
        if (found == guess) return before;
        guess = found;
    }
}
#endif

// The sum of `value` over a block of THREADS threads.
__device__ float tree_sum(float value) {
    __shared__ float partial[THREADS];
    int t = threadIdx.x;
    partial[t] = value;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    return partial[0];
}

// The sum of `value` over a warp, in lane 0.
__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(ALL_LANES, value, distance);
    return value;
}

// The sum of `value` over a block of whole warps, in thread 0.
__device__ float block_sum(float value) {
    __shared__ float warp_totals[WARP];
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    value = warp_sum(value);
    if (lane == 0) warp_totals[warp] = value;
    __syncthreads();
    if (warp == 0) value = warp_sum(lane < blockDim.x / WARP ? warp_totals[lane] : 0.0f);
    return value;
}

extern "C" __global__ void sum_by_atomics(const float* values, double* total, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, (double)values[i]);
}

extern "C" __global__ void sum_by_tree(const float* values, double* total, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    float subtotal = tree_sum(i < n ? values[i] : 0.0f);
    if (threadIdx.x == 0) atomicAdd(total, (double)subtotal);
}

extern "C" __global__ void sum_grid_stride(const float* values, double* total, long long n) {
    float mine = 0;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        mine += values[i];
    float subtotal = tree_sum(mine);
    if (threadIdx.x == 0) atomicAdd(total, (double)subtotal);
}

extern "C" __global__ void sum_by_shuffles(const float* values, double* total, long long n) {
    float mine = 0;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        mine += values[i];
    float subtotal = block_sum(mine);
    if (threadIdx.x == 0) atomicAdd(total, (double)subtotal);
}

extern "C" __global__ void sum_wide_loads(const float* values, double* total, long long n) {
    // A float4 must start at a multiple of 16 bytes, so up to three items at each end go one by one.
    long long head = min(n, (long long)(-(size_t)values % 16 / sizeof(float)));
    long long quads = (n - head) / 4, tail = head + 4 * quads;
    const float4* body = (const float4*)(values + head);
    float mine = 0;
    if (blockIdx.x == 0 && threadIdx.x < head) mine += values[threadIdx.x];
    if (blockIdx.x == 0 && tail + threadIdx.x < n) mine += values[tail + threadIdx.x];

    long long per_block = IN_FLIGHT * blockDim.x;
    for (long long first = blockIdx.x * per_block + threadIdx.x; first < quads; first += gridDim.x * per_block) {
        float4 quad[IN_FLIGHT];
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            long long i = first + k * blockDim.x;
            quad[k] = i < quads ? __ldg(body + i) : make_float4(0, 0, 0, 0);
        }
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) mine += (quad[k].x + quad[k].y) + (quad[k].z + quad[k].w);
    }
    float subtotal = block_sum(mine);
    if (threadIdx.x == 0) atomicAdd(total, (double)subtotal);
}
