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

_SETTINGS: dict[Any, Any] = {
    # An opaque background keeps the text readable in a dark theme.
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "figure.dpi": 100,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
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

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=self.dpi, facecolor=self.get_facecolor())
        return picture.getvalue()


@styled
def new_figure(width: float = 8.0, height: float = 4.2) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def footnote(figure: Figure, text: str) -> None:
    """Small print under the plot, wrapped to its width, with room made for it."""
    columns = int(figure.get_figwidth() * 15)
    lines = [textwrap.fill(line, columns) for line in text.splitlines()]
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=8, color=GREY)
