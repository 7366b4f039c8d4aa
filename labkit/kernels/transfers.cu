// Kernels for studying where data lives.

extern "C" __global__
void halve(const float* values, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = 0.5f * values[i];
}

// Find x with x * x + x = value, for values from 0 to 0.5. More rounds take longer.
extern "C" __global__
void solve(const float* values, float* out, int rounds, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float value = values[i], x = 0.0f;
        for (int round = 0; round < rounds; round++)
            x = value - x * x;
        out[i] = x;
    }
}
