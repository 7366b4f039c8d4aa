"""A lab as the grader needs it: its exercises, and the instructor's copy of its notebook."""

from __future__ import annotations

import functools
import hashlib
import linecache
import sys
import traceback
import types
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.course import catalogue, workspace
from labkit.course.exercise import Exercise
from labkit.grading import notebooks
from labkit.grading.errors import GradingError, NeedsReview


@dataclass(frozen=True)
class Assignment:
    """Plain data, so that it can travel to a fork or to another machine."""

    #: The number of one of the course's labs, or the module name of the instructor's own.
    name: str
    cells: tuple[notebooks.Cell, ...]
    #: The text of the instructor's own file of exercises.
    definitions: str | None = None
    #: The names of exercises that do not count.
    left_out: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return _defined(self.name, self.definitions).title

    @property
    def exercises(self) -> list[Exercise]:
        return [exercise for exercise in self.all_exercises if exercise.name not in self.left_out]

    @property
    def all_exercises(self) -> list[Exercise]:
        return _defined(self.name, self.definitions).exercises

    def without(self, names: Collection[str]) -> Assignment:
        known = [exercise.name for exercise in self.all_exercises]
        if unknown := [name for name in names if name not in known]:
            raise GradingError(f"This lab has no exercise {unknown[0]}. It has {', '.join(known)}.")
        if set(names) == set(known):
            raise GradingError("--without leaves no exercise to grade.")
        return replace(self, left_out=tuple(name for name in known if name in names))


def find(lab: str) -> Assignment:
    """`lab` is a number, or the path of a file of exercises whose notebook has the same name."""
    try:
        if lab.endswith(".py"):
            path = Path(lab)
            if not path.stem.isidentifier():
                raise GradingError(f"A notebook could not import {path.name}. Name it like my_lab.py.")
            definitions = path.read_text(encoding="utf-8-sig")
            assignment = Assignment(path.stem, _cells(path.with_suffix(".ipynb")), definitions)
        else:
            number = catalogue.lab(lab.removeprefix("lab").zfill(2)).number
            notebook = next((workspace.material() / "exercises").glob(f"{number}_*.ipynb"), None)
            if notebook is None:
                raise GradingError(f"This installation has no notebook for lab {number}.")
            assignment = Assignment(number, _cells(notebook))
        _defined(assignment.name, assignment.definitions)
    except OSError as error:
        raise GradingError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (ValueError, workspace.WorkspaceError) as error:
        raise GradingError(str(error)) from error
    return assignment


def _cells(path: Path) -> tuple[notebooks.Cell, ...]:
    try:
        cells = notebooks.code_cells(path.name, path.read_bytes())
    except NeedsReview as error:
        raise GradingError(str(error)) from None
    if cells is None:
        raise GradingError(f"{path} is not a notebook.")
    kept = tuple(cell._replace(output="") for cell in cells if "solution" not in cell.tags)
    if not any("SOLUTION" in cell.source for cell in kept):
        return kept
    # No solution may enter a student's process.
    from labkit.course.stubs import stub

    return tuple(notebooks.Cell(stub(cell.source), cell.tags) for cell in kept)


@functools.cache
def _defined(name: str, definitions: str | None) -> catalogue.Lab:
    if definitions is None:
        return catalogue.lab(name)
    # Under a name of its own, in case the instructor's choice is taken.
    module, file = types.ModuleType(f"labkit_lab_{name}"), f"{name}.py"
    sys.modules[module.__name__] = module
    linecache.cache[file] = (len(definitions), None, definitions.splitlines(True), file)
    try:
        exec(compile(definitions, file, "exec"), vars(module))
    except Exception as error:
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file
        ]
        where = f", line {lines[-1]}" if lines else ""
        raise GradingError(f"{file}{where}: {type(error).__name__}: {error}") from error
    exercises = getattr(module, "EXERCISES", None)
    if not isinstance(exercises, list | tuple) or {type(exercise) for exercise in exercises} != {Exercise}:
        raise GradingError(f"{file} should define EXERCISES, a list of labkit.course.exercise.Exercise.")
    if len({exercise.variable for exercise in exercises}) < len(exercises):
        raise GradingError(f"Two exercises of {file} have the same name after the dot.")
    return catalogue.Lab(name, str(getattr(module, "TITLE", name)), list(exercises))


def seed_of(exercise: Exercise, seed: int) -> int:
    """A host function sees its own inputs, so they must not give away those of the other exercises."""
    return int.from_bytes(hashlib.sha256(f"{seed} {exercise.name}".encode()).digest()[:7], "big")
