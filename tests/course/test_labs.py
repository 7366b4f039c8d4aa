"""Every exercise of every lab. For one lab: pytest tests/course/test_labs.py -k lab02"""

import functools
import linecache
import re
import runpy
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

import labkit
from labkit.course import catalogue, illustration, running
from labkit.course.checking import SEED, CheckFailed
from labkit.course.judging import assess
from labkit.course.labs._teamwork import MANY_BLOCKS, MANY_THREADS
from labkit.course.stubs import student_version
from labkit.runtime.cell_magic import answer_in

ROOT = Path(__file__).parents[2]
LABS = catalogue.numbers()
each_lab = pytest.mark.parametrize("number", LABS, ids=[f"lab{number}" for number in LABS])
NAMES = [exercise.name for number in LABS for exercise in catalogue.lab(number).exercises]
each_exercise = pytest.mark.parametrize("name", NAMES, ids=[f"lab{name}" for name in NAMES])
HOST_CODE_ALONE = ("04.least_seconds", "04.stopwatch", "17.too_hot")
HOST_FUNCTIONS = [
    name for name in NAMES if catalogue.find(name).answer == "function" and name not in HOST_CODE_ALONE
]


def notebook(folder, number):
    (path,) = (ROOT / folder).glob(f"{number}_*.ipynb")
    return nbformat.read(path, 4)


@functools.cache
def answers_in(folder, number):
    """What a notebook hands to labkit.check, by exercise. Cells tagged "try" are not run."""
    found, namespace = {}, {"__name__": "__main__"}
    with pytest.MonkeyPatch.context() as patch, labkit.virtual("h200", quiet=True):
        patch.setitem(vars(labkit), "start", lambda: None)
        patch.setitem(
            vars(labkit), "check", lambda name, answer, launch=None: found.update({name: (answer, launch)})
        )
        for cell in notebook(folder, number).cells:
            if cell.cell_type == "code" and cell.source.startswith("%%cuda"):
                namespace |= answer_in(*cell.source.removeprefix("%%cuda").split("\n", 1))
            elif cell.cell_type == "code" and "try" not in cell.metadata.get("tags", ()):
                file = f"<{folder} {number} {cell.id}>"
                linecache.cache[file] = (len(cell.source), None, cell.source.splitlines(True), file)
                exec(compile(cell.source, file, "exec"), namespace)
    return found


@functools.cache
def other_answers(number):
    with labkit.virtual("h200", quiet=True):
        return runpy.run_path(str(Path(__file__).with_name("answers") / f"lab{number}.py"))["ANSWERS"]


def lab_of(name):
    return name.partition(".")[0]


def with_launch(answer):
    return answer if isinstance(answer, tuple) else (answer, None)


def written_out(name, answer):
    """A program in C++ may be given as changes to the solution: {old text: new text}."""
    if not isinstance(answer, dict):
        return answer
    source, _ = answers_in("solutions", lab_of(name))[name]
    for old, new in answer.items():
        assert old in source, f"The solution of {name} no longer has {old!r}."
        source = source.replace(old, new)
    return source


def check(name, answer):
    answer, launch = with_launch(written_out(name, answer))
    labkit.check(name, answer, launch=launch)


def verdict(name, answer, seed):
    exercise = catalogue.find(name)
    return assess(exercise, running.runner(exercise, *with_launch(written_out(name, answer)), seed), seed)


@each_exercise
def test_the_stub_fails_with_a_message_that_helps(name):
    with pytest.raises(CheckFailed, match=other_answers(lab_of(name))[name]["stub"]):
        check(name, answers_in("exercises", lab_of(name))[name])


@each_exercise
def test_the_solution_passes_with_the_checks_seed_and_another(name):
    solution = answers_in("solutions", lab_of(name))[name]
    check(name, solution)
    failure = verdict(name, solution, SEED + 1).failure
    assert failure is None, failure.message


@each_exercise
def test_other_right_answers_pass(name):
    right = other_answers(lab_of(name))[name]["right"]
    assert right
    for answer in right:
        check(name, answer)


@each_exercise
def test_typical_wrong_answers_fail_for_their_reason(name):
    wrong = other_answers(lab_of(name))[name]["wrong"]
    assert len(wrong) >= 2
    for answer, reason in wrong:
        with pytest.raises(CheckFailed, match=reason):
            check(name, answer)
        # The grader draws other values, and must fail it too.
        failure = verdict(name, answer, SEED + 1).failure
        assert failure, f"With another seed, the answer that fails with {reason!r} passes."
        # A notebook would go on to draw the failure.
        illustration.picture(failure)


@each_exercise
def test_gpu_code_is_checked_for_parallelism(name):
    exercise = catalogue.find(name)
    assert (name in HOST_CODE_ALONE) != any(rule in exercise.budgets for rule in (MANY_THREADS, MANY_BLOCKS))


@pytest.mark.parametrize("name", HOST_FUNCTIONS, ids=[f"lab{name}" for name in HOST_FUNCTIONS])
def test_a_function_that_runs_its_kernels_and_returns_numpys_result_fails(name):
    exercise, (solution, _) = catalogue.find(name), answers_in("solutions", lab_of(name))[name]

    def cases(rng):
        for case in exercise.cases(rng):
            yield replace(case, args={**case.args, "by_numpy": [case.apply(exercise.specification)]})

    def answer(*args):
        solution(*args[:-1])
        return args[-1][0]

    with pytest.raises(CheckFailed, match="do not come from a kernel"):
        labkit.check(replace(exercise, cases=cases), answer)


@each_lab
def test_the_exercise_notebook_is_made_from_the_solution(number):
    cure = f"Run: python scripts/notebooks.py build solutions/{number}_*.ipynb"
    assert notebook("exercises", number) == student_version(notebook("solutions", number)), cure


@each_lab
def test_the_notebook_and_the_definitions_agree(number):
    exercises, cells = catalogue.lab(number).exercises, notebook("solutions", number).cells
    text = "\n".join(cell.source for cell in cells)
    names = [exercise.name for exercise in exercises]
    assert len(names) >= 3
    assert re.findall(r'^labkit\.check\("(.*?)", (\w+)', text, re.M) == [
        (e.name, e.variable) for e in exercises
    ]
    assert re.findall(r'^# labkit\.hint\("(.*?)"\)', text, re.M) == names
    assert re.findall(r"^## .*\((\d+) points?\)$", text, re.M) == [str(e.points) for e in exercises]
    assert sum(cell.source.startswith("**Solution") for cell in cells) >= len(names)
    assert not any("**Solution" in cell.source for cell in notebook("exercises", number).cells)
    assert not any("labkit.check(" in cell.source and "BEGIN SOLUTION" in cell.source for cell in cells)
    assert all(len(exercise.hints) >= 2 and lab_of(exercise.name) == number for exercise in exercises)


def test_every_lab_notebook_has_definitions():
    for folder in ("solutions", "exercises"):
        assert sorted(path.name[:2] for path in (ROOT / folder).glob("*.ipynb")) == LABS


def test_a_quarter_of_the_exercises_are_in_cuda_c():
    exercises = map(catalogue.find, NAMES)
    assert 4 * sum(exercise.is_cpp or exercise.language == "cuda" for exercise in exercises) >= len(NAMES)
