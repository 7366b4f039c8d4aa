// y = a @ x, for a matrix stored row after row.

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr int ROWS_A_BLOCK = 2;
constexpr int IN_FLIGHT = 4;

// The sum of `value` over a warp, in lane 0.
__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(ALL_LANES, value, distance);
    return value;
}

// Adds up each of `mine` over a block of whole warps, and stores the first `count` totals in y.
template <int ROWS>
__device__ void store_block_sums(const float (&mine)[ROWS], float* y, long long count) {
    __shared__ float warp_totals[WARP][ROWS];
    #pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        float subtotal = warp_sum(mine[r]);
        if (threadIdx.x % WARP == 0) warp_totals[threadIdx.x / WARP][r] = subtotal;
    }
    __syncthreads();
    if (threadIdx.x < ROWS && threadIdx.x < count) {
        float total = 0;
        for (int warp = 0; warp < blockDim.x / WARP; ++warp) total += warp_totals[warp][threadIdx.x];
        y[threadIdx.x] = total;
    }
}

__device__ float dot(float a, float b) { return a * b; }
__device__ float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// A float4 must start at a multiple of 16 bytes, in every row.
__device__ bool suits_float4(const float* a, const float* x, long long cols) {
    return cols % 4 == 0 && (size_t)a % 16 == 0 && (size_t)x % 16 == 0;
}

extern "C" __global__ void matvec_thread_a_row(const float* a, const float* x, float* y,
                                               long long rows, long long cols) {
    long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) {
        float total = 0;
        for (long long col = 0; col < cols; ++col) total += a[row * cols + col] * x[col];
        y[row] = total;
    }
}

extern "C" __global__ void matvec_block_a_row(const float* a, const float* x, float* y,
                                              long long rows, long long cols) {
    __shared__ float partial[THREADS];
    int row = blockIdx.x, t = threadIdx.x;
    float mine = 0;
    for (long long col = t; col < cols; col += THREADS) mine += a[row * cols + col] * x[col];
    partial[t] = mine;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    if (t == 0) y[row] = partial[0];
}

extern "C" __global__ void matvec_shuffles(const float* a, const float* x, float* y,
                                           long long rows, long long cols) {
    int row = blockIdx.x;
    float mine[1] = {0};
    for (long long col = threadIdx.x; col < cols; col += THREADS) mine[0] += a[row * cols + col] * x[col];
    store_block_sums(mine, y + row, 1);
}

extern "C" __global__ void matvec_wide_loads(const float* a, const float* x, float* y,
                                             long long rows, long long cols) {
    const float* row = a + blockIdx.x * cols;
    float mine[1] = {0};
    if (suits_float4(a, x, cols)) {
        for (long long quad = threadIdx.x; quad < cols / 4; quad += THREADS)
            mine[0] += dot(((const float4*)row)[quad], ((const float4*)x)[quad]);
    } else {
        for (long long col = threadIdx.x; col < cols; col += THREADS) mine[0] += row[col] * x[col];
    }
    store_block_sums(mine, y + blockIdx.x, 1);
}

// This thread's share of ROWS_A_BLOCK dot products, in pieces of one float or four.
template <typename Piece>
__device__ void multiply_rows(const Piece* a, const Piece* x, long long rows_left, long long pieces,
                              float (&mine)[ROWS_A_BLOCK]) {
    for (long long first = threadIdx.x; first < pieces; first += IN_FLIGHT * blockDim.x) {
        // Start every load before using any, so that their waits overlap.
        Piece of_x[IN_FLIGHT], of_a[IN_FLIGHT][ROWS_A_BLOCK];
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            long long i = first + k * blockDim.x;
            of_x[k] = i < pieces ? __ldg(x + i) : Piece{};
            // __ldcs tells the cache that a is read only once.
            #pragma unroll
            for (int r = 0; r < ROWS_A_BLOCK; ++r)
                of_a[k][r] = i < pieces && r < rows_left ? __ldcs(a + r * pieces + i) : Piece{};
        }
        #pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
            #pragma unroll
            for (int r = 0; r < ROWS_A_BLOCK; ++r) mine[r] += dot(of_a[k][r], of_x[k]);
    }
}

// The launch bounds let the compiler spend registers on loads in flight.
extern "C" __global__ void __launch_bounds__(1024, 1)
matvec_several_rows(const float* a, const float* x, float* y, long long rows, long long cols) {
    long long top = (long long)blockIdx.x * ROWS_A_BLOCK;
    float mine[ROWS_A_BLOCK] = {};
    if (suits_float4(a, x, cols))
        multiply_rows((const float4*)(a + top * cols), (const float4*)x, rows - top, cols / 4, mine);
    else
        multiply_rows(a + top * cols, x, rows - top, cols, mine);
    store_block_sums(mine, y + top, rows - top);
}
