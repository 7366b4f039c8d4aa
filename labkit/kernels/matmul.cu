// out = a @ b, for matrices stored row after row: a is rows x depth, and b is depth x cols.

constexpr int TILE = 16;
constexpr int PATCH = 4;  // With register tiles, a thread works out PATCH x PATCH results.
constexpr int SPAN = TILE * PATCH;

// Zeros beyond the edge add nothing, so tiles need not divide the matrix.
__device__ float item_or_zero(const float* matrix, long long rows, long long cols, long long row, long long col) {
    return row < rows && col < cols ? matrix[row * cols + col] : 0.0f;
}

extern "C" __global__ void matmul_naive(const float* a, const float* b, float* out,
                                        long long rows, long long depth, long long cols) {
    long long col = (long long)blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        float total = 0;
        for (long long k = 0; k < depth; ++k) total += a[row * depth + k] * b[k * cols + col];
        out[row * cols + col] = total;
    }
}

extern "C" __global__ void matmul_shared_tiles(const float* a, const float* b, float* out,
                                               long long rows, long long depth, long long cols) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    long long col = (long long)blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float total = 0;
    for (long long start = 0; start < depth; start += TILE) {
        tile_a[y][x] = item_or_zero(a, rows, depth, row, start + x);
        tile_b[y][x] = item_or_zero(b, depth, cols, start + y, col);
        __syncthreads();
        for (int k = 0; k < TILE; ++k) total += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    if (row < rows && col < cols) out[row * cols + col] = total;
}

extern "C" __global__ void matmul_register_tiles(const float* a, const float* b, float* out,
                                                 long long rows, long long depth, long long cols) {
    __shared__ float tile_a[SPAN][TILE], tile_b[TILE][SPAN];
    long long top = blockIdx.y * SPAN, left = (long long)blockIdx.x * SPAN;
    int x = threadIdx.x, y = threadIdx.y;
    float totals[PATCH][PATCH] = {};
    for (long long start = 0; start < depth; start += TILE) {
        for (int i = 0; i < PATCH; ++i) {
            tile_a[y + i * TILE][x] = item_or_zero(a, rows, depth, top + y + i * TILE, start + x);
            tile_b[y][x + i * TILE] = item_or_zero(b, depth, cols, start + y, left + x + i * TILE);
        }
        __syncthreads();
        for (int k = 0; k < TILE; ++k)
            for (int i = 0; i < PATCH; ++i)
                for (int j = 0; j < PATCH; ++j) totals[i][j] += tile_a[y + i * TILE][k] * tile_b[k][x + j * TILE];
        __syncthreads();
    }
    for (int i = 0; i < PATCH; ++i)
        for (int j = 0; j < PATCH; ++j) {
            long long row = top + y + i * TILE, col = left + x + j * TILE;
            if (row < rows && col < cols) out[row * cols + col] = totals[i][j];
        }
}
