// A 5 x 5 filter on a float32 image. A pixel beyond the edge counts as the nearest one inside.

constexpr int RADIUS = 2;
constexpr int SIDE = 2 * RADIUS + 1;
constexpr int BLOCK_COLS = 32;
constexpr int BLOCK_ROWS = 8;
constexpr int STRIP = 8;
constexpr int PATCH_ROWS = 8;
constexpr int PATCH_BLOCK_COLS = 32;
constexpr int PATCH_BLOCK_ROWS = 4;
constexpr int PATCH_BLOCKS_RESIDENT = 6;  // This caps a thread at 80 registers, which still hold its pixels.

struct Filter { float weights[SIDE][SIDE]; };

__device__ int clamp(int i, int n) { return min(max(i, 0), n - 1); }

__device__ float pixel(const float* image, int row, int col, int rows, int cols) {
    const float* line = image + (long long)clamp(row, rows) * cols;
    return line[clamp(col, cols)];
}

extern "C" __global__
void filter_global(const float* image, const float* weights, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;
    float total = 0;
    for (int i = 0; i < SIDE; ++i)
        for (int j = 0; j < SIDE; ++j)
            total += weights[i * SIDE + j] * pixel(image, row + i - RADIUS, col + j - RADIUS, rows, cols);
    out[(long long)row * cols + col] = total;
}

extern "C" __global__
void filter_constant(const float* image, Filter filter, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;
    float total = 0;
    for (int i = 0; i < SIDE; ++i)
        for (int j = 0; j < SIDE; ++j)
            total += filter.weights[i][j] * pixel(image, row + i - RADIUS, col + j - RADIUS, rows, cols);
    out[(long long)row * cols + col] = total;
}

extern "C" __global__
void filter_texture(cudaTextureObject_t image, Filter filter, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= rows || col >= cols) return;
    float x = col - RADIUS + 0.5f, y = row - RADIUS + 0.5f;  // The centre of the first texel.
    float total = 0;
    for (int i = 0; i < SIDE; ++i)
        for (int j = 0; j < SIDE; ++j)
            total += filter.weights[i][j] * tex2D<float>(image, x + j, y + i);
    out[(long long)row * cols + col] = total;
}

extern "C" __global__
void filter_shared(const float* image, Filter filter, float* out, int rows, int cols) {
    constexpr int TILE_ROWS = BLOCK_ROWS + 2 * RADIUS, TILE_COLS = BLOCK_COLS + 2 * RADIUS;
    __shared__ float tile[TILE_ROWS][TILE_COLS];
    int left = blockIdx.x * BLOCK_COLS, top = blockIdx.y * BLOCK_ROWS;
    int x = threadIdx.x, y = threadIdx.y;
    for (int k = y * BLOCK_COLS + x; k < TILE_ROWS * TILE_COLS; k += BLOCK_ROWS * BLOCK_COLS) {
        int i = k / TILE_COLS, j = k % TILE_COLS;
        tile[i][j] = pixel(image, top + i - RADIUS, left + j - RADIUS, rows, cols);
    }
    __syncthreads();
    if (top + y >= rows || left + x >= cols) return;
    float total = 0;
    for (int i = 0; i < SIDE; ++i)
        for (int j = 0; j < SIDE; ++j)
            total += filter.weights[i][j] * tile[y + i][x + j];
    out[(long long)(top + y) * cols + left + x] = total;
}

extern "C" __global__
void filter_strips(const float* image, Filter filter, float* out, int rows, int cols) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int top = (blockIdx.y * blockDim.y + threadIdx.y) * STRIP;
    if (top >= rows || col >= cols) return;
    float totals[STRIP] = {};
    #pragma unroll
    for (int line = 0; line < STRIP + 2 * RADIUS; ++line)
        for (int j = 0; j < SIDE; ++j) {
            float value = pixel(image, top + line - RADIUS, col + j - RADIUS, rows, cols);
            for (int i = 0; i < SIDE; ++i)
                if (0 <= line - i && line - i < STRIP)
                    totals[line - i] += filter.weights[i][j] * value;
        }
    #pragma unroll
    for (int k = 0; k < STRIP; ++k)
        if (top + k < rows) out[(long long)(top + k) * cols + col] = totals[k];
}

// What four neighbouring results need of one line of the image.
struct Span { float at[4 + 2 * RADIUS]; };

__device__ Span load_span(const float* line, int left, int cols) {
    static_assert(RADIUS == 2, "The halo on each side is one float2.");
    float4 own = __ldg((const float4*)(line + left));
    // The neighbouring lanes load these as their own, so they seldom go further than the L1 cache.
    float2 before = __ldg((const float2*)(line + max(left - 2, 0)));
    float2 after = __ldg((const float2*)(line + min(left + 4, cols - 2)));
    if (left == 0) before.y = before.x;
    if (left + 4 == cols) after.x = after.y;
    return {{before.x, before.y, own.x, own.y, own.z, own.w, after.x, after.y}};
}

// A thread has PATCH_ROWS rows of four results. Each row of both images must start at a multiple of 16 bytes.
extern "C" __global__ void __launch_bounds__(PATCH_BLOCK_COLS * PATCH_BLOCK_ROWS, PATCH_BLOCKS_RESIDENT)
filter_wide_loads(const float* image, Filter filter, float* out, int rows, int cols) {
    int left = (blockIdx.x * PATCH_BLOCK_COLS + threadIdx.x) * 4;
    int top = (blockIdx.y * PATCH_BLOCK_ROWS + threadIdx.y) * PATCH_ROWS;
    if (top >= rows || left >= cols) return;

    // Start every load before using any, so that their waits overlap.
    Span spans[PATCH_ROWS + 2 * RADIUS];
    #pragma unroll
    for (int line = 0; line < PATCH_ROWS + 2 * RADIUS; ++line)
        spans[line] = load_span(image + (long long)clamp(top + line - RADIUS, rows) * cols, left, cols);

    #pragma unroll
    for (int y = 0; y < PATCH_ROWS; ++y) {
        float totals[4] = {};
        #pragma unroll
        for (int i = 0; i < SIDE; ++i)
            #pragma unroll
            for (int j = 0; j < SIDE; ++j)
                #pragma unroll
                for (int x = 0; x < 4; ++x) totals[x] += filter.weights[i][j] * spans[y + i].at[x + j];
        float4 four = make_float4(totals[0], totals[1], totals[2], totals[3]);
        if (top + y < rows) *(float4*)(out + (long long)(top + y) * cols + left) = four;
    }
}
