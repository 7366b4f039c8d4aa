import numpy as np
import pytest
from numba import cuda

import labkit
from labkit.kernels.transfers import halve
from labkit.plots.memory_traffic import traffic

N = 256


def run(board, kind):
    with labkit.virtual(board) as gpu:
        if kind == "copied":
            values = cuda.to_device(np.ones(N, np.float32))
        else:
            values = getattr(cuda, f"{kind}_array")(N, np.float32)
        halve[1, N](values, values)
    return gpu


def test_bars_split_the_bytes_by_what_moves_them():
    runs = {
        "copied within one DRAM": run("tx2", "copied"),
        "copied over a link": run("t4", "copied"),
        "mapped $": run("tx2", "mapped"),
        "managed $": run("tx2", "managed"),
        "managed on Thor": run("thor", "managed"),
    }
    figure = traffic(runs, per=(N, "item"))
    widths = [[bar.get_width() for bar in bars] for bars in figure.axes[0].containers]
    assert widths == [[8, 4, 0, 0, 0], [8, 8, 0, 8, 0], [0, 0, 8, 0, 8]]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_what_cannot_be_drawn_is_named(gpu):
    with pytest.raises(TypeError, match="Give a dictionary"):
        traffic(gpu)
    with pytest.raises(ValueError, match="Nothing was copied or launched"):
        traffic({"idle": gpu})
    with pytest.raises(ValueError, match="above zero"):
        traffic({"idle": gpu}, per=(0, "pixel"))
