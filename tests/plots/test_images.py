import io

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numba import cuda

from labkit import plots
from labkit.plots.style import VERMILION


def marked(picture):
    return np.argwhere(
        (np.asarray(picture.axes.images[0].get_array()) == to_rgb(VERMILION)).all(axis=-1)
    ).tolist()


def test_device_and_host_arrays_share_a_scale(drawn, gpu):
    values = np.array([[1, 2], [3, np.nan]], np.float32)
    picture = drawn(plots.image(cuda.to_device(values * 10), values, titles=["$a", "$\\b$"]))
    assert picture.labels == {(0, 0): "1", (0, 1): "2", (1, 0): "3", (1, 1): "nan"}
    assert [axes.images[0].get_clim() for axes in picture.figure.axes] == [(1, 30), (1, 30)]
    assert "NaN" in picture.note


@pytest.mark.parametrize(
    ("value", "level"), [(np.uint8(1), 1 / 255), (np.float32(51), 0.2), (np.float32(1.01), 1)]
)
def test_colours_are_bytes_or_fractions(value, level):
    assert np.allclose(plots.image(np.full((2, 2, 3), value)).axes[0].images[0].get_array(), level)


def test_a_wrong_element_is_named_and_marked(drawn):
    expected = np.arange(12.0).reshape(3, 4)
    got = expected * (1 + 1e-7)
    got[2, 1] = np.nan
    picture = drawn(plots.difference(got, expected))
    assert picture.title == "1 of 12 elements wrong"
    assert "at [2, 1]: got nan, expected 9.0" in picture.note
    assert marked(picture) == [[2, 1]]


def test_one_wrong_element_in_a_million_is_not_lost_between_pixels(drawn):
    expected = np.full(10**6, 2**60)
    got = expected.copy()
    got[777_777] += 1
    assert marked(drawn(plots.difference(got, expected))) == [[0, 777_777 // 5000]]


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (500, 1), (2, 3)])
def test_any_shape_fits(drawn, shape):
    expected = np.ones(shape, np.int32)
    assert marked(drawn(plots.difference(-expected, expected)))


def test_equal_arrays_and_the_plane_with_the_fault(drawn):
    expected = np.zeros((3, 2, 2))
    assert drawn(plots.difference(expected, expected)).title == "All 12 elements as expected"
    got = expected.copy()
    got[2, 0, 1] = 1
    picture = drawn(plots.difference(got, expected))
    assert "plane [2]" in picture.note and marked(picture) == [[0, 1]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.image(np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (lambda: plots.image(np.zeros((0, 2))), "nothing to draw"),
        (lambda: plots.image("a"), "array of numbers"),
        (lambda: plots.image(np.eye(2), titles=["a", "b"]), "one title for each"),
        (lambda: plots.difference(np.zeros(2), np.zeros(3)), r"shape \(2,\), but \(3,\)"),
    ],
)
def test_what_cannot_be_drawn(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()


@pytest.mark.parametrize("row", range(500, 505))
def test_a_thin_line_shows_in_a_large_image(row):
    def pixels(line):
        values = np.zeros((1080, 1920), np.float32)
        values[0, 0], values[row] = 1, line
        plots.image(values).savefig(file := io.BytesIO(), format="rgba")
        return np.frombuffer(file.getvalue(), np.uint8).astype(int)

    assert np.abs(pixels(1) - pixels(0)).max() > 10
