// Threads of a block that hand values to each other through shared memory.

// Reverse a, with one block and a thread an item.
extern "C" __global__ void flip(float* a) {
    __shared__ float tile[1024];
    int t = threadIdx.x;
    tile[t] = a[t];
    __syncthreads();
    a[t] = tile[blockDim.x - 1 - t];
}

extern "C" __global__
void smooth_global(const float* a, float* out, int radius, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float total = 0;
        for (int j = max(i - radius, 0); j < min(i + radius + 1, n); ++j)
            total += a[j];
        out[i] = total / (2 * radius + 1);
    }
}

extern "C" __global__
void smooth_shared(const float* a, float* out, int radius, int n) {
    extern __shared__ float tile[];
    int t = threadIdx.x, threads = blockDim.x;
    int start = blockIdx.x * threads;

    for (int k = t; k < threads + 2 * radius; k += threads) {
        int j = start - radius + k;
        tile[k] = 0 <= j && j < n ? a[j] : 0;
    }
    __syncthreads();

    if (start + t < n) {
        float total = 0;
        for (int k = 0; k < 2 * radius + 1; ++k)
            total += tile[t + k];
        out[start + t] = total / (2 * radius + 1);
    }
}
