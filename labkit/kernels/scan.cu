// Running totals: out[i] = values[0] + ... + values[i].

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr int BIG_TILE = 12288;
constexpr int BIG_TILE_THREADS = 128;
constexpr int QUADS = BIG_TILE / BIG_TILE_THREADS / 4;  // The float4s that one thread holds.

// The sum of `value` over a warp, in every lane.
template <typename Number>
__device__ Number warp_sum(Number value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// The sum of `value` over this lane and the lanes before it.
__device__ float warp_scan(float value) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        float earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % WARP >= distance) value += earlier;
    }
    return value;
}

// One pass. After distances 1, 2, 4, ... each item holds the total of all up to it.
extern "C" __global__ void scan_doubling(const float* values, long long distance, float* out, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i >= distance ? values[i] + values[i - distance] : values[i];
}

// A warp adds up a tile. Scanned in their turn, these totals tell each tile where to start.
extern "C" __global__ void total_each_tile(const float* values, long long tile_size, float* totals, long long n) {
    long long tile = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    long long start = tile * tile_size, end = min(start + tile_size, n);
    int lane = threadIdx.x % WARP;
    float mine = 0;
    for (long long i = start + lane; i < end; i += WARP) mine += values[i];
    float total = warp_sum(mine);
    if (lane == 0 && start < n) totals[tile] = total;
}

extern "C" __global__ void scan_shared(const float* values, const float* up_to_tile, float* out, long long n) {
    __shared__ float running[THREADS];
    int t = threadIdx.x, tile = blockIdx.x;
    long long i = (long long)tile * THREADS + t;
    float mine = i < n ? values[i] : 0.0f;
    for (int distance = 1; distance < THREADS; distance *= 2) {
        running[t] = mine;
        __syncthreads();
        if (t >= distance) mine += running[t - distance];
        __syncthreads();
    }
    if (i < n) out[i] = tile > 0 ? mine + up_to_tile[tile - 1] : mine;
}

extern "C" __global__ void scan_shuffles(const float* values, const float* up_to_tile, float* out, long long n) {
    __shared__ float warp_totals[WARP];
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, tile = blockIdx.x;
    long long i = (long long)tile * THREADS + threadIdx.x;
    float mine = warp_scan(i < n ? values[i] : 0.0f);
    if (lane == WARP - 1) warp_totals[warp] = mine;
    __syncthreads();
    for (int earlier_warp = 0; earlier_warp < THREADS / WARP; ++earlier_warp)
        if (earlier_warp < warp) mine += warp_totals[earlier_warp];
    if (i < n) out[i] = tile > 0 ? mine + up_to_tile[tile - 1] : mine;
}

__device__ float4 operator+(float4 quad, float amount) {
    return make_float4(quad.x + amount, quad.y + amount, quad.z + amount, quad.w + amount);
}

#if __CUDACC_VER_MAJOR__ < 11  // Stores with a hint for the cache came with CUDA 11.
__device__ void __stcs(float4* address, float4 quad) { *address = quad; }
#endif

// One thread's share of a big tile. A warp takes a stretch of it, in QUADS rounds of 32 float4s.
struct Share {
    float4 quad[QUADS];
    long long first, n;
    bool wide;  // Whether the tile is whole, and starts at a multiple of 16 bytes.

    __device__ Share(long long tile, const float* values, const float* out, long long n) : n(n) {
        first = tile * BIG_TILE + 4 * (threadIdx.x / WARP * QUADS * WARP + threadIdx.x % WARP);
        wide = (tile + 1) * BIG_TILE <= n && (size_t)values % 16 == 0 && (size_t)out % 16 == 0;
    }

    __device__ void load(const float* values) {
        const float* mine = values + first;
        if (wide) {
            #pragma unroll
            for (int k = 0; k < QUADS; ++k) quad[k] = __ldg((const float4*)mine + k * WARP);
            return;
        }
        int left = min(n - first, (long long)BIG_TILE);
        auto item = [&](int i) { return i < left ? mine[i] : 0.0f; };
        #pragma unroll
        for (int k = 0, i = 0; k < QUADS; ++k, i += 4 * WARP)
            quad[k] = make_float4(item(i), item(i + 1), item(i + 2), item(i + 3));
    }

    // Turns the items into running totals within the tile, and returns the tile's total.
    __device__ float scan() {
        __shared__ float warp_totals[BIG_TILE_THREADS / WARP];
        int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        float earlier_rounds = 0;
        #pragma unroll
        for (int k = 0; k < QUADS; ++k) {
            quad[k].y += quad[k].x;
            quad[k].z += quad[k].y;
            quad[k].w += quad[k].z;
            float up_to_me = warp_scan(quad[k].w);
            float earlier_lanes = __shfl_up_sync(ALL_LANES, up_to_me, 1);
            quad[k] = quad[k] + (lane > 0 ? earlier_rounds + earlier_lanes : earlier_rounds);
            earlier_rounds += __shfl_sync(ALL_LANES, up_to_me, WARP - 1);
        }
        if (lane == 0) warp_totals[warp] = earlier_rounds;
        __syncthreads();
        float earlier_warps = 0, total = 0;
        for (int other = 0; other < BIG_TILE_THREADS / WARP; ++other) {
            if (other == warp) earlier_warps = total;
            total += warp_totals[other];
        }
        #pragma unroll
        for (int k = 0; k < QUADS; ++k) quad[k] = quad[k] + earlier_warps;
        return total;
    }

    __device__ void store(float* out, float earlier_tiles) const {
        float* mine = out + first;
        int left = min(n - first, (long long)BIG_TILE);
        #pragma unroll
        for (int k = 0, i = 0; k < QUADS; ++k, i += 4 * WARP) {
            float4 result = quad[k] + earlier_tiles;
            if (wide) {
                __stcs((float4*)(mine + i), result);
            } else {
                if (i < left) mine[i] = result.x;
                if (i + 1 < left) mine[i + 1] = result.y;
                if (i + 2 < left) mine[i + 2] = result.z;
                if (i + 3 < left) mine[i + 3] = result.w;
            }
        }
    }
};

extern "C" __global__ void scan_big_tiles(const float* values, const float* up_to_tile, float* out, long long n) {
    int tile = blockIdx.x;
    Share share(tile, values, out, n);
    share.load(values);
    share.scan();
    share.store(out, tile > 0 ? up_to_tile[tile - 1] : 0.0f);
}

// A tile's notice is a double whose two lowest bits say what it is the total of.
// One word holds both, so a reader sees both or neither, and no fence is needed.
enum Covers { NOTHING_YET, THIS_TILE, ALL_SO_FAR };
using Notice = unsigned long long;
// Each has a 128-byte cache line to itself. In a shared one, a store would queue behind the neighbours' readers.
constexpr int SPACING = 128 / sizeof(Notice);

__device__ Notice notice_of(double total, Covers covers) { return __double_as_longlong(total) & ~3ull | covers; }
__device__ double total_in(Notice notice) { return __longlong_as_double(notice & ~3ull); }
__device__ Covers covered_by(Notice notice) { return Covers(notice & 3); }

// The total of all tiles before this one. A warp reads 32 notices at a time, nearest first.
__device__ double look_back(const volatile Notice* notices, long long tile) {
    int lane = threadIdx.x % WARP;
    double mine = 0;
    for (long long other = tile - 1 - lane;; other -= WARP) {
        Notice notice = notice_of(0, other < 0 ? ALL_SO_FAR : NOTHING_YET);
        while (covered_by(notice) == NOTHING_YET) notice = notices[other * SPACING];
        unsigned complete = __ballot_sync(ALL_LANES, covered_by(notice) == ALL_SO_FAR);
        if (complete == 0 || lane < __ffs(complete)) mine += total_in(notice);
        if (complete != 0) return warp_sum(mine);
    }
}

// next_ticket and the notices start at zero.
extern "C" __global__ void __launch_bounds__(BIG_TILE_THREADS, 4)
scan_look_back(const float* values, unsigned long long* next_ticket, volatile Notice* notices, float* out,
               long long n) {
    // Blocks start in no promised order. With tickets, a block waits only for blocks that have started.
    __shared__ long long tile;
    __shared__ float earlier_tiles;
    if (threadIdx.x == 0) tile = atomicAdd(next_ticket, 1);
    __syncthreads();

    Share share(tile, values, out, n);
    share.load(values);
    float total = share.scan();
    if (threadIdx.x < WARP) {
        if (threadIdx.x == 0) notices[tile * SPACING] = notice_of(total, THIS_TILE);
        double earlier = look_back(notices, tile);
        if (threadIdx.x == 0) {
            notices[tile * SPACING] = notice_of(earlier + total, ALL_SO_FAR);
            earlier_tiles = earlier;
        }
    }
    __syncthreads();
    share.store(out, earlier_tiles);
}
