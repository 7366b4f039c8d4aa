// The upper steps of the ladder that matmul.cu begins: out = a @ b, where a is rows x depth, and b is depth x cols.
// Start at with_one_buffer, and look up each thing that it asks of its Worker. matmul.py picks the size of tile.

// Three sets of constants. A template is compiled once for each set that it is given as its Tile.
// A block works out a tile of ROWS x COLS results, and each thread a patch of MY_ROWS x MY_COLS.
// The block walks along a and b in slices, which are SLICE deep.
struct Large { enum { ROWS = 128, COLS = 128, SLICE = 8, MY_ROWS = 16, MY_COLS = 8, THREADS = 128 }; };
struct Medium { enum { ROWS = 64, COLS = 64, SLICE = 16, MY_ROWS = 8, MY_COLS = 8, THREADS = 64 }; };
struct Small { enum { ROWS = 32, COLS = 32, SLICE = 32, MY_ROWS = 4, MY_COLS = 4, THREADS = 64 }; };

// A warp's lanes form a rectangle, so that lanes in a row or a column share their reads.
constexpr int LANES_DOWN = 4;
constexpr int LANES_ACROSS = 32 / LANES_DOWN;

// a's slice is kept transposed, so that four rows come in one read; the padding spreads its stores over banks.
template <typename Tile>
struct alignas(16) Slices {
    float a[Tile::SLICE][Tile::ROWS + 4];
    float b[Tile::SLICE][Tile::COLS];
};

// What a thread needs of the slices at one depth.
template <typename Tile>
struct alignas(16) Fragments {
    float a[Tile::MY_ROWS], b[Tile::MY_COLS];
};

// One thread's part in the product. WHOLE promises aligned rows and no edges, which saves every guard.
template <typename Tile, bool WHOLE>
struct Worker {
    static constexpr int ROWS = Tile::ROWS, COLS = Tile::COLS, SLICE = Tile::SLICE;
    static constexpr int MY_ROWS = Tile::MY_ROWS, MY_COLS = Tile::MY_COLS;
    static_assert(Tile::THREADS * MY_ROWS * MY_COLS == ROWS * COLS, "Each result has one thread.");
    // A quad is four neighbours in a row: one float4. The block's threads fetch a quad each from ROW_STEP rows at
    // a time, and it takes QUADS such rounds to cover a slice. In a, two threads share a row, which makes a sector,
    // and A_DOWN rounds reach the bottom before the next eight columns begin.
    static constexpr int A_ROW_STEP = Tile::THREADS / 2, A_DOWN = ROWS / A_ROW_STEP, A_QUADS = A_DOWN * SLICE / 8;
    static constexpr int B_ROW_STEP = Tile::THREADS / (COLS / 4), B_QUADS = SLICE / B_ROW_STEP;
    static constexpr int WARPS_ACROSS = COLS / (LANES_ACROSS * MY_COLS);

    // Where in the slices this thread's first loads belong.
    const int a_row = threadIdx.x / 2, a_col = threadIdx.x % 2 * 4;
    const int b_row = threadIdx.x / (COLS / 4), b_col = threadIdx.x % (COLS / 4) * 4;
    // The lanes zigzag along two rows at a time, so that four neighbours read only two float4s of each slice:
    //     0  2  4 ... 14
    //     1  3  5 ... 15
    //    16 18 20 ... 30
    //    17 19 21 ... 31
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int lane_row = lane / (2 * LANES_ACROSS) * 2 + lane % 2, lane_col = lane / 2 % LANES_ACROSS;
    // A thread's results are squares of 4 x 4, interleaved with those of the other lanes. This is the first.
    const int my_row = warp / WARPS_ACROSS * LANES_DOWN * MY_ROWS + 4 * lane_row;
    const int my_col = warp % WARPS_ACROSS * LANES_ACROSS * MY_COLS + 4 * lane_col;
    const long long top = blockIdx.y * ROWS, left = (long long)blockIdx.x * COLS;
    const long long depth, cols;
    const int rows_here, cols_here;  // Fewer than a tile's, at an edge.
    const float *next_a, *next_b;
    float4 from_a[A_QUADS], from_b[B_QUADS];
    float totals[MY_ROWS][MY_COLS] = {};

    // `{a, b, rows, depth, cols}` calls this. After the colon, each member is followed by its first value.
    __device__ Worker(const float* a, const float* b, long long rows, long long depth, long long cols)
        : depth(depth), cols(cols),
          rows_here(min(rows - top, (long long)ROWS)), cols_here(min(cols - left, (long long)COLS)),
          next_a(a + (top + a_row) * depth + a_col), next_b(b + b_row * cols + left + b_col) {}

    // Four items, of which the first `inside` exist. __ldg is a load of data that no thread writes.
    static __device__ float4 quad_at(const float* items, int inside) {
        if (WHOLE) return __ldg((const float4*)items);
        auto item = [&](int i) { return i < inside ? items[i] : 0.0f; };
        return make_float4(item(0), item(1), item(2), item(3));
    }

    // The next slices, from global memory to registers.
    __device__ void fetch(long long depth_left) {
        int depth_here = min(depth_left, (long long)SLICE);
        #pragma unroll
        for (int q = 0; q < A_QUADS; ++q) {
            int down = q % A_DOWN * A_ROW_STEP, along = q / A_DOWN * 8;
            int inside = a_row + down < rows_here ? depth_here - a_col - along : 0;
            from_a[q] = quad_at(next_a + down * depth + along, inside);
        }
        #pragma unroll
        for (int q = 0, down = 0; q < B_QUADS; ++q, down += B_ROW_STEP)
            from_b[q] = quad_at(next_b + down * cols, b_row + down < depth_here ? cols_here - b_col : 0);
        next_a += SLICE;
        next_b += SLICE * cols;
    }

    // From registers to shared memory.
    __device__ void share(Slices<Tile>& slices) const {
        #pragma unroll
        for (int q = 0; q < A_QUADS; ++q) {
            int row = a_row + q % A_DOWN * A_ROW_STEP, k = a_col + q / A_DOWN * 8;
            slices.a[k][row] = from_a[q].x;
            slices.a[k + 1][row] = from_a[q].y;
            slices.a[k + 2][row] = from_a[q].z;
            slices.a[k + 3][row] = from_a[q].w;
        }
        #pragma unroll
        for (int q = 0; q < B_QUADS; ++q) *(float4*)&slices.b[b_row + q * B_ROW_STEP][b_col] = from_b[q];
    }

    // From shared memory to registers.
    __device__ void load(Fragments<Tile>& fragments, const Slices<Tile>& slices, int k) const {
        #pragma unroll
        for (int i = 0; i < MY_ROWS; i += 4)
            *(float4*)&fragments.a[i] = *(const float4*)&slices.a[k][my_row + i * LANES_DOWN];
        #pragma unroll
        for (int j = 0; j < MY_COLS; j += 4)
            *(float4*)&fragments.b[j] = *(const float4*)&slices.b[k][my_col + j * LANES_ACROSS];
    }

    // To and fro, so that each multiply-add shares a factor with the one before, which the core still has at hand.
    __device__ void multiply(const Fragments<Tile>& fragments) {
        #pragma unroll
        for (int i = 0; i < MY_ROWS; ++i)
            #pragma unroll
            for (int n = 0; n < MY_COLS; ++n) {
                int j = i % 2 ? MY_COLS - 1 - n : n;
                totals[i][j] += fragments.a[i] * fragments.b[j];
            }
    }

    __device__ void multiply(const Slices<Tile>& slices) {
        #pragma unroll
        for (int k = 0; k < SLICE; ++k) {
            Fragments<Tile> fragments;
            load(fragments, slices, k);
            multiply(fragments);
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

template <typename Tile>
__device__ bool is_whole(const float* a, const float* b, long long rows, long long depth, long long cols) {
    bool inside = (blockIdx.y + 1LL) * Tile::ROWS <= rows && (blockIdx.x + 1LL) * Tile::COLS <= cols;
    return inside && depth % Tile::SLICE == 0 && cols % 4 == 0 && (size_t)a % 16 == 0 && (size_t)b % 16 == 0;
}

template <bool WHOLE>
__device__ void with_one_buffer(Worker<Large, WHOLE> worker, Slices<Large>& slices, float* out) {
    for (long long depth_left = worker.depth; depth_left > 0; depth_left -= Large::SLICE) {
        worker.fetch(depth_left);
        worker.share(slices);
        __syncthreads();
        worker.multiply(slices);
        __syncthreads();
    }
    worker.store(out);
}

extern "C" __global__ void __launch_bounds__(Large::THREADS, 2)
matmul_wide_loads(const float* a, const float* b, float* out, long long rows, long long depth, long long cols) {
    __shared__ Slices<Large> slices;
    if (is_whole<Large>(a, b, rows, depth, cols)) with_one_buffer<true>({a, b, rows, depth, cols}, slices, out);
    else with_one_buffer<false>({a, b, rows, depth, cols}, slices, out);
}

// While one pair of slices is multiplied, the next is on its way to the other buffer: one barrier, and no wait.
template <bool WHOLE>
__device__ void with_two_buffers(Worker<Large, WHOLE> worker, Slices<Large> (&slices)[2], float* out) {
    int current = 0;
    worker.fetch(worker.depth);
    worker.share(slices[current]);
    __syncthreads();
    for (long long depth_left = worker.depth - Large::SLICE; depth_left > 0; depth_left -= Large::SLICE) {
        worker.fetch(depth_left);
        worker.multiply(slices[current]);
        current ^= 1;
        worker.share(slices[current]);
        __syncthreads();
    }
    worker.multiply(slices[current]);
    worker.store(out);
}

extern "C" __global__ void __launch_bounds__(Large::THREADS, 2)
matmul_double_buffered(const float* a, const float* b, float* out, long long rows, long long depth,
                       long long cols) {
    __shared__ Slices<Large> slices[2];
    if (is_whole<Large>(a, b, rows, depth, cols)) with_two_buffers<true>({a, b, rows, depth, cols}, slices, out);
    else with_two_buffers<false>({a, b, rows, depth, cols}, slices, out);
}

// Every load starts well before its use: the fragments a step ahead, even across the barrier, and the fetch a
// whole slice ahead. The last turn shares and loads what nobody uses, which spares two branches.
template <typename Tile, bool WHOLE>
__device__ void with_pipeline(Worker<Tile, WHOLE> worker, Slices<Tile> (&slices)[2], float* out) {
    constexpr int SLICE = Tile::SLICE;
    Fragments<Tile> fragments[2];
    int current = 0;
    worker.fetch(worker.depth);
    worker.share(slices[current]);
    __syncthreads();
    worker.load(fragments[0], slices[current], 0);
    if (worker.depth > SLICE) worker.fetch(worker.depth - SLICE);
    #pragma unroll 1  // One turn is over a thousand instructions already.
    for (long long depth_left = worker.depth; depth_left > 0; depth_left -= SLICE) {
        #pragma unroll
        for (int k = 0; k < SLICE; ++k) {
            if (k == SLICE - 3) {  // Early enough for the stores to finish before the barrier.
                worker.share(slices[current ^ 1]);
                if (depth_left > 2 * SLICE) worker.fetch(depth_left - 2 * SLICE);
            }
            if (k == SLICE - 1) {
                __syncthreads();  // The next slices are there, and every warp has loaded the last of these.
                current ^= 1;
            }
            worker.load(fragments[(k + 1) % 2], slices[current], (k + 1) % SLICE);
            worker.multiply(fragments[k % 2]);
        }
    }
    worker.store(out);
}

template <typename Tile>
__device__ void pipelined(const float* a, const float* b, float* out, long long rows, long long depth,
                          long long cols) {
    __shared__ Slices<Tile> slices[2];
    if (is_whole<Tile>(a, b, rows, depth, cols)) with_pipeline<Tile, true>({a, b, rows, depth, cols}, slices, out);
    else with_pipeline<Tile, false>({a, b, rows, depth, cols}, slices, out);
}

extern "C" __global__ void __launch_bounds__(Large::THREADS, 2)
matmul_pipelined(const float* a, const float* b, float* out, long long rows, long long depth, long long cols) {
    pipelined<Large>(a, b, out, rows, depth, cols);
}

// Smaller tiles load more for each result, but they make blocks enough for every multiprocessor.
extern "C" __global__ void __launch_bounds__(Medium::THREADS, 6)
matmul_medium_tiles(const float* a, const float* b, float* out, long long rows, long long depth, long long cols) {
    pipelined<Medium>(a, b, out, rows, depth, cols);
}

extern "C" __global__ void __launch_bounds__(Small::THREADS, 8)
matmul_small_tiles(const float* a, const float* b, float* out, long long rows, long long depth, long long cols) {
    pipelined<Small>(a, b, out, rows, depth, cols);
}
