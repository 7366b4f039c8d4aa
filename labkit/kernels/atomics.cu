// Multiplies *product by every factor.
extern "C" __global__ void multiply_all(const int* factors, int* product, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        int guess = 1;
        while (true) {
            int found = atomicCAS(product, guess, guess * factors[i]);
            if (found == guess) break;
            guess = found;
        }
    }
}

// parts has an item for each thread. *tickets starts at 0.
extern "C" __global__ void sum_in_order(const float* values, float* parts, int* tickets, float* total, int n) {
    int me = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    float mine = 0;
    for (int i = me; i < n; i += threads) mine += values[i];
    parts[me] = mine;
    __threadfence();  // My part, then my ticket.
    if (atomicAdd(tickets, 1) == threads - 1) {
        __threadfence();  // The last ticket, then the parts.
        float everything = 0;
        for (int other = 0; other < threads; ++other) everything += parts[other];
        *total = everything;
    }
}
