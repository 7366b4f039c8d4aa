// Filling images, with a thread for each pixel.

extern "C" __global__
void fill(float* image, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        image[y * width + x] = 1.0f;
}

extern "C" __global__
void fill_suspect(float* image, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < width && y > 0 && y < height)
        image[y * width + x] = 1.0f;
}
