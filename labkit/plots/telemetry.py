"""Temperature, GPU load and clock against time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from matplotlib.axes import Axes

from labkit.boards.telemetry import Alarm, Reading
from labkit.plots.style import BLUE, GREEN, GREY, ORANGE, VERMILION, Figure, footnote, new_figure, styled

_PANELS = (
    ("temperature_c", "Temperature (°C)", VERMILION),
    ("gpu_load_percent", "GPU load (%)", BLUE),
    ("gpu_clock_mhz", "GPU clock (MHz)", GREEN),
)


@styled
def sensors_over_time(readings: Iterable[Reading], alarm: Alarm | None = None) -> Figure:
    """Plot the readings. With `alarm`, draw its two limits and shade the times when it would be on."""
    readings = list(readings)
    if not readings:
        raise ValueError("There are no readings to plot.")
    seconds = [reading.seconds for reading in readings]
    figure = new_figure(height=5.6)
    panels = figure.subplots(len(_PANELS), sharex=True, height_ratios=(3, 2, 2))
    for axes, (name, label, colour) in zip(panels, _PANELS, strict=True):
        values = [getattr(reading, name) for reading in readings]
        # A gap stays a gap; the dots keep a lone reading visible.
        axes.plot(seconds, [math.nan if v is None else v for v in values], ".-", color=colour, markersize=3)
        axes.set_ylabel(label)
        axes.grid(axis="y")
        if all(value is None for value in values):
            axes.set_yticks([])
            axes.text(0.5, 0.5, "not reported", transform=axes.transAxes, ha="center", color=GREY)
    panels[1].set_ylim(-5, 105)
    panels[2].set_ylim(0, panels[2].get_ylim()[1] * 1.1)
    panels[2].set_xlabel("Time (s)")
    figure.align_ylabels()
    if alarm:
        _mark_alarm(panels[0], readings, replace(alarm, is_on=False))

    sources = ", ".join(dict.fromkeys(reading.source or "not stated" for reading in readings))
    sensors = ", ".join(dict.fromkeys(reading.sensor for reading in readings if reading.sensor))
    origin = f"Source: {sources}." + (f" Temperature zone: {sensors}." if sensors else "")
    footnote(figure, origin)
    return figure


def _mark_alarm(axes: Axes, readings: list[Reading], alarm: Alarm) -> None:
    release = alarm.limit_c - alarm.hysteresis_c
    axes.axhline(alarm.limit_c, color=GREY, linestyle="--", linewidth=1, label=f"on at {alarm.limit_c:g} °C")
    axes.axhline(release, color=GREY, linestyle=":", linewidth=1, label=f"off below {release:g} °C")
    axes.fill_between(
        [reading.seconds for reading in readings],
        [float(alarm.update(reading.temperature_c)) for reading in readings],
        step="post",
        transform=axes.get_xaxis_transform(),
        color=ORANGE,
        alpha=0.2,
        linewidth=0,
        label="alarm on",
    )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
