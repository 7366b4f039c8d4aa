"""Judging outcomes against an exercise. Nothing here runs or sees an answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from labkit.core.findings import Finding, Location
from labkit.course.exercise import Budget, Case, Exercise, Output, Rule
from labkit.course.host_code import FROM_KERNELS
from labkit.course.outcome import Outcome
from labkit.course.poison import is_poison

Reason = Literal["finding", "crash", "no launch", "language", "input changed", "result", "budget"]
_RESULT = "result"
_LANGUAGES = {"numba": ("python", "Numba"), "cuda": ("cuda", "CUDA C")}


@dataclass(frozen=True, eq=False)
class Failure:
    reason: Reason
    message: str
    outcome: Outcome
    advice: str = ""
    location: Location | None = None
    findings: tuple[Finding, ...] = ()
    #: An array as the answer left it, and as it should be.
    arrays: tuple[np.ndarray, np.ndarray] | None = None
    budget: Budget | Rule | None = None
    #: The relative and the absolute tolerance that the arrays were compared with.
    tolerances: tuple[float, float] = (0, 0)


@dataclass(frozen=True, eq=False)
class Verdict:
    exercise: Exercise
    cases: int
    failure: Failure | None


@runtime_checkable
class _CanSkipKernels(Protocol):
    def without_kernels(self, case: Case) -> Outcome: ...


def assess(exercise: Exercise, run: Callable[[Case], Outcome], seed: int) -> Verdict:
    """Find the smallest case that is wrong; if none is, the largest that is over a budget."""
    cases, over_budget = exercise.make_cases(seed), None
    for case in cases:
        outcome = run(case)
        if failure := judge_result(exercise, outcome):
            return Verdict(exercise, len(cases), failure)
        over_budget = judge_budgets(exercise, outcome) or over_budget
    if exercise.must_launch and outcome.traces and isinstance(run, _CanSkipKernels):
        # A launch alone proves nothing: the host could have done the work beside an idle kernel.
        hollow = map(run.without_kernels, reversed(cases))
        if not any(other.crash or judge_outputs(exercise, other) for other in hollow):
            message = f"Correct, but {FROM_KERNELS.complaint}."
            return Verdict(exercise, len(cases), Failure("no launch", message, outcome, FROM_KERNELS.advice))
    return Verdict(exercise, len(cases), over_budget)


def judge_result(exercise: Exercise, outcome: Outcome) -> Failure | None:
    findings = tuple(
        finding
        for finding in outcome.findings
        if finding.severity == "error" or finding.kind not in exercise.allowed_warnings
    )
    if findings:
        kinds = " and ".join(dict.fromkeys(finding.kind for finding in findings))
        message = f"The virtual GPU found a fault: {kinds}."
        if kinds == "compile":
            message = f"The {'answer' if exercise.is_cpp else 'kernel'} does not compile."
        return Failure("finding", message, outcome, findings=findings)
    if outcome.crash:
        return Failure("crash", outcome.crash.message, outcome, location=outcome.crash.location)
    return _judge_inputs(outcome) or judge_outputs(exercise, outcome) or _judge_launches(exercise, outcome)


def _judge_launches(exercise: Exercise, outcome: Outcome) -> Failure | None:
    # A size of zero, such as no steps, leaves nothing to launch.
    if exercise.must_launch and not outcome.traces and 0 not in outcome.case.sizes.values():
        return Failure(
            "no launch", "Correct, but no kernel was launched.", outcome, "Do the work in a kernel."
        )
    if exercise.language != "any" and not exercise.is_cpp:
        language, title = _LANGUAGES[exercise.language]
        if others := [trace.kernel for trace in outcome.traces if trace.language != language]:
            return Failure("language", f"Correct, but `{others[0]}` should be written in {title}.", outcome)
    return None


def _judge_inputs(outcome: Outcome) -> Failure | None:
    for name, before in outcome.case.inputs.items():
        after = outcome.arrays.get(name)
        if name not in outcome.case.outputs and after is not None and after.tobytes() != before.tobytes():
            advice = "The caller still needs it. Read from it, and write only to the output."
            message = f"The input `{name}` was changed."
            return Failure("input changed", message, outcome, advice, arrays=(after, before))
    return None


def judge_outputs(exercise: Exercise, outcome: Outcome) -> Failure | None:
    case = outcome.case
    results = {name: outcome.arrays[name] for name in case.outputs}
    expected = case.apply(exercise.specification)
    expected = expected if isinstance(expected, tuple) else (expected,)
    returns = len(expected) - len(results)
    if returns < 0 or (returns and not exercise.is_function):
        raise ValueError(
            f"The specification of {exercise.name} should give one value for each of {case.outputs}."
        )
    if returns and outcome.returned is None:
        return Failure(
            "result", "The function returned nothing.", outcome, "End it with `return` and the result."
        )
    if returns == 1:
        results = {_RESULT: outcome.returned} | results
    elif returns:
        if not isinstance(outcome.returned, tuple) or len(outcome.returned) != returns:
            return Failure("result", f"The function should return a tuple of {returns} values.", outcome)
        results = {f"{_RESULT}[{at}]": value for at, value in enumerate(outcome.returned)} | results
    for (name, got), wanted in zip(results.items(), expected, strict=True):
        if wanted is not None and (failure := _compare(exercise, outcome, name, got, wanted)):
            return failure
    return None


def _compare(exercise: Exercise, outcome: Outcome, name: str, got: Any, wanted: Any) -> Failure | None:
    is_free, wanted = np.ma.getmaskarray(wanted), np.ma.getdata(wanted)
    try:
        array = np.asarray(got)
    except ValueError:
        array = np.array(None)
    if name in outcome.case.outputs and array.size == wanted.size == 1:
        wanted = wanted.reshape(array.shape)
    if array.dtype.kind not in "biufc" and array.dtype.kind != wanted.dtype.kind:
        return Failure("result", f"`{name}` is a {type(got).__name__} that does not hold numbers.", outcome)
    if array.shape != wanted.shape:
        return Failure(
            "result", f"`{name}` has shape {array.shape}, and should have {wanted.shape}.", outcome
        )
    if exercise.canonical:
        array, wanted = exercise.canonical(array), exercise.canonical(wanted)
        is_free = np.zeros(wanted.shape, bool)
    if wanted.dtype.kind in "fc":
        is_right = np.isclose(array, wanted, exercise.rtol, exercise.atol, equal_nan=True)
    else:
        is_right = array == wanted
    is_wrong = ~(is_right | is_free)
    if not is_wrong.any():
        return None
    was_poisoned = isinstance(outcome.case.args.get(name), Output) and exercise.answer != "C++ program"
    message, advice = _describe(name, array, wanted, is_wrong, was_poisoned)
    if advice and exercise.is_cpp and name not in exercise.memory:
        advice = f"Is all of `{name}` copied back from the device? The size of a copy is in bytes."
    if exercise.answer == "C++ program" and _looks_rounded(array, wanted):
        advice = 'The values are close. Print more digits, as printf("%.9g") does.'
    # The picture marks every difference, so leave it only those that count.
    arrays, tolerances = (array, np.where(is_wrong, wanted, array)), (exercise.rtol, exercise.atol)
    return Failure("result", message, outcome, advice, arrays=arrays, tolerances=tolerances)


def _looks_rounded(got: np.ndarray, wanted: np.ndarray) -> bool:
    return wanted.dtype.kind == "f" and any(
        np.allclose(got, wanted.astype(float).round(digits), rtol=1e-9, atol=0) for digits in range(1, 7)
    )


def _describe(
    name: str, got: np.ndarray, wanted: np.ndarray, is_wrong: np.ndarray, was_poisoned: bool
) -> tuple[str, str]:
    first = tuple(np.argwhere(is_wrong)[0])
    element = f"`{name}[{', '.join(map(str, first))}]`" if first else f"`{name}`"
    count = int(is_wrong.sum())
    share = f"{count:,} of the {got.size:,} elements of `{name}`"
    if was_poisoned and is_poison(got)[is_wrong].all():
        message = f"{element} was never written"
        if count > 1:
            message = f"{share} were never written, starting with {element}"
        advice = "Which thread should write it, and does that thread exist and get there?"
        if got.dtype.kind == "f":
            advice += " (The output starts as NaN, so adding to it with `+=` may look the same.)"
        return f"{message}.", advice
    message = f"{element} is {_number(got[first])}, and should be {_number(wanted[first])}."
    advice = ""
    is_nan = got.dtype.kind == "f" and np.isnan(got[first])
    if is_nan and was_poisoned and is_poison(got)[first]:
        message = f"{element} was never written."
    elif is_nan:
        advice = "NaN comes from 0 / 0, from infinity less infinity, and from any sum with a NaN in it."
        advice += " The output starts as NaN, so do not add to it with `+=`." * was_poisoned
    return (f"{message} {share} are wrong." if count > 1 else message), advice


def _number(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, np.floating) else str(value)


def judge_budgets(exercise: Exercise, outcome: Outcome) -> Failure | None:
    for budget in exercise.budgets if outcome.case.budgeted else ():
        if isinstance(budget, Rule):
            if not budget.holds(outcome):
                return Failure(
                    "budget", f"Correct, but {budget.complaint}.", outcome, budget.advice, budget=budget
                )
            continue
        used, best = budget.of(outcome.counters), outcome.case.apply(budget.best)
        if used > best * budget.slack:
            line = _costliest_line(budget, outcome)
            where = f", on line {line.line}" if line else ""
            if best and used >= 1.1 * best:
                excess = f"{round(used / best, 1 if used < 10 * best else None):,g} times the {budget.what}"
            else:
                excess = f"too many {budget.what}"
            limit = int(best * budget.slack)
            enough = f" where {best:,.0f} will do" if round(best) < limit else ""
            message = f"Correct, but {excess}{where}: {used:,.0f}{enough}, and the budget is {limit:,}."
            return Failure("budget", message, outcome, budget.advice, line, budget=budget)
    return None


def _costliest_line(budget: Budget, outcome: Outcome) -> Location | None:
    def cost(counts: Counter[str]) -> float:
        try:
            return budget.of(counts)
        except ZeroDivisionError:  # a ratio, on a line that has no part in it
            return 0

    costs = {line: cost(counts) for line, counts in outcome.lines.items() if line.line}
    return max((line for line in costs if costs[line] > 0), key=costs.__getitem__, default=None)
