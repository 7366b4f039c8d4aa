// y = a @ x, for matrices stored row after row.

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;

// A thread a row, in blocks of THREADS.
extern "C" __global__ void matvec_shared_x(const float* a, const float* x, float* y,
                                           long long rows, long long cols) {
    __shared__ float piece[THREADS];
    int t = threadIdx.x;
    long long row = (long long)blockIdx.x * THREADS + t;
    float total = 0;
    for (long long start = 0; start < cols; start += THREADS) {
        int width = min(cols - start, (long long)THREADS);
        if (t < width) piece[t] = x[start + t];
        __syncthreads();
        if (row < rows)
            for (int k = 0; k < width; ++k) total += a[row * cols + start + k] * piece[k];
        __syncthreads();
    }
    if (row < rows) y[row] = total;
}

// ys[m] = matrices[m] @ xs[m]. The grid is (rows, matrices), and a block is one warp.
extern "C" __global__ void matvec_batch(const float* const* matrices, const float* xs, float* ys,
                                        int rows, int cols) {
    long long row = blockIdx.x, m = blockIdx.y;
    const float* a = matrices[m];  // First load where the matrix is, and then what it holds.
    float mine = 0;
    for (int col = threadIdx.x; col < cols; col += WARP) mine += a[row * cols + col] * xs[m * cols + col];
    for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_down_sync(ALL_LANES, mine, distance);
    if (threadIdx.x == 0) ys[m * rows + row] = mine;
}
