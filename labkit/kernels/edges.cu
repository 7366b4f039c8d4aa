// An edge detector for RGB camera frames. Each kernel takes the width and height of the image that it writes.

#ifndef BETWEEN
#define BETWEEN unsigned char  // The type of the images between the stages.
#endif

constexpr int THREADS = 256, TILE = 32, BLURRED = TILE + 2, GREY = TILE + 4;

__device__ int grey_at(const unsigned char* rgb) {
    return (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8;
}

template <typename T> __device__ int weigh(const T* first, int step) {
    return first[0] + 2 * first[step] + first[2 * step];
}

template <typename T> __device__ int blur_at(const T* corner, int width) {
    return (weigh(corner, 1) + 2 * weigh(corner + width, 1) + weigh(corner + 2 * width, 1)) >> 4;
}

template <typename T> __device__ int slope_at(const T* corner, int width) {
    int along_x = weigh(corner + 2, width) - weigh(corner, width);
    int along_y = weigh(corner + 2 * width, 1) - weigh(corner, 1);
    return min(abs(along_x) + abs(along_y), 255);
}

extern "C" __global__
void to_grey(const unsigned char* frame, BETWEEN* grey, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        grey[y * width + x] = grey_at(frame + 3 * (y * width + x));
}

extern "C" __global__
void blur(const BETWEEN* grey, BETWEEN* blurred, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        blurred[y * width + x] = blur_at(grey + y * (width + 2) + x, width + 2);
}

extern "C" __global__
void slope(const BETWEEN* blurred, unsigned char* edges, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        edges[y * width + x] = slope_at(blurred + y * (width + 2) + x, width + 2);
}

extern "C" __global__
void fused(const unsigned char* frame, unsigned char* edges, int width, int height) {
    __shared__ int grey[GREY][GREY], blurred[BLURRED][BLURRED];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    int rows = height - top, cols = width - left;
    int me = threadIdx.y * blockDim.x + threadIdx.x;
    for (int i = me; i < GREY * GREY; i += THREADS) {
        int y = i / GREY, x = i % GREY;
        if (y < rows + 4 && x < cols + 4)
            grey[y][x] = grey_at(frame + 3 * ((top + y) * (width + 4) + left + x));
    }
    __syncthreads();
    for (int i = me; i < BLURRED * BLURRED; i += THREADS) {
        int y = i / BLURRED, x = i % BLURRED;
        if (y < rows + 2 && x < cols + 2)
            blurred[y][x] = blur_at(&grey[y][x], GREY);
    }
    __syncthreads();
    for (int i = me; i < TILE * TILE; i += THREADS) {
        int y = i / TILE, x = i % TILE;
        if (y < rows && x < cols)
            edges[(top + y) * width + left + x] = slope_at(&blurred[y][x], BLURRED);
    }
}
