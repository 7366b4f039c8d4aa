"""The one look of every plot. The user's own matplotlib settings are left alone.

@styled
def my_plot(...) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    ...
    return figure
"""

from __future__ import annotations

import io
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib
import matplotlib.figure
from cycler import cycler
from matplotlib.axes import Axes

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
INK = "#222222"
GREY = "#666666"
PALE = "#E4E4E4"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, INK, YELLOW)
# Series differ in shape as well, so that they survive a black and white print.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
COLOUR_MAP = "viridis"

#: Inches of white around a figure, which a dark theme would otherwise crowd.
MARGIN = 0.12

_SETTINGS: dict[Any, Any] = {
    # An opaque background keeps the text readable in a dark theme.
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "figure.dpi": 100,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.constrained_layout.w_pad": MARGIN,
    "figure.constrained_layout.h_pad": 0.06,
    # Plots quote the user, and a $ in a name or in source is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "DejaVu Sans",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "normal",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": PALE,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "image.cmap": COLOUR_MAP,
}

_P = ParamSpec("_P")
_R = TypeVar("_R")


def styled(draw: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a plotting function with labkit's settings in force."""

    @wraps(draw)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with matplotlib.rc_context(_SETTINGS):
            return draw(*args, **kwargs)

    return wrapper


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not know of, so a notebook shows it once: as a cell's value."""

    def draw(self, renderer: Any) -> None:
        # matplotlib makes most ticks only now.
        with matplotlib.rc_context(_SETTINGS):
            super().draw(renderer)

    def __repr__(self) -> str:
        # nbval compares this text, and a figure's size depends on the fonts and on what was measured.
        return "<labkit figure>"

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=self.dpi, facecolor=self.get_facecolor())
        return picture.getvalue()


@styled
def new_figure(width: float = 8.0, height: float = 4.2) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def title(figure: Figure, text: str) -> None:
    """The headline, at the figure's left edge."""
    columns = int(figure.get_figwidth() * 10.2)
    left = MARGIN / figure.get_figwidth()
    figure.suptitle(textwrap.fill(text, columns), x=left, ha="left", fontsize=11, fontweight="bold")


def footnote(figure: Figure, text: str) -> None:
    """Small print under the plot, wrapped to its width, with room made for it."""
    columns = int(figure.get_figwidth() * 15.5)
    lines = [textwrap.fill(line, columns) for line in text.splitlines()]
    left = MARGIN / figure.get_figwidth()
    figure.supxlabel("\n".join(lines), x=left, ha="left", fontsize=8, color=GREY, linespacing=1.35)


def fit(figure: Figure, axes: Axes, height: float, width: float | None = None) -> None:
    """Give the only axes a size in inches, and the figure the height that it and its captions need."""
    engine = figure.get_layout_engine()
    assert engine
    figure.set_figheight(height + 4)
    engine.execute(figure)
    figure.set_figheight(figure.get_figheight() + height - axes.bbox.height / figure.dpi)
    engine.execute(figure)
    figure.set_layout_engine(None)
    if width is not None:
        box = axes.get_position()
        axes.set_position((box.x0, box.y0, min(box.width, width / figure.get_figwidth()), box.height))
        if axes.xaxis.label.get_window_extent().width > axes.bbox.width:
            axes.xaxis.label.set(x=0, ha="left")
