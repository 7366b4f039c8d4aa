"""What every picture of a trace has in common."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread
from numba import cuda

from labkit import plots
from labkit.kernels.images import fill

PICTURES = [plots.threads, plots.sectors, plots.banks, plots.lanes, plots.lines, plots.race, plots.occupancy]
LONG = "a_name_that_goes_on" + "_and_on" * 15


@pytest.mark.parametrize("draw", PICTURES)
def test_awkward_source_fits_on_white_whatever_the_users_settings(drawn, trace_c, draw):
    body = f"__shared__ float s[64]; s[t] = 1; /* $\\frac{{$ */ {LONG}[t * 9] = s[t / 2];"
    trace = trace_c(body, block=33, a=LONG, name=f"{LONG}_kernel")
    with matplotlib.rc_context({"figure.facecolor": "black", "text.color": "white", "text.usetex": True}):
        before = dict(matplotlib.rcParams)
        figure = draw(trace)
        pixels = imread(io.BytesIO(figure._repr_png_()))
        assert dict(matplotlib.rcParams) == before
    assert "virtual NVIDIA H200" in drawn(figure).note
    edges = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    assert (edges == 1).all()
    assert repr(figure) == "<labkit figure>"


@pytest.mark.parametrize("draw", PICTURES)
def test_a_kernel_is_not_a_trace(draw):
    with pytest.raises(TypeError, match=r"labkit\.trace\(kernel"):
        draw(fill)


def test_a_plain_launch_has_counts_to_draw_and_no_accesses(gpu):
    fill[1, (4, 4)](cuda.device_array((4, 4), np.float32))
    assert plots.lines(gpu.traces[-1]).get_suptitle() == "What each line of fill costs"
    with pytest.raises(ValueError, match="kept no accesses"):
        plots.threads(gpu.traces[-1])
