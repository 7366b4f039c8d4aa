"""The words around a picture: titles, keys and the names of threads and lines."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from labkit.plots.style import GREY, styled
from labkit.vgpu.findings import Location, Triple
from labkit.vgpu.trace import Trace

TIMES = "\N{MULTIPLICATION SIGN}"
VERBS = {"load": "reads", "store": "writes", "atomic": "atomically updates"}
CODE = {"family": "monospace", "size": 8.5}

_P = ParamSpec("_P")
_R = TypeVar("_R")


def picture(draw: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `styled`, for a plot that quotes the user: a $ in a name or in source is not mathematics."""

    @wraps(draw)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
            return draw(*args, **kwargs)

    return styled(wrapper)


def heading(axes: Axes, title: str, code: str = "") -> None:
    """A title at the figure's left edge, and under it a line of source."""
    figure = axes.figure
    columns = int(figure.bbox.width / figure.dpi * 10.8)
    figure.suptitle(textwrap.fill(title, columns), x=0.01, ha="left", fontsize=11, fontweight="bold")
    if code:
        axes.set_title(code, fontdict={**CODE, "weight": "normal"})


def key(axes: Axes, colours: Mapping[str, object], extra: Iterable[object] = (), columns: int = 4) -> None:
    """A legend under the axes and their label."""
    patches = [
        Patch(facecolor=colour, edgecolor=GREY, linewidth=0.4, label=label)  # type: ignore[arg-type]
        for label, colour in colours.items()
    ]
    drop = 36 if axes.get_xlabel() else 8
    below = matplotlib.transforms.offset_copy(axes.transAxes, axes.get_figure(), y=-drop, units="points")  # type: ignore[arg-type]
    axes.legend(
        handles=[*patches, *extra],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=below,
        ncols=columns,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.2,
        columnspacing=1.4,
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quote(location: Location, width: int = 80) -> str:
    if not location.line:
        return "(no source line)"
    return shortened(f"line {location.line}: {location.text.strip()}", width)


def listing(locations: list[Location], width: int) -> list[str]:
    """Numbered source lines of one length, so that they keep their indentation as tick labels."""
    texts = [location.text.expandtabs(4).rstrip() for location in locations]
    margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    digits = len(str(max(location.line for location in locations)))
    rows = [
        shortened(f"{at.line:>{digits}}  {text[margin:]}" if at.line else "(no source line)", width)
        for at, text in zip(locations, texts, strict=True)
    ]
    return [row.ljust(max(map(len, rows))) for row in rows]


def dimensions(shape: Triple) -> int:
    return max((axis for axis, length in enumerate(shape) if length > 1), default=0) + 1


def position(number: int, shape: Triple) -> Triple:
    """The x, y and z of a block or thread, from its number."""
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


def coordinate(at: Triple, shape: Triple) -> str:
    return str(at[0]) if dimensions(shape) == 1 else str(tuple(at[: dimensions(shape)]))


def block_name(trace: Trace, block: int) -> str:
    return f"block {coordinate(position(block, trace.grid), trace.grid)}"


def launch_note(trace: Trace) -> str:
    grid, block = (
        f" {TIMES} ".join(f"{length:,}" for length in shape[: dimensions(shape)])
        + f" {noun}{'s' * (math.prod(shape) > 1)}"
        for shape, noun in ((trace.grid, "block"), (trace.block, "thread"))
    )
    stopped = "" if trace.completed else " The launch was stopped before its end."
    return f"{trace.kernel}: {grid} of {block}, on a virtual {trace.board.title}.{stopped}"


def truncation_note(trace: Trace) -> str:
    if not trace.truncated:
        return ""
    return (
        f"\nThe trace is truncated: it kept only the first {len(trace.requests):,} requests. "
        "Trace a smaller launch to see them all."
    )
