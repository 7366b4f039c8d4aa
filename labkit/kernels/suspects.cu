// The kernels of lesson 16. Most are faulty on purpose: copy nothing from here.

#define ROD 128
#define CHUNK 16

extern "C" __global__
void brighten(float* image, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        image[y * height + x] += 1.0f;
}

extern "C" __global__
void diffuse(float* rod, int steps) {
    __shared__ float heat[ROD];
    int t = threadIdx.x;
    heat[t] = rod[t];
    for (int k = 0; k < steps; k++) {
        __syncthreads();
        float left = heat[max(t - 1, 0)];
        float right = heat[min(t + 1, ROD - 1)];
        heat[t] = (left + heat[t] + right) / 3;
    }
    rod[t] = heat[t];
}

// One warp writes the n - 1 steps between n values.
extern "C" __global__
void warp_steps(const float* a, float* out, int n) {
    __shared__ float tile[32];
    int t = threadIdx.x;
    unsigned mask = __ballot_sync(0xffffffff, t < n - 1);
    if (t < n) {
        tile[t] = a[t];
        __syncwarp(mask);
        if (t < n - 1)
            out[t] = tile[t + 1] - tile[t];
    }
}

extern "C" __global__
void sigmoid_in_chunks(const float* a, float* out, int n) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * CHUNK;
    for (int i = first; i < min(first + CHUNK, n); i++)
        out[i] = 1.0f / (1.0f + expf(-a[i]));
}

extern "C" __global__
void copy_in_chunks(const float* a, float* out, int n) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * CHUNK;
    for (int i = first; i < min(first + CHUNK, n); i++)
        out[i] = a[i];
}

extern "C" __global__
void sigmoid_strided(const float* a, float* out, int n) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        out[i] = 1.0f / (1.0f + expf(-a[i]));
}
