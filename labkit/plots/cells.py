"""Drawing a table of coloured cells."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from labkit.plots.style import INK

#: A cell in which nothing happens.
EMPTY = "#F0F0F0"


def blank(rows: int, columns: int, colour: Any = EMPTY) -> np.ndarray:
    return np.full((rows, columns, 3), to_rgb(colour))


def tint(colour: Any, strength: float) -> tuple[float, float, float]:
    """The colour, mixed with white."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def in_use(colours: Mapping[str, Any], sheet: np.ndarray) -> dict[str, Any]:
    """The entries of a key whose colour some cell has."""
    return {name: colour for name, colour in colours.items() if (sheet == to_rgb(colour)).all(axis=-1).any()}


def paint(
    axes: Axes, colours: np.ndarray, left: int = 0, top: int = 0, step: tuple[int, int] = (1, 1), **look: Any
) -> Any:
    """Put the cell of row r and column c at (c, r). With a `step`, a colour covers several cells."""
    bottom, right = top + colours.shape[0] * step[0], left + colours.shape[1] * step[1]
    look = {"aspect": "auto", "interpolation": "nearest"} | look
    image = axes.imshow(colours, extent=(left - 0.5, right - 0.5, bottom - 0.5, top - 0.5), **look)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=2, labelsize=8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 4, 8, 10]))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return image


def rule(axes: Axes, across: int = 1, width: float = 0.8) -> None:
    """White lines between the rows, and after every `across` columns."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.vlines(np.arange(left, right + 0.1, across), top, bottom, color="white", linewidth=width)
    axes.hlines(
        np.arange(min(top, bottom), max(top, bottom) + 0.1), left, right, color="white", linewidth=width
    )
    axes.set(xlim=(left, right), ylim=(bottom, top))


def write(axes: Axes, x: float, y: float, text: str, background: Any, size: float = 8) -> None:
    """Text in whichever of black and white reads better on the cell."""
    is_light = np.dot(to_rgb(background), (0.3, 0.59, 0.11)) > 0.52
    colour = INK if is_light else "white"
    axes.text(x, y, text, ha="center", va="center_baseline", color=colour, fontsize=size, in_layout=False)


def rows_height(rows: int) -> float:
    """Inches for a table of up to 32 numbered rows."""
    return min(0.34 * rows, max(2.4, 0.135 * rows))


def font_to_fit(characters: int, width: float, height: float) -> float:
    """The font size for text in a cell measured in inches, or 0 if it would be too small to read."""
    size = min(9, 72 * width / (0.66 * characters + 0.35), 72 * height * 0.8)
    return size if size >= 5.3 else 0
