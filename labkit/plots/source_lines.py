"""A kernel's source lines, each with its counters."""

from __future__ import annotations

from labkit.plots import captions, selection
from labkit.plots.captions import picture
from labkit.plots.style import BLUE, PALE, Figure, footnote, new_figure
from labkit.vgpu.trace import Trace

_KINDS = ("load", "store", "atomic")
_MOST_LINES = 40
#: The default panels, and the counters that each adds up.
_OVERVIEW = {
    "warp\ninstructions": ["warp_instructions"],
    "global\nsectors": [f"global_{kind}_sectors" for kind in _KINDS],
    "shared\nwavefronts": [f"shared_{kind}_wavefronts" for kind in _KINDS],
    "constant\nreplays": ["constant_replays"],
    "atomic\noperations": ["atomic_operations"],
}


@picture
def lines(trace: Trace, counter: str | None = None) -> Figure:
    """Draw a bar for each source line that ran: of one counter, or by default of the main costs."""
    selection.require_trace(trace)
    if counter is not None and counter not in trace.totals:
        raise ValueError(f"Lines have no counter called {counter!r}. Choose from: {', '.join(trace.totals)}.")
    if not trace.lines:
        raise selection.NoSuchAccess(f"No line of {trace.kernel} ran.")
    recipes = {counter: [counter]} if counter else _OVERVIEW
    columns = {
        title: {line: sum(counts[name] for name in names) for line, counts in trace.lines.items()}
        for title, names in recipes.items()
    }
    columns = {title: values for title, values in columns.items() if counter or any(values.values())}
    totals = {title: sum(values.values()) for title, values in columns.items()}
    by_share = sorted(
        trace.lines, key=lambda line: -max(columns[title][line] / max(totals[title], 1) for title in columns)
    )
    shown = sorted(by_share[:_MOST_LINES])

    labels = captions.listing(shown, 64 if len(columns) <= 3 else 50)
    figure = new_figure(9, 1.35 + 0.2 * len(shown))
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, (title, by_line) in zip(panels, columns.items(), strict=True):
        values = [by_line[line] for line in shown]
        for row in range(0, len(shown), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.45, linewidth=0)
        bars = axes.barh(range(len(shown)), values, 0.7, color=BLUE)
        numbers = [f"{value:,}" if value else "" for value in values]
        for label in axes.bar_label(bars, numbers, padding=2, fontsize=8):
            label.set_in_layout(False)
        inches = (8.6 - 0.072 * len(labels[0])) / len(columns) - 0.1
        room = min(0.8, (0.07 * max(map(len, numbers)) + 0.06) / inches)
        axes.set(xlim=(0, max(*values, 1) / (1 - room)), xticks=[])
        axes.set_title(f"{title}\n{totals[title]:,} in all", fontsize=9, fontweight="normal")
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(length=0)
    panels[0].set_yticks(range(len(shown)), labels, fontdict=captions.CODE)
    panels[0].set_ylim(len(shown) - 0.5, -0.5)
    captions.heading(panels[0], f"What each line of {trace.kernel} costs")
    cut = f" Only the {len(shown)} costliest lines are listed." * (len(shown) < len(by_share))
    footnote(figure, f"{captions.launch_note(trace)} Counts are for the whole launch.{cut}")
    return figure
