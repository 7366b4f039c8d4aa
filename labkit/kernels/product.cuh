#pragma once
#include <initializer_list>
#include "check.cuh"

#ifndef SIZE
#define SIZE 64
#endif
const int N = SIZE;
const size_t BYTES = N * N * sizeof(float);

__global__ void product(const float* a, const float* b, float* c) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= N || y >= N) return;
    float total = 0;
    for (int k = 0; k < N; k++) total += a[y * N + k] * b[k * N + x];
    c[y * N + x] = total;
}

// The CPU writes the inputs. Small whole numbers keep every sum exact.
inline void fill(float* a, float* b) {
    for (int i = 0; i < N * N; i++) { a[i] = i % 7; b[i] = i % 5; }
}

// The GPU works out c = a @ b.
inline void multiply(const float* a, const float* b, float* c, cudaStream_t stream) {
    dim3 block(16, 16), grid((N + 15) / 16, (N + 15) / 16);
    product<<<grid, block, 0, stream>>>(a, b, c);
    CHECK(cudaGetLastError());
}

// The CPU checks every item.
inline const char* verdict(const float* a, const float* b, const float* c) {
    for (int i = 0; i < N * N; i++) {
        float total = 0;
        for (int k = 0; k < N; k++) total += a[i / N * N + k] * b[k * N + i % N];
        if (c[i] != total) return "The product is WRONG.";
    }
    return "The product is right.";
}
