"""Each answer is the solution's source with some changes."""

import re
from pathlib import Path

import cupy as cp
import nbformat

NOTEBOOK = nbformat.read(Path(__file__).parents[3] / "solutions" / "25_tensor_cores.ipynb", 4)


def changed(name, changes):
    (cell,) = (cell.source for cell in NOTEBOOK.cells if cell.source.startswith(f"{name} = "))
    code = re.sub(r"(?s)// INSTEAD OF.*?(?=// END)", "", cell.split('"""')[1])
    for old, new in changes.items():
        assert old in code, f"The solution of {name} no longer has {old!r}."
        code = code.replace(old, new)
    return cp.RawKernel(code, name)


def rewritten(name, body):
    """With another text between the markers."""
    return changed(name, {"// BEGIN SOLUTION": f"{body}\n#if 0", "// END SOLUTION": "#endif"})


RECTIFY = "for (int i = 0; i < totals.num_elements; ++i) totals.x[i] = fmaxf(totals.x[i], 0.0f);"
STORE = "wmma::store_matrix_sync(out + top * cols + left, totals, cols, wmma::mem_row_major);"
PRODUCT = "wmma::mma_sync(totals, of_a, of_b, totals);"
RECTIFY_IN_SHARED_MEMORY = """
    __shared__ __align__(32) float tiles[4][256];
    wmma::store_matrix_sync(tiles[warp], totals, 16, wmma::mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x % 32; i < 256; i += 32)
        out[(top + i / 16) * cols + left + i % 16] = fmaxf(tiles[warp][i], 0);"""
LAYER_ON_CUDA_CORES = """
    for (int i = threadIdx.x % 32; i < 256 && top < rows; i += 32) {
        int row = top + i / 16, col = left + i % 16;
        float total = 0;
        for (int k = 0; k < depth; ++k) total += (float)a[row * depth + k] * (float)b[k * cols + col];
        out[row * cols + col] = fmaxf(total, 0);
    }"""
SUMS_IN_HALF = {
    "16, float> totals": "16, half> totals",
    RECTIFY: "wmma::fragment<wmma::accumulator, 16, 16, 16, float> wide;"
    "for (int i = 0; i < 8; ++i) wide.x[i] = fmaxf(totals.x[i], 0.0f);",
    "left, totals,": "left, wide,",
}
EVERY_WARP_DOES_ALL = {
    "if (top >= rows) return;": "for (top = top / 64 * 64, warp = 0; "
    "warp < 4 && top < rows; ++warp, top += 16) {",
    STORE: STORE + "}",
}

BEST_BY_GATHERING = """
    float best[2] = {-3e38f, -3e38f};
    for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 8; ++j) {
            float score = __shfl_sync(0xffffffff, totals[2 * i + j % 2], lane / 4 * 4 + j / 2);
            best[i] = fmaxf(best[i], score + bias[j]);
        }
    if (row < rows) out[row] = best[0];
    if (row + 8 < rows) out[row + 8] = best[1];"""
BEST_IN_SHARED_MEMORY = """
    __shared__ float scores[16][8];
    for (int i = 0; i < 4; ++i) scores[lane / 4 + i / 2 * 8][col + i % 2] = totals[i] + bias[col + i % 2];
    __syncthreads();
    if (lane < 16 && 16 * blockIdx.x + lane < rows) {
        float best = scores[lane][0];
        for (int j = 1; j < 8; ++j) best = fmaxf(best, scores[lane][j]);
        out[16 * blockIdx.x + lane] = best;
    }"""


def placed(expression, chunks=128):
    return changed("narrow_tiles", {"4 * row + (chunk ^ (row / 2 % 4))": expression, "[128]": f"[{chunks}]"})


WAIT, BARRIER, COMMIT = "__pipeline_wait_prior(STAGES - 2);", "__syncthreads();", "__pipeline_commit();"
WAIT_FOR_ALL = "__pipeline_wait_prior(0);"
FETCH = """if (ahead < slices) {
    fetch(tile_a[ahead % STAGES], a + top * depth + 32 * ahead, depth);
    fetch(tile_b[ahead % STAGES], b + 32 * ahead * cols + left, cols);
}"""
FETCH_AND_COMMIT = FETCH[:-1] + COMMIT + "}"
ONE_AHEAD = "ahead = now < -1 ? slices : now + 1;"
ORDINARY_COPY = {
    "__pipeline_memcpy_async(&tile[row][col], &corner[row * width + col], 16)": (
        "*(uint4*)&tile[row][col] = *(const uint4*)&corner[row * width + col]"
    )
}


def wait(count):
    return f"__pipeline_wait_prior({count});"


def pipeline(*statements):
    return rewritten("fetch_ahead", "\n".join(statements))


ANSWERS = {
    "25.layer": {
        "stub": "never written",
        "right": [changed("layer", {RECTIFY: "", STORE: RECTIFY_IN_SHARED_MEMORY})],
        "wrong": [
            (changed("layer", {"if (top >= rows) return;": ""}), "out-of-bounds"),
            (changed("layer", {"left, cols);": "left, depth);"}), "out-of-bounds"),
            (changed("layer", {RECTIFY: "", PRODUCT: PRODUCT + RECTIFY}), "and should be"),
            (changed("layer", SUMS_IN_HALF), "and should be"),
            (changed("layer", EVERY_WARP_DOES_ALL), "4 times the tensor operations"),
            (rewritten("layer", LAYER_ON_CUDA_CORES), "the tensor cores do not work out"),
        ],
    },
    "25.best_score": {
        "stub": "never written",
        "right": [
            changed("best_score", {"__shfl_down_sync": "__shfl_xor_sync"}),
            rewritten("best_score", BEST_BY_GATHERING),
        ],
        "wrong": [
            (changed("best_score", {"step < 4": "step < 2"}), "and should be"),
            (changed("best_score", {" && row + 8 * i < rows": ""}), "out-of-bounds"),
            (rewritten("best_score", BEST_BY_GATHERING.replace("3e38f", "1e9f")), r"is -1e\+09"),
            (rewritten("best_score", BEST_IN_SHARED_MEMORY), "it uses shared memory"),
        ],
    },
    "25.narrow_tiles": {
        "stub": "Correct, but 4 times the shared load wavefronts",
        "right": [placed("4 * row + (chunk + row / 2) % 4"), placed("(4 * row + chunk) ^ (row / 2 % 8)")],
        "wrong": [
            (placed("4 * row + (chunk ^ row % 4)"), "2 times the shared load wavefronts"),
            (placed("4 * row + (chunk ^ row % 8)"), "race"),
            (placed("32 * chunk + row"), "4 times the shared store wavefronts"),
            (placed("5 * row + chunk", 160), "bytes of shared memory"),
        ],
    },
    "25.fetch_ahead": {
        "stub": "race",
        "right": [
            pipeline(WAIT_FOR_ALL, BARRIER, FETCH_AND_COMMIT),
            pipeline(BARRIER, FETCH, COMMIT, "__pipeline_wait_prior(STAGES - 1);", BARRIER),
            pipeline(BARRIER, FETCH, WAIT_FOR_ALL, COMMIT, BARRIER),
            changed("fetch_ahead", {"STAGES = 3": "STAGES = 2"}),
            pipeline(BARRIER, FETCH_AND_COMMIT, "__pipeline_wait_prior(min(2, slices - 1 - now));", BARRIER),
            pipeline(BARRIER, FETCH, COMMIT, 'asm volatile("cp.async.wait_group 1;" ::: "memory");', BARRIER),
            pipeline(
                BARRIER,
                FETCH_AND_COMMIT,
                f"if (ahead >= slices) {WAIT_FOR_ALL} else __pipeline_wait_prior(2);",
                BARRIER,
            ),
        ],
        "wrong": [
            (pipeline(WAIT, BARRIER, FETCH_AND_COMMIT), "race"),
            (pipeline(BARRIER, WAIT, FETCH, COMMIT), "race"),
            (changed("fetch_ahead", ORDINARY_COPY), "no asynchronous copy"),
            (pipeline(BARRIER, FETCH_AND_COMMIT, WAIT_FOR_ALL, BARRIER), "waits for every copy"),
            (pipeline(BARRIER, FETCH, COMMIT, wait("STAGES - 3"), BARRIER), "waits for every copy"),
            (pipeline(BARRIER, FETCH, COMMIT, wait("depth % 32"), BARRIER), "waits for every copy"),
            (pipeline(BARRIER, FETCH, COMMIT, COMMIT, wait("1"), BARRIER), "waits for every copy"),
            # One warp may ask for its next slice while another multiplies, but none overlaps its own.
            (pipeline(ONE_AHEAD, FETCH, COMMIT, WAIT_FOR_ALL, BARRIER), "waits for every copy"),
            (pipeline(BARRIER, WAIT, FETCH_AND_COMMIT, WAIT_FOR_ALL, BARRIER), "waits for every copy"),
            (
                pipeline("ahead = now < 0 ? slices : now;", BARRIER, FETCH, COMMIT, WAIT_FOR_ALL, BARRIER),
                "no asynchronous copy",
            ),
        ],
    },
}
