// Adding vectors of any length.

extern "C" __global__
void add_guarded(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i] + b[i];
}

extern "C" __global__
void add_strided(const float* a, const float* b, float* out, int n) {
    int start = blockIdx.x * blockDim.x + threadIdx.x;
    int stride = gridDim.x * blockDim.x;
    for (int i = start; i < n; i += stride)
        out[i] = a[i] + b[i];
}
