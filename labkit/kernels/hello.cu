// First kernels. add has no guard, so it needs exactly one thread for each item.

extern "C" __global__
void add(const float* a, const float* b, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = a[i] + b[i];
}
