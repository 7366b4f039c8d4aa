// A kernel whose arithmetic can be turned up while its memory traffic stays the same.

extern "C" __global__
void iterate(const float* a, float* out, int steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float c = a[i];
        float x = c;
        for (int step = 0; step < steps; step++)
            x = x * x + c;
        out[i] = x;
    }
}
