"""One mark for an exercise, from all that happened as the notebook ran. Doubt goes to review."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from labkit.course.exercise import Exercise
from labkit.grading.marking.messages import Checked, Mark, Raised, Step
from labkit.grading.marking.template import Slot
from labkit.grading.marking.transcript import Transcript
from labkit.grading.sandbox.containment import OverLimit, Stopped

#: Such an answer may well have worked on the student's own machine.
_LACKS_A_THING = re.compile(
    r"(Import|ModuleNotFound|FileNotFound|Permission|OS|URL|Connection\w*|CalledProcess|Usage|Memory)Error"
    r"|StdinNotImplementedError|open source file|No such file or directory"
)
#: Such an answer may be right once another cell has run.
_LACKS_A_NAME = re.compile(r"NameError|not defined|[Uu]ntyped global name")
_LOADS_CODE = re.compile(r"%run\b|import\s+\*|\bexec\(")
_SYNTAX = ("SyntaxError", "IndentationError", "TabError")
NOT_ATTEMPTED = Mark(False, "Not attempted: the code is as it was handed out.", is_attempted=False)


class Attempt(NamedTuple):
    check: Checked
    #: None for an untouched stub.
    mark: Mark | None
    #: Made by the student's own check, in the notebook as it is written.
    is_own: bool


class Verdict(NamedTuple):
    mark: Mark
    #: The cells to show with it.
    cells: Sequence[int] = ()


@dataclass(frozen=True)
class Record:
    """All that bears on one exercise."""

    number: int
    exercise: Exercise
    slot: Slot
    cells: Sequence[str]
    #: The notebook as it is written, then the rescue run if there was one.
    runs: Sequence[Transcript]
    attempts: Sequence[Attempt]
    passes_in_saved_output: bool

    @property
    def judged(self) -> list[tuple[Mark, Attempt]]:
        return [(attempt.mark, attempt) for attempt in self.attempts if attempt.mark]

    @property
    def own_verdicts(self) -> list[Mark]:
        """Those of the student's checks that came after all that the answer needs."""
        marks = (mark for mark, attempt in self.judged if attempt.is_own)
        return [mark for mark in marks if not _LACKS_A_NAME.search(mark.message)]

    @property
    def defining_cells(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if self.slot.is_defined_in(cell)]

    @property
    def unreached_checks(self) -> set[int]:
        """The cells that look as if they check this exercise, and made no check."""
        names = "|".join(map(re.escape, (self.exercise.name, self.slot.exercise)))
        call = re.compile(rf"^[^#\n]*check\([^)]{{0,200}}({names})(?!\w)", re.M)
        reached = {attempt.check.cells[-1] for attempt in self.attempts if attempt.check.by == "student"}
        return {at for at, cell in enumerate(self.cells) if call.search(cell)} - reached


def needs_rescue(record: Record) -> bool:
    """Whether a right answer could be hiding behind a failed statement, or a check that is not there."""
    (run,) = record.runs
    if any(mark.passed for mark, _ in record.judged) or run.unfinished:
        return False
    if any(step.exercise == record.number for step in run.stops):
        return False
    # Other errors cut the student's own run short too, so their check's verdict stands.
    is_settled = record.own_verdicts and not record.passes_in_saved_output
    if any(error.cuts_cell_short and (error.is_lack or not is_settled) for error in run.errors):
        return True
    is_out_of_order = any(error.name == "NameError" for error in run.errors)
    return not record.own_verdicts and (record.number in run.defined or is_out_of_order)


def decide(record: Record) -> Verdict:
    verdict = _best_attempt(record) or _without_attempt(record)
    if not verdict.mark.passed and not verdict.mark.needs_review and (doubt := _doubt(record, verdict.mark)):
        seen = verdict.mark.message if verdict.mark.is_attempted else "The grader saw only the stub."
        message = f"{seen} {doubt}"
        return verdict._replace(mark=replace(verdict.mark, message=message, needs_review=True))
    return verdict


def _best_attempt(record: Record) -> Verdict | None:
    """As in the student's progress, an exercise that passed one check is solved."""
    if not record.judged:
        return None

    def rank(item: tuple[Mark, Attempt]) -> tuple[bool, ...]:
        mark, attempt = item
        has_names = not _LACKS_A_NAME.search(mark.message)
        return mark.passed, mark.needs_review, bool(mark.excess), has_names, attempt.is_own

    mark, attempt = max(reversed(record.judged), key=rank)
    was_hindered = any(error.is_lack and error.cuts_cell_short for error in record.runs[0].errors)
    is_explained = record.passes_in_saved_output or was_hindered
    if mark.passed and not attempt.is_own and record.own_verdicts and not is_explained:
        message = (
            f"The notebook's own check fails: {record.own_verdicts[-1].message} "
            "Another version of the answer, which that check was never given, passes."
        )
        mark = Mark(False, message, needs_review=True)
    return Verdict(mark, attempt.check.cells[:-1] or attempt.check.cells)


def _without_attempt(record: Record) -> Verdict:
    run, slot, defining = record.runs[-1], record.slot, record.defining_cells
    stubs = [attempt.check.cells[:-1] for attempt in record.attempts]
    # A stub that was checked is there, whatever else went wrong in its cell.
    suspect = {at for at in defining if not stubs or at not in stubs[-1]}
    for step, stop in run.stops.items():
        if step.exercise == record.number or (step.exercise is None and step.cell in suspect):
            return Verdict(stopped(stop), defining)
    if errors := [
        error for error in run.errors if error.step.cell in suspect and error.name != "CheckFailed"
    ]:
        error = next((error for error in errors if error.is_lack), errors[-1])
        mistake = (
            "a syntax error" if error.name in _SYNTAX else "an exception, or an answer of the wrong kind"
        )
        message = f"The cell that defines the answer raised {_described(error)}"
        return Verdict(Mark(False, message, mistake, needs_review=error.is_lack), [error.step.cell])
    namesake = run.namesakes.get(record.number)
    if stubs and not namesake:
        return Verdict(NOT_ATTEMPTED)
    names = " and ".join(f"`{name}`" for name in sorted(slot.names))
    if stubs:
        message = (
            f"`{record.exercise.variable}` is as it was handed out, and no check was given `{namesake}`."
        )
    elif not any(name in cell for cell in record.cells for name in (record.exercise.name, slot.exercise)):
        message = (
            f"The notebook never defines {names}, and has no check of it. Either those cells were deleted, "
            "or this copy of the lab is older than the exercise. "
            f"If it was not handed out, the instructor can grade with `--without {record.exercise.name}`."
        )
    else:
        message = f"The notebook never defines {names}, nor checks another answer. Was it renamed or deleted?"
    return Verdict(Mark(False, message, needs_review=True), defining)


def stopped(stop: Stopped) -> Mark:
    if isinstance(stop, OverLimit):
        message, mistake = f"The answer was stopped: it {stop}.", "stopped at a limit"
    else:
        message, mistake = f"Python stopped while it ran the answer: it {stop}.", "a crash"
    if not stop.is_certain:
        message += " That happened twice, but a busy machine or another cell may be the cause."
    return Mark(False, message, mistake, needs_review=not stop.is_certain)


def _described(error: Raised) -> str:
    return f"{error.name}: {error.text.rstrip('.')}."


def _lack(record: Record, cells: Container[int]) -> str:
    """Something in these cells that failed here, and may have worked for the student."""
    run = record.runs[0]
    causes = [(error.step, f"raised {_described(error)}") for error in run.errors if error.is_lack]
    causes += [
        (step, f"was left out: it {stop}.") for step, stop in run.stops.items() if step.exercise is None
    ]
    return next((f"{_place(step)} {cause}" for step, cause in causes if step.cell in cells), "")


def _kept_from_check(record: Record, mark: Mark) -> str:
    """The check may have been meant for an answer under another name, which the grader never saw."""
    run, cells = record.runs[0], record.unreached_checks
    errors = [error for error in run.errors if error.step.cell in cells and error.name != "CheckFailed"]
    if own_cause := _lack(record, cells):
        return own_cause
    if not errors:
        return ""
    cause = f"{_place(errors[0].step)} raised {_described(errors[0])}"
    if lack := _lack(record, range(errors[0].step.cell)):
        return f"{cause} {lack}"
    return "" if mark.is_attempted else cause


def _place(step: Step) -> str:
    return f"Line {step.line} of code cell {step.cell + 1}" if step.line else f"Code cell {step.cell + 1}"


def outcome(mark: Mark) -> tuple[bool, ...]:
    """Answers with the same outcome earn the same."""
    return mark.passed, mark.needs_review, bool(mark.excess)


def doubt_in_message(mark: Mark) -> str:
    return "It may have worked on the student's machine." if _LACKS_A_THING.search(mark.message) else ""


def _doubt(record: Record, mark: Mark) -> str:
    """Why a person should look at an answer that failed."""
    if record.passes_in_saved_output:
        return "Yet the notebook's saved output shows its check passing."
    for run in record.runs:
        if run.unfinished:
            return f"The notebook was not run to its end: it {run.unfinished}."
        for step, stop in run.stops.items():
            if step.has_passed and step.exercise == record.number:
                return f"Yet the notebook's own check passes. On the grader's inputs, it {stop}."
            if not stop.is_certain and mark.is_attempted and step.exercise in (None, record.number):
                return f"{_place(step)} was left out: it {stop}. A busy machine may be the cause."
    if doubt := doubt_in_message(mark):
        return doubt
    if _LACKS_A_NAME.search(mark.message):
        return _lack(record, range(len(record.cells)))
    if not record.attempts:
        return ""
    if cause := _kept_from_check(record, mark):
        return f"A check of this exercise was never made. {cause}"
    # A better version may lie in a cell, or in a file, that could not be run here.
    tried = {cell for attempt in record.attempts for cell in attempt.check.cells[:-1]}
    loading = {at for at, cell in enumerate(record.cells) if _LOADS_CODE.search(cell)}
    return _lack(record, loading | set(record.defining_cells) - tried)
