// Reading shared memory with a stride between a warp's lanes.

constexpr int WORDS = 4096;

extern "C" __global__
void read_apart(float* out, int stride, int reads) {
    __shared__ float words[WORDS];
    for (int k = threadIdx.x; k < WORDS; k += blockDim.x)
        words[k] = k;
    __syncthreads();

    int lane = threadIdx.x % 32;
    float total = 0;
    for (int k = 0; k < reads; ++k)
        total += words[lane * stride + k];
    out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
