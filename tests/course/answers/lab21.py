import cupy as cp
import numpy as np
from numba import cuda, float32

from labkit.kernels.convolution import texture_of


def convolve(turned=True, once_round=False, alone=False):
    @cuda.jit(device=True)
    def wrap(i, n):
        if once_round:
            return i + n if i < 0 else i - n if i >= n else i
        return i % n

    @cuda.jit
    def kernel(image, weights, out):
        rows, cols = out.shape
        height, width = weights.shape
        x, y = cuda.grid(2)
        if alone and x + y:
            return
        for row in range(y, rows, 1 if alone else rows):
            for col in range(x, cols, 1 if alone else cols):
                out[row, col] = 0
                for i in range(height):
                    for j in range(width):
                        weight = weights[height - 1 - i, width - 1 - j] if turned else weights[i, j]
                        at = wrap(row + i - height // 2, rows), wrap(col + j - width // 2, cols)
                        out[row, col] += weight * image[at]

    return kernel


def enlarge(value, address_mode="Clamp", filter_mode="Linear", block=(16, 16)):
    kernel = cp.RawKernel(
        f"""extern "C" __global__ void k(cudaTextureObject_t image, float* out, int rows, int cols) {{
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    auto at = [&](float x, float y) {{ return tex2D<float>(image, x, y); }};
    float x = col * 0.5f + 0.25f, y = row * 0.5f + 0.25f;
    if (row < rows && col < cols) out[row * cols + col] = {value};
}}""",
        "k",
    )

    def function(image):
        source, (rows, cols) = texture_of(image, address_mode, filter_mode), 2 * np.int32(image.shape)
        out, grid = cp.empty((rows, cols), np.float32), (-(-cols // block[0]), -(-rows // block[1]))
        kernel(tuple(map(int, grid)), block, (source, out, rows, cols))
        return out.get()

    return function


CLAMPED_BY_HAND = "at(fminf(fmaxf(x, 0.5f), cols / 2 - 0.5f), fminf(fmaxf(y, 0.5f), rows / 2 - 0.5f))"
FOUR_FETCHES = """(9 * at(x, y) + 3 * at(x + col % 2 - 0.5f, y) + 3 * at(x, y + row % 2 - 0.5f)
    + at(x + col % 2 - 0.5f, y + row % 2 - 0.5f)) / 16"""


def enlarge_on_the_host(value, finish=np.asarray):
    launch = enlarge(value)

    def function(image):
        launch(image)
        for _ in range(2):
            edged = np.pad(image.repeat(2, axis=0), ((1, 1), (0, 0)), "edge")
            image = ((edged[:-2] + 2 * edged[1:-1] + edged[2:]) / 4).T
        return finish(image)

    return function


def through_the_device(image):
    return cp.asarray(image).get()


@cuda.jit(device=True)
def sides(heat, z, y, x):
    return heat[z, y, x + 1] + heat[z, y + 2, x + 1] + heat[z, y + 1, x] + heat[z, y + 1, x + 2]


@cuda.jit
def diffuse_by_running_totals(heat, out):
    """As the lesson's strips do: each plane adds to the three results that want it."""
    x, y = cuda.grid(2)
    if y < out.shape[1] and x < out.shape[2]:
        older = newer = 0.0
        for z in range(heat.shape[0]):
            own = heat[z, y + 1, x + 1]
            if z >= 2:
                out[z - 2, y, x] = older + own / 8
            older, newer = newer + own / 4 + sides(heat, z, y, x) / 8, own / 8


@cuda.jit
def diffuse_from_a_shared_plane(heat, out):
    plane = cuda.shared.array((10, 34), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    for z in range(out.shape[0]):
        for i in range(ty, min(10, heat.shape[1] - y + ty), 8):
            for j in range(tx, min(34, heat.shape[2] - x + tx), 32):
                plane[i, j] = heat[z + 1, y - ty + i, x - tx + j]
        cuda.syncthreads()
        if y < out.shape[1] and x < out.shape[2]:
            total = plane[ty, tx + 1] + plane[ty + 2, tx + 1] + plane[ty + 1, tx] + plane[ty + 1, tx + 2]
            total += heat[z, y + 1, x + 1] + heat[z + 2, y + 1, x + 1]
            out[z, y, x] = plane[ty + 1, tx + 1] / 4 + total / 8
        cuda.syncthreads()


@cuda.jit
def diffuse_with_seven_loads(heat, out):
    x, y = cuda.grid(2)
    if y < out.shape[1] and x < out.shape[2]:
        for z in range(out.shape[0]):
            total = sides(heat, z + 1, y, x) + heat[z, y + 1, x + 1] + heat[z + 2, y + 1, x + 1]
            out[z, y, x] = heat[z + 1, y + 1, x + 1] / 4 + total / 8


@cuda.jit
def diffuse_sliding_in_the_wrong_order(heat, out):
    x, y = cuda.grid(2)
    if y < out.shape[1] and x < out.shape[2]:
        behind, here = heat[0, y + 1, x + 1], heat[1, y + 1, x + 1]
        for z in range(out.shape[0]):
            ahead = heat[z + 2, y + 1, x + 1]
            out[z, y, x] = here / 4 + (behind + ahead + sides(heat, z + 1, y, x)) / 8
            here = ahead
            behind = here


def separable(body):
    return cp.RawKernel(
        f"""extern "C" __global__
void k(const float* image, const float* down, const float* across, float* out, int rows, int cols) {{
    int x = threadIdx.x, y = threadIdx.y, left = 16 * blockIdx.x, top = 16 * blockIdx.y;
    bool inside = top + y < rows && left + x < cols;
    auto at = [&](int i, int j) {{
        return image[min(max(top + i - 4, 0), rows - 1) * cols + min(max(left + j - 4, 0), cols - 1)];
    }};
    float total = 0;
    {body}
    if (inside) out[(top + y) * cols + left + x] = total;
}}""",
        "k",
    )


COLUMNS_FIRST = """__shared__ float tile[24][24], between[16][24];
    for (int k = 16 * y + x; k < 24 * 24; k += 256) tile[k / 24][k % 24] = at(k / 24, k % 24);
    __syncthreads();
    for (int j = x; j < 24; j += 16) {
        double sum = 0;
        for (int i = 0; i < 9; ++i) sum += down[i] * tile[y + i][j];
        between[y][j] = sum;
    }
    __syncthreads();
    for (int j = 0; j < 9; ++j) total += across[j] * between[y][x + j];"""
TWO_ROWS_EACH = """__shared__ float between[32][16];
    for (int i = y; i < 32; i += 16) {
        between[i][x] = 0;
        for (int j = 0; j < 9; ++j) between[i][x] += across[j] * at(i, x + j);
    }
    __syncthreads();
    for (int i = 0; i < 9; ++i) total += down[i] * between[y + i][x];"""
EACH_FOR_ITSELF = """for (int i = 0; i < 9; ++i) {
        float sum = 0;
        for (int j = 0; j < 9; ++j) sum += across[j] * at(y + i, x + j);
        total += down[i] * sum;
    }"""

ANSWERS = {
    "21.convolve": {
        "stub": "never written",
        "right": [convolve()],
        "wrong": [
            (convolve(turned=False), "should be"),
            (convolve(once_round=True), "out-of-bounds"),
            (convolve(alone=True), "a few threads do nearly all"),
        ],
    },
    "21.enlarge": {
        "stub": "should be",
        "right": [enlarge("at(x, y)"), enlarge(CLAMPED_BY_HAND, "Border", block=(128, 1))],
        "wrong": [
            (enlarge("at(x, y)", "Border"), "should be"),
            (enlarge("at(col / 2.0f + 0.5f, row / 2.0f + 0.5f)"), "should be"),
            (enlarge(FOUR_FETCHES, filter_mode="Point"), "Correct, but .* texture requests"),
            (enlarge_on_the_host("0"), "do not come through a texture"),
            (enlarge_on_the_host("at(col / 2.0f, row / 2.0f)"), "do not come from a kernel"),
            (enlarge_on_the_host("at(x, y)", through_the_device), "do not come from a kernel"),
        ],
    },
    "21.diffuse": {
        "stub": "should be",
        "right": [diffuse_by_running_totals, diffuse_from_a_shared_plane],
        "wrong": [
            (diffuse_with_seven_loads, "Correct, but .* bytes read"),
            (diffuse_sliding_in_the_wrong_order, r"out\[1, 0, 0\]` is"),
        ],
    },
    "21.separable": {
        "stub": "never written",
        "right": [separable(COLUMNS_FIRST), separable(TWO_ROWS_EACH)],
        "wrong": [
            (separable(EACH_FOR_ITSELF), "Correct, but .* floating-point operations"),
            (separable(TWO_ROWS_EACH.replace("__syncthreads();", "")), "race"),
            (separable(f"if (!inside) return; {TWO_ROWS_EACH}"), "uninitialised|barrier"),
            (separable(f"auto old = down; down = across; across = old; {TWO_ROWS_EACH}"), "should be"),
        ],
    },
}
