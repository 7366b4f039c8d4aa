// out = a.T, for matrices stored row after row. Each block takes one square tile of a.

constexpr int TILE = 32;
constexpr int BLOCK_ROWS = 8;
constexpr int BIG_TILE = 64;
constexpr int BIG_TILE_THREADS = 256;

struct Corner { long long top, left; };

// Where this block's tile starts. The grid is 1-D, because its y axis ends at 65,535.
__device__ Corner tile_corner(long long cols) {
    unsigned tiles_across = (cols + TILE - 1) / TILE;
    return {(long long)(blockIdx.x / tiles_across) * TILE, (long long)(blockIdx.x % tiles_across) * TILE};
}

extern "C" __global__ void transpose_naive(const float* a, float* out, long long rows, long long cols) {
    auto [top, left] = tile_corner(cols);
    long long row = top + threadIdx.y, col = left + threadIdx.x;
    if (row < rows && col < cols) out[col * rows + row] = a[row * cols + col];
}

extern "C" __global__ void transpose_shared(const float* a, float* out, long long rows, long long cols) {
    __shared__ float tile[TILE][TILE];
    auto [top, left] = tile_corner(cols);
    int x = threadIdx.x, y = threadIdx.y;
    if (top + y < rows && left + x < cols) tile[y][x] = a[(top + y) * cols + left + x];
    __syncthreads();
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}

extern "C" __global__ void transpose_padded(const float* a, float* out, long long rows, long long cols) {
    __shared__ float tile[TILE][TILE + 1];
    auto [top, left] = tile_corner(cols);
    int x = threadIdx.x, y = threadIdx.y;
    if (top + y < rows && left + x < cols) tile[y][x] = a[(top + y) * cols + left + x];
    __syncthreads();
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}

extern "C" __global__ void transpose_four_each(const float* a, float* out, long long rows, long long cols) {
    __shared__ float tile[TILE][TILE + 1];
    auto [top, left] = tile_corner(cols);
    int x = threadIdx.x;
    for (int turn = 0; turn < TILE / BLOCK_ROWS; ++turn) {
        int y = threadIdx.y + turn * BLOCK_ROWS;
        if (top + y < rows && left + x < cols) tile[y][x] = a[(top + y) * cols + left + x];
    }
    __syncthreads();
    for (int turn = 0; turn < TILE / BLOCK_ROWS; ++turn) {
        int y = threadIdx.y + turn * BLOCK_ROWS;
        if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
    }
}

extern "C" __global__ void transpose_big_tile(const float* a, float* out, long long rows, long long cols) {
    constexpr int ROWS_AT_ONCE = BIG_TILE_THREADS / BIG_TILE, TURNS = BIG_TILE / ROWS_AT_ONCE;
    __shared__ float tile[BIG_TILE][BIG_TILE + 1];
    unsigned tiles_down = (rows + BIG_TILE - 1) / BIG_TILE;
    long long top = (long long)(blockIdx.x % tiles_down) * BIG_TILE;
    long long left = (long long)(blockIdx.x / tiles_down) * BIG_TILE;
    int x = threadIdx.x;

    // Start every load before using any, so that their waits overlap.
    float item[TURNS];
    #pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        int y = threadIdx.y + turn * ROWS_AT_ONCE;
        item[turn] = top + y < rows && left + x < cols ? __ldg(a + (top + y) * cols + left + x) : 0.0f;
    }
    #pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) tile[threadIdx.y + turn * ROWS_AT_ONCE][x] = item[turn];
    __syncthreads();
    #pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        int y = threadIdx.y + turn * ROWS_AT_ONCE;
        if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
    }
}
