import numpy as np
import pytest

import labkit
from labkit.kernels import edges

SHAPES = [(5, 5), (36, 36), (37, 70), (71, 6)]


def in_numpy(frame):
    def window(image, weights):
        return (np.lib.stride_tricks.sliding_window_view(image, (3, 3)) * weights).sum(axis=(2, 3))

    blurred = window((frame.astype(int) @ [77, 150, 29]) >> 8, np.outer([1, 2, 1], [1, 2, 1])) >> 4
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    return np.minimum(abs(window(blurred, sobel)) + abs(window(blurred, sobel.T)), 255)


def run(kernel, source, shape, dtype, tile=edges.BLOCK):
    target = np.zeros(shape, dtype)
    sizes = () if hasattr(kernel, "py_func") else map(np.int32, shape[::-1])
    assert (
        labkit.trace(kernel, edges.grid_for(target, tile), edges.BLOCK, source, target, *sizes).findings == []
    )
    return target


@pytest.mark.parametrize(
    ("stages", "between"),
    [
        ((edges.to_grey, edges.blur, edges.slope), np.uint8),
        (edges.stages_c, np.uint8),
        (edges.stages_int32_c, np.int32),
    ],
)
def test_the_stages_match_numpy(stages, between):
    for height, width in SHAPES:
        frame = image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        for stage, border, dtype in zip(stages, (0, 2, 4), (between, between, np.uint8), strict=True):
            image = run(stage, image, (height - border, width - border), dtype)
        assert (image == in_numpy(frame)).all()


@pytest.mark.parametrize("kernel", [edges.fused, edges.fused_c])
def test_the_fused_kernel_matches_numpy(kernel):
    noise = [np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8) for shape in SHAPES]
    for frame in (*noise, edges.scene(48, 64)):
        expected = in_numpy(frame)
        assert (run(kernel, frame, expected.shape, np.uint8, (edges.TILE, edges.TILE)) == expected).all()
