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

// In the last two steps a block works out BIG_ROWS x BIG_COLS results, from slices SLICE deep.
constexpr int BIG_ROWS = 128;
constexpr int BIG_COLS = 128;
constexpr int SLICE = 8;
constexpr int MY_ROWS = 16;
constexpr int MY_COLS = 8;
constexpr int BLOCKS_AT_ONCE = 2;
constexpr int BIG_THREADS = BIG_ROWS / MY_ROWS * (BIG_COLS / MY_COLS);
// A warp's lanes form a rectangle, so that lanes in a row or a column share their reads.
constexpr int LANES_DOWN = 4;
constexpr int LANES_ACROSS = 32 / LANES_DOWN;

// a's slice is kept transposed, so that four rows come in one read; the padding spreads its stores over banks.
struct alignas(16) Slices {
    float a[SLICE][BIG_ROWS + 4];
    float b[SLICE][BIG_COLS];
};

// One thread's part in the product. WHOLE promises aligned rows and no edges, which saves every guard.
template <bool WHOLE>
struct Worker {
    static constexpr int A_QUADS = BIG_ROWS * SLICE / 4 / BIG_THREADS, A_ROW_STEP = BIG_ROWS / A_QUADS;
    static constexpr int B_QUADS = BIG_COLS * SLICE / 4 / BIG_THREADS, B_ROW_STEP = SLICE / B_QUADS;
    static constexpr int WARPS_ACROSS = BIG_COLS / (LANES_ACROSS * MY_COLS);

    // Where in the slices this thread's first loads belong.
    const int a_row = threadIdx.x / (SLICE / 4), a_col = threadIdx.x % (SLICE / 4) * 4;
    const int b_row = threadIdx.x / (BIG_COLS / 4), b_col = threadIdx.x % (BIG_COLS / 4) * 4;
    // Its results are squares of 4 x 4, interleaved with those of the other lanes. This is the first.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int my_row = warp / WARPS_ACROSS * LANES_DOWN * MY_ROWS + lane / LANES_ACROSS * 4;
    const int my_col = warp % WARPS_ACROSS * LANES_ACROSS * MY_COLS + lane % LANES_ACROSS * 4;
    const long long top = blockIdx.y * BIG_ROWS, left = (long long)blockIdx.x * BIG_COLS;
    const long long depth, cols;
    const int rows_here, cols_here;  // Fewer than a tile's, at an edge.
    const float *next_a, *next_b;
    float4 from_a[A_QUADS], from_b[B_QUADS];
    float totals[MY_ROWS][MY_COLS] = {};

    __device__ Worker(const float* a, const float* b, long long rows, long long depth, long long cols)
        : depth(depth), cols(cols),
          rows_here(min(rows - top, (long long)BIG_ROWS)), cols_here(min(cols - left, (long long)BIG_COLS)),
          next_a(a + (top + a_row) * depth + a_col), next_b(b + b_row * cols + left + b_col) {}

    // Four items, of which the first `inside` exist.
    static __device__ float4 quad_at(const float* items, int inside) {
        if (WHOLE) return __ldg((const float4*)items);
        auto item = [&](int i) { return i < inside ? items[i] : 0.0f; };
        return make_float4(item(0), item(1), item(2), item(3));
    }

    // The next slices, from global memory to registers.
    __device__ void fetch(long long depth_left) {
        int depth_here = min(depth_left, (long long)SLICE);
        #pragma unroll
        for (int q = 0, down = 0; q < A_QUADS; ++q, down += A_ROW_STEP)
            from_a[q] = quad_at(next_a + down * depth, a_row + down < rows_here ? depth_here - a_col : 0);
        #pragma unroll
        for (int q = 0, down = 0; q < B_QUADS; ++q, down += B_ROW_STEP)
            from_b[q] = quad_at(next_b + down * cols, b_row + down < depth_here ? cols_here - b_col : 0);
        next_a += SLICE;
        next_b += SLICE * cols;
    }

    // From registers to shared memory.
    __device__ void share(Slices& slices) const {
        #pragma unroll
        for (int q = 0; q < A_QUADS; ++q) {
            slices.a[a_col][a_row + q * A_ROW_STEP] = from_a[q].x;
            slices.a[a_col + 1][a_row + q * A_ROW_STEP] = from_a[q].y;
            slices.a[a_col + 2][a_row + q * A_ROW_STEP] = from_a[q].z;
            slices.a[a_col + 3][a_row + q * A_ROW_STEP] = from_a[q].w;
        }
        #pragma unroll
        for (int q = 0; q < B_QUADS; ++q) *(float4*)&slices.b[b_row + q * B_ROW_STEP][b_col] = from_b[q];
    }

    __device__ void multiply(const Slices& slices) {
        #pragma unroll
        for (int k = 0; k < SLICE; ++k) {
            alignas(16) float of_a[MY_ROWS], of_b[MY_COLS];
            #pragma unroll
            for (int i = 0; i < MY_ROWS; i += 4)
                *(float4*)&of_a[i] = *(const float4*)&slices.a[k][my_row + i * LANES_DOWN];
            #pragma unroll
            for (int j = 0; j < MY_COLS; j += 4)
                *(float4*)&of_b[j] = *(const float4*)&slices.b[k][my_col + j * LANES_ACROSS];
            #pragma unroll
            for (int i = 0; i < MY_ROWS; ++i)
                #pragma unroll
                for (int j = 0; j < MY_COLS; ++j) totals[i][j] += of_a[i] * of_b[j];
        }
    }

    __device__ void store(float* out) const {
        #pragma unroll
        for (int i = 0; i < MY_ROWS; ++i)
            #pragma unroll
            for (int j = 0; j < MY_COLS; ++j) {
                int row = my_row + i / 4 * 4 * LANES_DOWN + i % 4, col = my_col + j / 4 * 4 * LANES_ACROSS + j % 4;
                if (WHOLE || (row < rows_here && col < cols_here))
                    out[(top + row) * cols + left + col] = totals[i][j];
            }
    }
};

__device__ bool tile_is_whole(const float* a, const float* b, long long rows, long long depth, long long cols) {
    bool inside = (blockIdx.y + 1LL) * BIG_ROWS <= rows && (blockIdx.x + 1LL) * BIG_COLS <= cols;
    return inside && depth % SLICE == 0 && cols % 4 == 0 && (size_t)a % 16 == 0 && (size_t)b % 16 == 0;
}

template <bool WHOLE>
__device__ void with_one_buffer(Worker<WHOLE> worker, Slices& slices, float* out) {
    for (long long depth_left = worker.depth; depth_left > 0; depth_left -= SLICE) {
        worker.fetch(depth_left);
        worker.share(slices);
        __syncthreads();
        worker.multiply(slices);
        __syncthreads();
    }
    worker.store(out);
}

extern "C" __global__ void __launch_bounds__(BIG_THREADS, BLOCKS_AT_ONCE)
matmul_wide_loads(const float* a, const float* b, float* out, long long rows, long long depth, long long cols) {
    __shared__ Slices slices;
    if (tile_is_whole(a, b, rows, depth, cols)) with_one_buffer<true>({a, b, rows, depth, cols}, slices, out);
    else with_one_buffer<false>({a, b, rows, depth, cols}, slices, out);
}

// While one pair of slices is multiplied, the next is on its way to the other buffer: one barrier, and no wait.
template <bool WHOLE>
__device__ void with_two_buffers(Worker<WHOLE> worker, Slices (&slices)[2], float* out) {
    int current = 0;
    worker.fetch(worker.depth);
    worker.share(slices[current]);
    __syncthreads();
    for (long long depth_left = worker.depth - SLICE; depth_left > 0; depth_left -= SLICE) {
        worker.fetch(depth_left);
        worker.multiply(slices[current]);
        current ^= 1;
        worker.share(slices[current]);
        __syncthreads();
    }
    worker.multiply(slices[current]);
    worker.store(out);
}

extern "C" __global__ void __launch_bounds__(BIG_THREADS, BLOCKS_AT_ONCE)
matmul_double_buffered(const float* a, const float* b, float* out, long long rows, long long depth,
                       long long cols) {
    __shared__ Slices slices[2];
    if (tile_is_whole(a, b, rows, depth, cols)) with_two_buffers<true>({a, b, rows, depth, cols}, slices, out);
    else with_two_buffers<false>({a, b, rows, depth, cols}, slices, out);
}
