// Sorting unsigned keys, smallest first. There are fewer than 2^30 of them.

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;
constexpr unsigned LARGEST_KEY = 0xFFFFFFFF;
constexpr int SHARE = 8;  // The items that one thread merges, or scans.

// One step of a sorting network: of each pair, the smaller key goes first.
extern "C" __global__ void bitonic_step(unsigned* keys, long long mask, long long n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, partner = i ^ mask;
    if (i < partner && partner < n) {
        unsigned first = keys[i], second = keys[partner];
        if (first > second) {
            keys[i] = second;
            keys[partner] = first;
        }
    }
}

// Each block takes its keys through a whole network, in shared memory.
extern "C" __global__ void bitonic_tiles(const unsigned* keys, unsigned* out, long long n) {
    __shared__ unsigned tile[THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t;
    tile[t] = i < n ? keys[i] : LARGEST_KEY;
    for (int run = 2; run <= THREADS; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
            int partner = t ^ (gap == run / 2 ? run - 1 : gap);
            __syncthreads();
            if (t < partner) {
                unsigned first = tile[t], second = tile[partner];
                tile[t] = min(first, second);
                tile[partner] = max(first, second);
            }
        }
    }
    __syncthreads();
    if (i < n) out[i] = tile[t];
}

// How many of the first k merged keys come from a. It wins ties.
__device__ int taken_from_a(const unsigned* a, int a_size,
                            const unsigned* b, int b_size, int k) {
    int low = max(0, k - b_size), high = min(k, a_size);
    while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] <= b[k - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Merges sorted runs in pairs. Their length is a power of two, and at least SHARE.
extern "C" __global__ void merge_runs(const unsigned* keys, long long run, unsigned* out, long long n) {
    int first = SHARE * (blockIdx.x * blockDim.x + threadIdx.x);
    if (first >= n) return;
    int start = first & -(2 * run);
    int a_size = min(run, n - start), b_size = min(run, n - start - a_size);
    const unsigned *a = keys + start, *b = a + a_size;
    int i = taken_from_a(a, a_size, b, b_size, first - start), j = first - start - i;
    for (int place = first; place < min(first + SHARE, (int)n); ++place)
        out[place] = j == b_size || (i < a_size && a[i] <= b[j]) ? a[i++] : b[j++];
}

// A pass of a radix sort has three parts. Each tile counts its digits, in counts[digit][tile]. An exclusive
// scan of that table says where each tile's keys with each digit start. Then the keys go there, in order.

// The sum of `value` over the block's earlier threads. All of them must call it, and only once.
__device__ unsigned sum_before_me(unsigned value) {
    __shared__ unsigned warp_totals[WARP];
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    unsigned sum = value;
    for (int distance = 1; distance < WARP; distance *= 2) {
        unsigned earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance) sum += earlier;
    }
    if (lane == WARP - 1) warp_totals[warp] = sum;
    __syncthreads();
    for (int earlier_warp = 0; earlier_warp < warp; ++earlier_warp) sum += warp_totals[earlier_warp];
    return sum - value;
}

// An exclusive scan of each block's counts, in place. scan.cu's floats are exact only up to 2^24.
extern "C" __global__ void scan_counts(unsigned* counts, unsigned* totals, long long n) {
    int first = SHARE * (blockIdx.x * THREADS + threadIdx.x);
    unsigned before[SHARE], mine = 0;
    #pragma unroll
    for (int k = 0; k < SHARE; ++k) {
        before[k] = mine;
        if (first + k < n) mine += counts[first + k];
    }
    unsigned earlier = sum_before_me(mine);
    #pragma unroll
    for (int k = 0; k < SHARE; ++k)
        if (first + k < n) counts[first + k] = earlier + before[k];
    if (threadIdx.x == THREADS - 1) totals[blockIdx.x] = earlier + mine;
}

extern "C" __global__ void add_earlier_blocks(unsigned* counts, const unsigned* earlier, long long n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) counts[i] += earlier[i / (SHARE * THREADS)];
}

extern "C" __global__ void count_bits(const unsigned* keys, long long bit, unsigned* counts, long long n) {
    int tile = blockIdx.x, i = tile * THREADS + threadIdx.x;
    int ones = __syncthreads_count(i < n && (keys[i] >> bit & 1));
    if (threadIdx.x == 0) {
        counts[tile] = min((int)n - i, THREADS) - ones;
        counts[gridDim.x + tile] = ones;
    }
}

// Sends a tile's zeros to one start and its ones to another, each in order.
extern "C" __global__ void split_tiles(const unsigned* keys, long long bit, const unsigned* starts, unsigned* out,
                                       long long n) {
    __shared__ int warp_ones[THREADS / WARP], start[2];
    int t = threadIdx.x, tile = blockIdx.x, i = tile * THREADS + t;
    if (t < 2) start[t] = starts[t * gridDim.x + tile];
    unsigned key = i < n ? keys[i] : 0;
    bool is_one = key >> bit & 1;
    unsigned votes = __ballot_sync(ALL_LANES, is_one);
    if (t % WARP == 0) warp_ones[t / WARP] = __popc(votes);
    __syncthreads();
    int ones_before = __popc(votes & ((1u << t % WARP) - 1));
    for (int earlier_warp = 0; earlier_warp < t / WARP; ++earlier_warp) ones_before += warp_ones[earlier_warp];
    if (i < n) out[is_one ? start[1] + ones_before : start[0] + t - ones_before] = key;
}

constexpr int DIGIT_BITS = 8;
constexpr int DIGITS = 1 << DIGIT_BITS;
constexpr int PASSES = 32 / DIGIT_BITS;
constexpr int TILE_THREADS = 256;
constexpr int KEYS_EACH = 36;
constexpr int TILE = TILE_THREADS * KEYS_EACH;
constexpr int TILE_WARPS = TILE_THREADS / WARP;
constexpr int RESIDENT_TILES = 3;  // On one multiprocessor, if it has the shared memory. This caps the registers.
static_assert(TILE_THREADS >= DIGITS, "Thread d of a block looks after digit d.");
static_assert(DIGIT_BITS == 8, "digit_of picks a byte.");

// A bit for each lane whose digit is the same as this one's. Each ballot rules out those that differ in one bit.
__device__ unsigned peers_of(unsigned digit) {
    unsigned peers = ALL_LANES;
    #pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; ++bit) {
        unsigned mine = digit & 1 << bit;
        asm("" : "+r"(mine));  // Hides where it came from, or the compiler tests the bit twice, in two ways.
        unsigned votes = __ballot_sync(ALL_LANES, mine);
        if (!mine) votes = ~votes;
        peers &= votes;
    }
    return peers;
}

using WarpTable = unsigned[TILE_WARPS][DIGITS];

// One thread's keys of a tile. A warp takes a stretch of the tile, in KEYS_EACH rounds of 32 keys.
struct Share {
    unsigned key[KEYS_EACH];
    int warp, lane, shift, size;

    // The last tile is filled up with the largest key. Those come last, and so stay last.
    __device__ Share(const unsigned* keys, int n, int tile, int shift)
        : warp(threadIdx.x / WARP), lane(threadIdx.x % WARP), shift(shift), size(min(n - tile * TILE, TILE)) {
        const unsigned* mine = keys + tile * TILE + index(0);
        if (size == TILE) {
            #pragma unroll
            for (int k = 0; k < KEYS_EACH; ++k) key[k] = __ldg(mine + k * WARP);
        } else {
            #pragma unroll
            for (int k = 0; k < KEYS_EACH; ++k) key[k] = index(k) < size ? mine[k * WARP] : LARGEST_KEY;
        }
    }

    __device__ int index(int k) const { return (warp * KEYS_EACH + k) * WARP + lane; }
    // One instruction picks a byte. Each 4 asks for a byte of the 0.
    __device__ unsigned digit_of(unsigned any_key) const { return __byte_perm(any_key, 0, 0x4440 + shift / 8); }

    // Each warp counts its digits in its own row. Thread d returns the tile's count of digit d.
    __device__ unsigned count(WarpTable& table) const {
        #pragma unroll
        for (int digit = 0; digit < DIGITS; digit += WARP) table[warp][digit + lane] = 0;
        __syncwarp();
        #pragma unroll
        for (int k = 0; k < KEYS_EACH; ++k) atomicAdd(&table[warp][digit_of(key[k])], 1);
        __syncthreads();
        unsigned total = 0;
        if (threadIdx.x < DIGITS)
            for (int row = 0; row < TILE_WARPS; ++row) total += table[row][threadIdx.x];
        return total;
    }

    // Stores the keys in order of digit, and otherwise as they came. Thread d says where digit d starts.
    __device__ void scatter(WarpTable& table, unsigned start, unsigned* target, int how_many) const {
        // A scan down each column turns a warp's count into its next free place.
        if (threadIdx.x < DIGITS) {
            for (int row = 0; row < TILE_WARPS; ++row) {
                unsigned in_row = table[row][threadIdx.x];
                table[row][threadIdx.x] = start;
                start += in_row;
            }
        }
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < KEYS_EACH; ++k) {
            // With digit_of here too, the compiler would keep all of count's digits, and run out of registers.
            unsigned digit = (key[k] >> shift) % DIGITS, peers = peers_of(digit), place = 0;
            // The last of the peers takes places for them all, so the atomics cannot change their order.
            int rank = __popc(peers & ((1u << lane) - 1)), last = WARP - 1 - __clz(peers);
            if (lane == last) place = atomicAdd(&table[warp][digit], rank + 1);
            place = __shfl_sync(ALL_LANES, place, last) + rank;
            if (how_many == TILE || index(k) < how_many) target[place] = key[k];
            __syncwarp();
        }
    }

    // Neighbours in a sorted tile mostly have one digit, and so stay neighbours. Thread d says how far d moves.
    __device__ void store(const unsigned* sorted, int move, unsigned* out) const {
        __shared__ int moves[DIGITS];
        if (threadIdx.x < DIGITS) moves[threadIdx.x] = move;
        __syncthreads();
        auto send = [&](int i) { out[i + moves[digit_of(sorted[i])]] = sorted[i]; };
        if (size == TILE) {
            #pragma unroll
            for (int k = 0; k < KEYS_EACH; ++k) send(k * TILE_THREADS + threadIdx.x);
        } else {
            for (int i = threadIdx.x; i < size; i += TILE_THREADS) send(i);
        }
    }
};

extern "C" __global__ void __launch_bounds__(TILE_THREADS)
count_digits(const unsigned* keys, long long shift, unsigned* counts, long long n) {
    __shared__ WarpTable table;
    // The filling counts too, but in the table's last place, which an exclusive scan never uses.
    unsigned count = Share(keys, n, blockIdx.x, shift).count(table);
    if (threadIdx.x < DIGITS) counts[threadIdx.x * gridDim.x + blockIdx.x] = count;
}

extern "C" __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_TILES)
scatter_digits(const unsigned* keys, long long shift, const unsigned* starts, unsigned* out, long long n) {
    __shared__ WarpTable table;
    Share share(keys, n, blockIdx.x, shift);
    unsigned start = threadIdx.x < DIGITS ? starts[threadIdx.x * gridDim.x + blockIdx.x] : 0;
    share.count(table);
    share.scatter(table, start, out, share.size);
}

extern "C" __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_TILES)
scatter_sorted_tiles(const unsigned* keys, long long shift, const unsigned* starts, unsigned* out, long long n) {
    __shared__ WarpTable table;
    __shared__ unsigned sorted[TILE];
    Share share(keys, n, blockIdx.x, shift);
    unsigned start = threadIdx.x < DIGITS ? starts[threadIdx.x * gridDim.x + blockIdx.x] : 0;
    unsigned start_in_tile = sum_before_me(share.count(table));
    share.scatter(table, start_in_tile, sorted, TILE);
    share.store(sorted, start - start_in_tile, out);
}

// A tile has a notice for each digit: a count, above two bits that say what it covers.
// One word holds both, so a reader sees both or neither, and no fence is needed.
// A pass's notices are a row for each tile, after a first row that says where each digit starts.
enum Covers { NOTHING_YET, THIS_TILE, ALL_SO_FAR };

__device__ unsigned notice_of(unsigned count, Covers covers) { return count << 2 | covers; }
__device__ unsigned count_in(unsigned notice) { return notice >> 2; }
__device__ Covers covered_by(unsigned notice) { return Covers(notice & 3); }

// Adds up the notices above this one, as far as the nearest that covers all so far.
__device__ unsigned look_back(const volatile unsigned* other) {
    unsigned total = 0, notice;
    do {
        other -= DIGITS;
        do notice = *other;
        while (covered_by(notice) == NOTHING_YET);
        total += count_in(notice);
    } while (covered_by(notice) != ALL_SO_FAR);
    return total;
}

// Moving keys does not change how many have each digit. So one reading counts for every pass, in its first row.
extern "C" __global__ void __launch_bounds__(TILE_THREADS)
count_every_pass(const unsigned* keys, unsigned* notices, long long notices_a_pass, long long n) {
    __shared__ unsigned counts[PASSES * DIGITS];
    for (int i = threadIdx.x; i < PASSES * DIGITS; i += TILE_THREADS) counts[i] = 0;
    __syncthreads();
    for (int tile = blockIdx.x; tile * TILE < n; tile += gridDim.x) {
        Share share(keys, n, tile, 0);
        // Here too the filling counts only in the last place.
        #pragma unroll
        for (int k = 0; k < KEYS_EACH; ++k)
            for (int pass = 0; pass < PASSES; ++pass)
                atomicAdd(&counts[pass * DIGITS + (share.key[k] >> pass * DIGIT_BITS) % DIGITS], 1);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < PASSES * DIGITS; i += TILE_THREADS)
        atomicAdd(&notices[i / DIGITS * notices_a_pass + i % DIGITS], counts[i]);
}

// A block for each pass, and a thread for each digit.
extern "C" __global__ void post_starts(unsigned* notices, long long notices_a_pass) {
    unsigned* mine = notices + blockIdx.x * notices_a_pass + threadIdx.x;
    *mine = notice_of(sum_before_me(*mine), ALL_SO_FAR);
}

// A whole pass, which reads and writes each key once. next_ticket and the tiles' notices start at zero.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_TILES)
sweep(const unsigned* keys, long long shift, unsigned* next_ticket, volatile unsigned* notices, unsigned* out,
      long long n) {
    __shared__ WarpTable table;
    __shared__ unsigned sorted[TILE];
    // Blocks start in no promised order. With tickets, a block waits only for blocks that have started.
    __shared__ int tile;
    if (threadIdx.x == 0) tile = atomicAdd(next_ticket, 1);
    __syncthreads();
    volatile unsigned* my_notice = notices + (1 + tile) * DIGITS + threadIdx.x;

    // The counts go up before the slow part, so that later tiles seldom wait for them.
    Share share(keys, n, tile, shift);
    unsigned count = share.count(table);
    if (threadIdx.x < DIGITS) *my_notice = notice_of(count, THIS_TILE);
    unsigned start_in_tile = sum_before_me(count), start = 0;
    share.scatter(table, start_in_tile, sorted, TILE);
    if (threadIdx.x < DIGITS) {
        start = look_back(my_notice);
        *my_notice = notice_of(start + count, ALL_SO_FAR);
    }
    share.store(sorted, start - start_in_tile, out);
}
