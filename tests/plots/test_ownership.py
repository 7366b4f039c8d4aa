import numpy as np
import pytest

import labkit
from labkit import plots
from labkit.kernels.grids import add_strided
from labkit.kernels.images import fill, fill_volume


def zeros(*shape):
    return np.zeros(shape, np.float32)


def test_ragged_blocks_own_their_elements_of_a_grid_stride_loop(drawn):
    picture = drawn(plots.threads(labkit.trace(add_strided, 3, 10, zeros(70), zeros(70), zeros(70))))
    assert picture.title == "Which block touched each element of out"
    for block in range(3):
        assert list(np.flatnonzero(picture.cells(f"block {block}"))) == [
            i for i in range(70) if i // 10 % 3 == block
        ]
    assert picture.labels[1, 8] == "1"
    assert "out[32]" in picture.rows()


def test_blocks_tile_an_image_and_what_they_miss_is_marked(drawn):
    picture = drawn(plots.threads(labkit.trace(fill, (2, 2), (4, 3), zeros(8, 7))))
    expected = np.zeros((8, 7), bool)
    expected[:3, 4:] = True
    assert (picture.cells("block 1,0") == expected).all()
    assert picture.cells("untouched")[6:].all()
    assert "42 of 56 elements" in picture.note


def test_a_plane_of_a_volume(drawn):
    trace = labkit.trace(fill_volume, (1, 1, 2), (4, 2, 2), zeros(3, 2, 3))
    picture = drawn(plots.threads(trace, by="thread", plane=2))
    assert picture.title.endswith("volume[2]")
    assert picture.labels == {(y, x): f"{x},{y},2" for y in range(2) for x in range(3)}
    with pytest.raises(ValueError, match="plane must be from 0 to 2"):
        plots.threads(trace, plane=3)


def test_one_thread_and_too_many_to_label(drawn):
    assert drawn(plots.threads(labkit.trace(fill, 1, 1, zeros(1, 1)))).labels == {(0, 0): "0"}
    many = drawn(plots.threads(labkit.trace(fill, (2, 2), (16, 16), zeros(32, 32)), by="thread"))
    assert not many.labels
    assert many.axes.child_axes[0].get_ylim() == (0, 1023)


def test_the_faulty_array_is_chosen_and_its_fault_drawn_past_the_end(drawn, trace_c):
    picture = drawn(plots.threads(trace_c("out[t] = a[2020 + t];")))
    assert picture.title.endswith("of a")
    assert list(np.flatnonzero(picture.cells("out of bounds"))) == [2048, 2049, 2050, 2051]


def test_a_wild_access_is_counted_and_does_not_stretch_the_picture(drawn, trace_c):
    picture = drawn(plots.threads(trace_c("out[t ? t : 9000] = 1;")))
    assert "1 of them too far away to draw" in picture.note
    assert picture.cells("untouched").size == 2048


def test_shared_elements_say_how_many_threads_touch_them(drawn, trace_c):
    trace = trace_c(
        "__shared__ float s[4]; if (t < 4) s[t] = t; __syncthreads(); out[t] = s[t % 2];", block=64
    )
    picture = drawn(plots.threads(trace, "s", kind="load"))
    assert picture.labels == dict.fromkeys([(0, 0), (0, 1)], "\N{MULTIPLICATION SIGN}32")
    assert "in shared memory" in picture.title


def test_after_a_read_of_unwritten_memory_the_writes_are_drawn(drawn, trace_c):
    trace = trace_c("__shared__ float s[32]; if (t < 20) s[t] = t; __syncthreads(); out[t] = s[31 - t];")
    picture = drawn(plots.threads(trace))
    assert picture.title.startswith("Which thread wrote each element of s")
    assert list(np.flatnonzero(picture.cells("untouched"))) == list(range(20, 32))


def test_a_truncated_trace_says_so_and_draws_only_what_it_reached(drawn, monkeypatch):
    monkeypatch.setattr("labkit.runtime.tracing.KEPT", 10)
    picture = drawn(plots.threads(labkit.trace(fill, (1, 100), (32, 1), zeros(100, 32))))
    assert "kept only the first 10 requests" in picture.note
    assert picture.axes.images[0].get_array().shape[0] < 100


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"array": "b"}, ValueError, r"no array called 'b'. It touches a \(global\), out"),
        ({"array": np.zeros(2)}, TypeError, "by its name"),
        ({"by": "lane"}, ValueError, "by must be"),
        ({"kind": "read"}, ValueError, "kind must be"),
        ({"warp": 4}, ValueError, "warp=4. Choose from: 0"),
        ({"block": (0, 1)}, ValueError, r"no block \(0, 1\)"),
    ],
)
def test_a_wrong_choice_is_told_what_there_is(trace_c, options, error, message):
    with pytest.raises(error, match=message):
        plots.threads(trace_c("out[t] = a[t];"), **options)
