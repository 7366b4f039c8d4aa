// The same few bytes a thread, fetched in patterns that cost very different amounts.

constexpr int FIELDS = 8;

extern "C" __global__
void take_every(const float* a, float* out, int stride, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i * stride];
}

extern "C" __global__
void put_every(const float* a, float* out, int stride, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i * stride] = a[i];
}

extern "C" __global__
void sum_structs(const float* table, float* out, int used, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float total = 0;
        for (int field = 0; field < used; ++field)
            total += table[i * FIELDS + field];
        out[i] = total;
    }
}

extern "C" __global__
void sum_arrays(const float* table, float* out, int used, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float total = 0;
        for (int field = 0; field < used; ++field)
            total += table[field * n + i];
        out[i] = total;
    }
}

extern "C" __global__
void copy_bytes(const unsigned char* a, unsigned char* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i];
}

extern "C" __global__
void copy_floats(const float* a, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i];
}

// n counts groups of four floats.
extern "C" __global__
void copy_quads(const float4* a, float4* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i];
}
