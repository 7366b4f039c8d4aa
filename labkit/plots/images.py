"""Arrays as pictures, and where one differs from another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgb
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from labkit.plots import cells
from labkit.plots.captions import counted
from labkit.plots.style import (
    BLUE,
    COLOUR_MAP,
    GREY,
    PURPLE,
    VERMILION,
    Figure,
    footnote,
    new_figure,
    styled,
    title,
)

_MOST_NUMBERS = 256
_MOST_MARKS = 200  # along an axis: few enough for each to get a pixel
_NOT_FINITE = "NaN and infinity are pink."


@styled
def image(
    *arrays: Any, titles: Sequence[str] | str | None = None, cmap: str = COLOUR_MAP, same_scale: bool = True
) -> Figure:
    """Draw host or device arrays side by side: 2-D ones by value, and (rows, columns, 3 or 4) as colours."""
    if not arrays:
        raise TypeError("Give at least one array.")
    hosts = [np.atleast_2d(_on_host(array)) for array in arrays]
    for host in hosts:
        if not (host.ndim == 2 or (host.ndim == 3 and host.shape[2] in (3, 4))) or np.iscomplexobj(host):
            raise ValueError(
                f"An image is a real array of (rows, columns) or (rows, columns, 3 or 4), "
                f"not {host.dtype} of shape {host.shape}."
            )
    titles = [titles] if isinstance(titles, str) else titles or [""] * len(hosts)
    if len(titles) != len(hosts):
        raise ValueError(f"Give one title for each of the {len(hosts)} arrays, not {len(titles)}.")
    figure, panels, inches = _side_by_side([host.shape for host in hosts], 0.9)
    plain = [host for host in hosts if host.ndim == 2]
    common, drawn = _scale(plain), None
    for axes, host, name in zip(panels, hosts, titles, strict=True):
        axes.set_title(name)
        if host.ndim == 3:
            levels = np.nan_to_num(host.astype(np.float32), posinf=0, neginf=0)
            is_bytes = host.dtype.kind in "iu" or levels.max() > 1.5
            colours = np.clip(levels / (255 if is_bytes else 1), 0, 1)
            cells.paint(axes, colours, interpolation="antialiased")
            continue
        drawn = _draw_values(axes, host, common if same_scale else _scale([host]), cmap, inches)
        if not same_scale:
            _colour_bar(axes, drawn)
    if drawn and same_scale:
        _colour_bar(drawn.axes, drawn)
    if not all(np.isfinite(host).all() for host in plain):
        footnote(figure, _NOT_FINITE)
    return figure


@styled
def difference(got: Any, expected: Any, *, rtol: float = 1e-5, atol: float = 1e-8) -> Figure:
    """Draw where a result differs from the expected array. Integers must be equal; NaN matches NaN."""
    got, expected = np.atleast_1d(_on_host(got), _on_host(expected))
    if got.shape != expected.shape:
        raise ValueError(f"The result has shape {got.shape}, but {expected.shape} was expected.")
    is_exact = got.dtype.kind in "biu" and expected.dtype.kind in "biu"
    with np.errstate(all="ignore"):
        wrong = got != expected if is_exact else ~np.isclose(got, expected, rtol, atol, equal_nan=True)
    first = tuple(int(at) for at in np.unravel_index(wrong.argmax(), wrong.shape))
    verdict = f"All {counted(got.size, 'element')} as expected"
    notes = ["Compared exactly." if is_exact else f"Compared with rtol={rtol:g} and atol={atol:g}."]
    if wrong.any():
        verdict = f"{wrong.sum():,} of {counted(got.size, 'element')} wrong"
        notes.insert(0, f"The first is at {list(first)}: got {got[first]!s}, expected {expected[first]!s}.")
    if np.iscomplexobj(got) or np.iscomplexobj(expected):
        got, expected = abs(got), abs(expected)
        notes.append("Magnitudes are drawn.")
    if got.ndim > 2:
        got, expected, wrong = (array[first[:-2]] for array in (got, expected, wrong))
        notes.append(f"The plane {list(first[:-2])} is drawn.")
    if got.ndim == 1:
        figure = _difference_along(got, expected, wrong)
    else:
        figure = _difference_across(got, expected, wrong)
        notes += [] if np.isfinite(got).all() and np.isfinite(expected).all() else [_NOT_FINITE]
    title(figure, verdict)
    footnote(figure, " ".join(notes))
    return figure


def _on_host(array: Any) -> np.ndarray:
    if hasattr(array, "copy_to_host"):
        array = array.copy_to_host()
    elif hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        array = array.get()
    host = np.asarray(array)
    if host.dtype.kind not in "biufc":
        raise TypeError(f"Give an array of numbers, not a {type(array).__name__} of dtype {host.dtype}.")
    if not host.size:
        raise ValueError(f"An array of shape {host.shape} has nothing to draw.")
    return host


def _side_by_side(shapes: list[tuple[int, ...]], margin: float) -> tuple[Figure, Any, float]:
    """Also returns about how wide a panel is, in inches."""
    aspects = [float(np.clip(shape[0] / shape[1], 0.1, 4)) for shape in shapes]
    inches = min((8.1 / len(shapes)) * 0.8, 3 / max(aspects), 6)
    inches = min(inches, max(0.6 * max(shape[1] for shape in shapes), 1.2))
    width = len(shapes) * inches / 0.8 + 1
    figure = new_figure(max(width, 5.5), inches * max(aspects) + margin)
    panels = figure.subplots(1, len(shapes), squeeze=False)[0]
    for axes, aspect in zip(panels, aspects, strict=True):
        axes.set_box_aspect(aspect)
    return figure, panels, inches


def _scale(arrays: list[np.ndarray]) -> Normalize:
    finite = [values for array in arrays if (values := array[np.isfinite(array)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    high = max((float(values.max()) for values in finite), default=1)
    return Normalize(low, high if high > low else low + max(1, abs(low)))


def _draw_values(axes: Axes, values: np.ndarray, scale: Normalize, cmap: str, inches: float) -> Any:
    colours = colormaps[cmap].with_extremes(bad=PURPLE)
    masked = np.ma.masked_invalid(values.astype(float))
    # With more cells than pixels, the nearest alone would lose thin lines.
    interpolation = "antialiased" if max(values.shape) > _MOST_MARKS else "nearest"
    drawn = cells.paint(axes, masked, cmap=colours, norm=scale, interpolation=interpolation)
    if values.size <= _MOST_NUMBERS:
        labels = [
            f"{value:.0f}" if value.is_integer() and abs(value) < 1e6 else f"{value:.3g}"
            for value in masked.data.ravel().tolist()
        ]
        rows, columns = values.shape
        height = inches * (axes.get_box_aspect() or 1) / rows
        if size := cells.font_to_fit(max(map(len, labels)), inches / columns, height):
            backgrounds = colours(scale(masked))
            for (row, column), label in zip(np.ndindex(rows, columns), labels, strict=True):
                cells.write(axes, column, row, label, backgrounds[row, column, :3], size)
    return drawn


def _colour_bar(axes: Axes, drawn: Any) -> None:
    bar = axes.figure.colorbar(drawn, axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8)
    if (drawn.get_array() % 1 == 0).all():
        bar.locator = MaxNLocator(6, integer=True)


def _any_within(wrong: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Shrink a map of faults so that not even a single one falls between two pixels."""
    down, across = (-(-length // _MOST_MARKS) for length in wrong.shape)
    for axis, step in enumerate((down, across)):
        wrong = np.logical_or.reduceat(wrong, np.arange(0, wrong.shape[axis], step), axis)
    return np.where(wrong[..., None], to_rgb(VERMILION), to_rgb(cells.EMPTY)), (down, across)


def _difference_across(got: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> Figure:
    figure, (left, middle, right), inches = _side_by_side([got.shape] * 3, 1.6)
    # Leftovers in a wrong result can be huge, and would flatten the scale.
    scale = _scale([expected])
    _draw_values(left, got, scale, COLOUR_MAP, inches)
    _colour_bar(middle, _draw_values(middle, expected, scale, COLOUR_MAP, inches))
    marks, step = _any_within(wrong)
    cells.paint(right, marks, step=step)
    if max(wrong.shape) <= 32:
        cells.rule(right)
    elif 0 < wrong.sum() <= 20:
        right.plot(
            *np.nonzero(wrong)[::-1], "o", color=VERMILION, fillstyle="none", markersize=9, clip_on=False
        )
    for axes, name in zip((left, middle, right), ("got", "expected", "wrong elements"), strict=True):
        axes.set_title(name)
        axes.set_xlabel("column")
    left.set_ylabel("row")
    return figure


def _difference_along(got: np.ndarray, expected: np.ndarray, wrong: np.ndarray) -> Figure:
    figure = new_figure(height=3.4)
    axes, strip = figure.subplots(2, sharex=True, height_ratios=(8, 1))
    marks, step = _any_within(wrong[None])
    cells.paint(strip, marks, step=step)
    strip.set_yticks([0], ["wrong"])
    strip.set_xlabel("index")
    strip.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    strip.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    size = 6 if got.size <= 100 else 2.5

    def plot(values: np.ndarray, where: np.ndarray, marker: str, label: str, **look: Any) -> None:
        at = np.flatnonzero(where & np.isfinite(values))
        at = at[:: len(at) // 600 + 1]
        if len(at):
            axes.plot(at, values[at].astype(float), marker, label=label, **({"markersize": size} | look))

    plot(expected, np.ones_like(wrong), "o", "expected", color=GREY, fillstyle="none", markeredgewidth=0.6)
    plot(got, ~wrong, ".", "got, right", color=BLUE)
    plot(got, wrong, "x", "got, wrong", color=VERMILION, markersize=max(size, 4))
    if len(at := np.flatnonzero(wrong & ~np.isfinite(got))):
        at = at[:: len(at) // 600 + 1]
        edge = axes.get_xaxis_transform()
        axes.plot(at, np.full(len(at), 0.97), "^", color=PURPLE, transform=edge, label="got NaN or infinity")
    axes.set_ylabel("value")
    axes.tick_params(axis="x", length=0)
    if axes.lines:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    return figure
