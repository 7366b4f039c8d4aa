"""`labkit.hint`: one more hint at each call."""

from __future__ import annotations

from collections import Counter

from labkit.course import catalogue, panels
from labkit.course.exercise import Exercise

_asked: Counter[str] = Counter()


def hint(name: str | Exercise) -> None:
    """Show the next hint for an exercise, under those already given. Hints cost no points."""
    exercise = catalogue.find(name)
    _asked[exercise.name] += 1
    shown, total = exercise.hints[: _asked[exercise.name]], len(exercise.hints)
    heading = f"Hint {len(shown)} of {total} for {exercise.name}"
    lines = [f"{number}. {text}" for number, text in enumerate(shown, 1)]
    lines += ["Run this again for the next one."] * (len(shown) < total)
    panels.announce(
        "\n".join([heading, *lines]), panels.panel(panels.BLUE, heading, *map(panels.prose, lines))
    )
