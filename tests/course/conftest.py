import numpy as np
import pytest

from labkit.course import panels, workspace
from labkit.course.exercise import Case, Exercise, Output, floats


@pytest.fixture
def student_folder(tmp_path, monkeypatch):
    """Works in the exercises/ of a student's own copy, and gives that copy."""
    (tmp_path / workspace.MANIFEST).write_text('{"format": 1, "files": {}}')
    (tmp_path / "exercises").mkdir()
    monkeypatch.chdir(tmp_path / "exercises")
    return tmp_path


@pytest.fixture
def shown_html(monkeypatch):
    """The HTML of each panel that a notebook would show."""
    pages = []
    monkeypatch.setattr(panels, "announce", lambda text, as_html: pages.append(as_html))
    return pages


@pytest.fixture
def doubling():
    """Makes an exercise that doubles a vector, with any field replaced."""

    def cases(rng):
        for n in (40, 3, 9):
            yield Case({"n": n}, {"a": floats(rng, n), "out": Output(n, np.float32)}, 2, 32)

    fields = {"points": 2, "hints": ["one", "two"], "specification": lambda a: 2 * a, "cases": cases}
    return lambda name="99.double", **changes: Exercise(name, **(fields | changes))
