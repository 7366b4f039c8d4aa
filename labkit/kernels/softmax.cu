// The softmax of each row: out = exp(score - top) / total, where top is the row's maximum.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr float LOWEST = -3.402823466e38f;  // Of finite floats. Infinity less infinity would be NaN.

// Lanes swap in pairs, so all of them get the result. `lanes` is a power of two.
__device__ float max_of_lanes(float value, int lanes = WARP) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

__device__ float sum_of_lanes(float value, int lanes = WARP) {
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

extern "C" __global__ void find_tops(const float* scores, float* tops, long long rows, long long cols) {
    long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int lane = threadIdx.x % WARP;
    if (row >= rows) return;
    float top = LOWEST;
    for (long long col = lane; col < cols; col += WARP) top = fmaxf(top, scores[row * cols + col]);
    top = max_of_lanes(top);
    if (lane == 0) tops[row] = top;
}

extern "C" __global__ void exponentiate(const float* scores, const float* tops, float* out, float* totals,
                                        long long rows, long long cols) {
    long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int lane = threadIdx.x % WARP;
    if (row >= rows) return;
    float top = tops[row], total = 0;
    for (long long col = lane; col < cols; col += WARP) {
        float weight = expf(scores[row * cols + col] - top);
        out[row * cols + col] = weight;
        total += weight;
    }
    total = sum_of_lanes(total);
    if (lane == 0) totals[row] = total;
}

extern "C" __global__ void normalise(const float* totals, float* out, long long rows, long long cols) {
    long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int lane = threadIdx.x % WARP;
    if (row >= rows) return;
    float scale = 1 / totals[row];
    for (long long col = lane; col < cols; col += WARP) out[row * cols + col] *= scale;
}

extern "C" __global__ void softmax_fused(const float* scores, float* out, long long rows, long long cols) {
    long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int lane = threadIdx.x % WARP;
    if (row >= rows) return;  // A whole warp leaves together.
    float top = LOWEST, total = 0;
    for (long long col = lane; col < cols; col += WARP) top = fmaxf(top, scores[row * cols + col]);
    top = max_of_lanes(top);
    for (long long col = lane; col < cols; col += WARP) total += expf(scores[row * cols + col] - top);
    float scale = 1 / sum_of_lanes(total);
    for (long long col = lane; col < cols; col += WARP)
        out[row * cols + col] = expf(scores[row * cols + col] - top) * scale;
}

extern "C" __global__ void softmax_online(const float* scores, float* out, long long rows, long long cols) {
    long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    int lane = threadIdx.x % WARP;
    if (row >= rows) return;  // A whole warp leaves together.
    float top = LOWEST, total = 0;
    for (long long col = lane; col < cols; col += WARP) {
        float score = scores[row * cols + col];
        float new_top = fmaxf(top, score);
        total = total * expf(top - new_top) + expf(score - new_top);
        top = new_top;
    }
    float row_top = max_of_lanes(top);
    float scale = 1 / sum_of_lanes(total * expf(top - row_top));
    for (long long col = lane; col < cols; col += WARP)
        out[row * cols + col] = expf(scores[row * cols + col] - row_top) * scale;
}

// In the last step a row belongs to a team of blockDim.x threads, each of which holds HELD scores.
// A team is a power of two within a warp, or else a whole block of whole warps.
constexpr int HELD = 32;
constexpr int LARGEST_TEAM = 512;
constexpr int BLOCKS_AT_ONCE = 2;  // Of the largest team: 64 registers a thread, as many as a Nano allows it.

// All that softmax needs to know of some scores: their maximum, and the sum of exp(score - top).
struct Summary {
    float top, total;
};

__device__ Summary summary_of_lanes(Summary mine, int lanes) {
    float top = max_of_lanes(mine.top, lanes);
    return {top, sum_of_lanes(mine.total * expf(mine.top - top), lanes)};
}

// Every thread of the team gets the result, at the cost of one barrier at most.
__device__ Summary summary_of_team(Summary mine) {
    __shared__ Summary of_warp[LARGEST_TEAM / WARP];
    if (blockDim.x <= WARP) return summary_of_lanes(mine, blockDim.x);
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    mine = summary_of_lanes(mine, WARP);
    if (lane == 0) of_warp[warp] = mine;
    __syncthreads();
    return summary_of_lanes(lane < blockDim.x / WARP ? of_warp[lane] : Summary{LOWEST, 0}, WARP);
}

// One thread's part of `count` scores. Neighbours take neighbouring runs of RUN: 4 for wide loads, or 1.
template <int RUN>
struct Share {
    alignas(16) float item[HELD];

    // All the loads are on their way before any is used. Beyond the end lies minus infinity, which weighs 0.
    __device__ void load(const float* scores, int count) {
        const float* mine = scores + threadIdx.x * RUN;
        int left = count - (int)threadIdx.x * RUN, team = blockDim.x;
        #pragma unroll
        for (int k = 0; k < HELD; ++k) item[k] = __int_as_float(0xFF800000);
        #pragma unroll
        for (int k = 0; k < HELD; k += RUN) {
            if (k * team >= left) continue;
            if (RUN == 4) *(float4*)&item[k] = __ldg((const float4*)(mine + k * team));
            else item[k] = __ldg(mine + k * team);
        }
    }

    __device__ float top(float so_far) const {
        #pragma unroll
        for (int k = 0; k < HELD; ++k) so_far = fmaxf(so_far, item[k]);
        return so_far;
    }

    // Turns the scores into weights, and returns their sum. The fast exp loses digits only in tiny weights.
    __device__ float weigh(float top) {
        float total = 0;
        #pragma unroll
        for (int k = 0; k < HELD; ++k) {
            item[k] = __expf(item[k] - top);
            total += item[k];
        }
        return total;
    }

    __device__ void store(float* out, int count, float scale) {
        float* mine = out + threadIdx.x * RUN;
        int left = count - (int)threadIdx.x * RUN, team = blockDim.x;
        #pragma unroll
        for (int k = 0; k < HELD; ++k) item[k] *= scale;
        #pragma unroll
        for (int k = 0; k < HELD; k += RUN) {
            if (k * team >= left) continue;
            if (RUN == 4) *(float4*)(mine + k * team) = *(const float4*)&item[k];
            else mine[k * team] = item[k];
        }
    }
};

__device__ bool rows_are_aligned(const float* scores, const float* out, long long cols) {
    return cols % 4 == 0 && (size_t)scores % 16 == 0 && (size_t)out % 16 == 0;
}

// A thread weighs its scores against its own top, and corrects them all by one factor as it stores them.
template <int RUN>
__device__ void held_row(const float* scores, float* out, int cols) {
    Share<RUN> share;
    share.load(scores, cols);
    float top = share.top(LOWEST);
    Summary row = summary_of_team({top, share.weigh(top)});
    share.store(out, cols, expf(top - row.top) / row.total);
}

extern "C" __global__ void __launch_bounds__(LARGEST_TEAM, BLOCKS_AT_ONCE)
softmax_in_registers(const float* scores, float* out, long long rows, long long cols) {
    long long row = (long long)blockIdx.x * blockDim.y + threadIdx.y;
    int count = row < rows ? cols : 0;  // A spare team may share a warp, so it stays for the shuffles.
    if (rows_are_aligned(scores, out, cols)) held_row<4>(scores + row * cols, out + row * cols, count);
    else held_row<1>(scores + row * cols, out + row * cols, count);
}

// The second pass goes backwards, since the end of the row is the likeliest to be still in the cache.
template <int RUN>
__device__ void long_row(const float* scores, float* out, long long cols) {
    constexpr long long PIECE = HELD * LARGEST_TEAM;
    Share<RUN> share;
    Summary mine = {LOWEST, 0};
    for (long long start = 0; start < cols; start += PIECE) {
        share.load(scores + start, min(cols - start, PIECE));
        float top = share.top(mine.top);
        mine = {top, mine.total * expf(mine.top - top) + share.weigh(top)};
    }
    Summary row = summary_of_team(mine);
    for (long long start = (cols - 1) / PIECE * PIECE; start >= 0; start -= PIECE) {
        int count = min(cols - start, PIECE);
        share.load(scores + start, count);
        share.weigh(row.top);
        share.store(out + start, count, 1 / row.total);
    }
}

// A row that is too long to hold is read twice, a piece at a time, by the largest team.
extern "C" __global__ void __launch_bounds__(LARGEST_TEAM, BLOCKS_AT_ONCE)
softmax_in_pieces(const float* scores, float* out, long long rows, long long cols) {
    long long first = blockIdx.x * cols;
    if (rows_are_aligned(scores, out, cols)) long_row<4>(scores + first, out + first, cols);
    else long_row<1>(scores + first, out + first, cols);
}
