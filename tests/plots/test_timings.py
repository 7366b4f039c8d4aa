from dataclasses import replace

import matplotlib
import nbformat
import pytest
from matplotlib.text import Text
from nbclient import NotebookClient

from labkit import plots, timing
from labkit.timing import Origin, Time

PLOTS = [plots.ladder, plots.time_against_size, plots.roofline]


@pytest.fixture
def ours():
    return timing.recorded("matmul")


@pytest.fixture
def mine(ours):
    """A board that is ten times slower, and stopped at 1,024."""
    origin = Origin("measured", "My Board")
    rows = tuple(replace(m, time=Time(10 * m.time, origin)) for m in ours.measurements if m.size <= 1024)
    return replace(ours, card=origin.device, measurements=rows)


def words(figure):
    figure.draw_without_rendering()
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_names_every_case_and_origin_and_changes_no_setting(plot, ours, mine):
    before = dict(matplotlib.rcParams.copy())
    text = words(plot(mine, ours))
    for expected in *ours.cases, "measured here on My Board", f"recorded on {ours.card}", ours.date:
        assert expected in text
    assert dict(matplotlib.rcParams.copy()) == before


def test_two_boards_bars_share_a_size_and_a_scale(ours, mine):
    figure = plots.ladder(mine, ours)
    slow, fast = ([bar.get_width() for bar in bars] for bars in figure.axes[0].containers)
    assert "1,024" in words(figure)
    assert slow == pytest.approx([ours["naive", 1024] / ours[case, 1024] for case in ours.cases])
    assert fast == pytest.approx([10 * width for width in slow])


def test_lines_hold_the_times_or_the_rates(ours):
    seconds = [ours["naive", n] for n in ours.sizes]
    assert list(plots.time_against_size(ours).axes[0].lines[0].get_ydata()) == seconds
    figure = plots.time_against_size(ours, y="flops")
    rates = [2 * n**3 / time for n, time in zip(ours.sizes, seconds, strict=True)]
    assert list(figure.axes[0].lines[0].get_ydata()) == pytest.approx(rates)
    assert "TFLOP/s" in words(figure)


@pytest.mark.parametrize("plot", [plots.time_against_size, plots.roofline])
def test_a_short_logarithmic_axis_has_enough_labels(plot, ours):
    rows = [ours.series("naive")[0], ours.series("naive")[1]]
    rows[1] = replace(rows[1], time=Time(30 * rows[0].time, rows[0].time.origin))
    axes = plot(replace(ours, measurements=tuple(rows))).axes[0]
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "log"
    assert sum(low <= tick <= high for tick in axes.get_yticks()) >= 4


def test_the_roofline_puts_each_case_under_the_cards_ceilings(ours):
    *points, roof = plots.roofline(ours, size=1024).axes[0].lines
    assert points[0].get_xydata()[0] == pytest.approx([1024 / 6, 2 * 1024**3 / ours["naive", 1024]])
    (left, low), (ridge, peak), _ = roof.get_xydata()
    assert [low / left, peak / ridge] == pytest.approx([ours.ceilings.bytes_per_second] * 2)
    assert peak == ours.ceilings.flops_per_second


def test_the_roofline_leaves_out_a_case_with_no_arithmetic():
    text = words(plots.roofline(timing.recorded("scan")))
    assert "look-back" in text
    assert "a plain copy" not in text


def test_what_cannot_be_drawn_is_explained(ours):
    with pytest.raises(TypeError, match=r"labkit\.timing\.results.*not str"):
        plots.ladder("matmul")
    with pytest.raises(ValueError, match=r"not timed at 7.*256"):
        plots.ladder(ours, size=7)
    with pytest.raises(ValueError, match="no size at which every case"):
        plots.ladder(ours, timing.recorded("scan"))
    with pytest.raises(ValueError, match="'bandwidth'"):
        plots.time_against_size(ours, y="speed")
    with pytest.raises(ValueError, match="states its flops"):
        plots.roofline(timing.recorded("transpose"))


def test_a_notebook_shows_each_figure_once_with_or_without_pyplot(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    cells = [
        "from labkit import plots, timing\ntimes = timing.recorded('scan')",
        "plots.ladder(times)",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "plots.time_against_size(times)",
        "figure = plots.roofline(times)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, kernel_name="python3").execute()
    pictures = [sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in notebook.cells]
    assert pictures == [0, 1, 1, 1, 0]
