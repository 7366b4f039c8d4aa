// Small tables that every thread reads, in constant memory and in global memory.

constexpr int TERMS = 32;
constexpr int READS = 256;

__constant__ float squares[32] = {
    0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121,
    144, 169, 196, 225, 256, 289, 324, 361, 400, 441,
    484, 529, 576, 625, 676, 729, 784, 841, 900, 961};

__constant__ float coefficients[TERMS];

__constant__ float table[READS + 32];

extern "C" __global__
void look_up(const int* keys, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = squares[keys[i]];
}

extern "C" __global__
void polynomial(const float* x, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float total = 0;
        for (int k = TERMS - 1; k >= 0; --k)
            total = total * x[i] + coefficients[k];
        out[i] = total;
    }
}

extern "C" __global__
void polynomial_global(const float* x, float* out, int n, const float* terms) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float total = 0;
        for (int k = TERMS - 1; k >= 0; --k)
            total = total * x[i] + terms[k];
        out[i] = total;
    }
}

// At each read, a warp's lanes ask for `addresses` neighbouring items: from 1 to 32.
extern "C" __global__
void sum_table(float* out, int addresses) {
    int first = threadIdx.x % addresses;
    float total = 0;
    for (int k = 0; k < READS; ++k)
        total += table[first + k];
    out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}

extern "C" __global__
void sum_table_global(float* out, int addresses, const float* items) {
    int first = threadIdx.x % addresses;
    float total = 0;
    for (int k = 0; k < READS; ++k)
        total += items[first + k];
    out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
