// Branches that split a warp, and copies that wait for memory.

extern "C" __global__
void two_paths(const float* a, float* out,
               int group, int rounds, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float x = a[i], v = x;
        if ((i / group) % 2 == 0)
            for (int k = 0; k < rounds; k++)
                v = x + v * x;
        else
            for (int k = 0; k < rounds; k++)
                v = x - v * v;
        out[i] = v;
    }
}

// Each store waits for the load before it.
extern "C" __global__
void copy_by_ones(const float* a, float* out, int n) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        out[i] = a[i];
}

// Four loads are on their way before the first store has to wait.
extern "C" __global__
void copy_by_fours(const float* a, float* out, int n) {
    int stride = gridDim.x * blockDim.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (; i + 3 * stride < n; i += 4 * stride) {
        float p = a[i], q = a[i + stride], r = a[i + 2 * stride], s = a[i + 3 * stride];
        out[i] = p, out[i + stride] = q, out[i + 2 * stride] = r, out[i + 3 * stride] = s;
    }
    for (; i < n; i += stride)
        out[i] = a[i];
}
