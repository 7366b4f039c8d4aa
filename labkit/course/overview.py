"""`labkit.course.progress`: the student's progress through every lab."""

from __future__ import annotations

import html

from labkit.course import catalogue, panels, records

_MARKS = {
    "solved": "\N{CHECK MARK}",
    "tried": "\N{BLACK CIRCLE}",
    "new": "\N{WHITE CIRCLE}",
    "unreadable": "?",
}
_KEY = ", ".join(f"{_MARKS[state]} {state}" for state in ("solved", "tried", "new"))


def progress() -> None:
    """Show which exercises you have solved, lab by lab."""
    rows, notes, earned, possible = [], [], 0, 0
    for lab in map(catalogue.lab, catalogue.numbers()):
        marks, points = [], 0
        for exercise in lab.exercises:
            try:
                state: str = records.state(exercise.name)
            except records.RecordError as error:
                state = "unreadable"
                notes.append(str(error))
            marks.append(f"{_MARKS[state]}\N{NO-BREAK SPACE}{exercise.variable}")
            points += exercise.points * (state == "solved")
        most = sum(exercise.points for exercise in lab.exercises)
        rows.append((f"{lab.number} {lab.title}", f"{points} of {most}", ", ".join(marks)))
        earned, possible = earned + points, possible + most
    if records.folder() is None:
        notes.append(
            "These are the course's originals, so no progress is kept. `labkit lab` makes your own copy."
        )
    heading = f"{earned} of {possible} points ({_KEY})"
    text = [heading, *(f"{lab:<30} {points:>8}  {marks}" for lab, points, marks in rows), *notes]
    cells = ("".join(f'<td style="text-align:left">{html.escape(cell)}</td>' for cell in row) for row in rows)
    table = f'<table style="margin:0">{"".join(f"<tr>{row}</tr>" for row in cells)}</table>'
    panels.announce("\n".join(text), panels.panel(panels.BLUE, heading, table, *map(panels.prose, notes)))
