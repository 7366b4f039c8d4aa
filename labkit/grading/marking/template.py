"""What the instructor's copy of a lab says: how it opens, where each answer is, and what its stub is."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

from labkit.course.cpp import source as cpp
from labkit.course.exercise import Exercise
from labkit.grading.assignment import Assignment
from labkit.grading.errors import GradingError

_ANSWER_OPTION = re.compile(r"""(?:^|\s)--answer[ =]+["']?(\w+)""")


@dataclass(frozen=True)
class Slot:
    """One exercise's place in the notebook."""

    #: The arguments of the instructor's call of `labkit.check`, as source.
    exercise: str
    answer: str
    launch: str
    #: The variables in `answer` and `launch`.
    names: frozenset[str]
    #: For those and the helpers given with them, the essence of each statement that binds one.
    stubs: dict[str, set[str]]
    #: The stub of a C++ answer.
    source: str = ""

    def is_stub(self, answer: cpp.Source) -> bool:
        return len(answer.files) == 1 and cpp.essence(answer.text) == cpp.essence(self.source)

    def is_defined_in(self, source: str) -> bool:
        """By the look of the text, since the cell may not even parse."""
        names = "|".join(self.names)
        before = r"\bdef\s+|\bimport\b.*\b|--answer[ =]+"
        return bool(re.search(rf"({before})({names})\b|^\s*({names})\s*=(?!=)", source, re.M))


@dataclass(frozen=True)
class Template:
    #: The cells before the first answer: they start labkit and import what the lab uses.
    opening: list[str]
    slots: list[Slot]
    #: Cells such as `%%writefile`, which may hold a stub that no variable shows.
    magic_cells: list[str]


def essence(statement: ast.stmt) -> str:
    """What is left without comments and layout, also the layout of CUDA C in a string."""
    return re.sub(r"\s|\\[nrt]", "", ast.dump(statement))


def read(assignment: Assignment) -> Template:
    sources = [cell.source for cell in assignment.cells if "try" not in cell.tags]
    cells = [_parse(source) for source in sources]
    every = {exercise: _slot(exercise, cells) for exercise in assignment.all_exercises}
    slots = [every[exercise] for exercise in assignment.exercises]
    # An exercise that is left out is still no part of the opening.
    answers = {name for slot in every.values() for name in slot.names}
    first = next(at for at, cell in enumerate(cells) if any(_bound(item) & answers for item in cell))
    magic_cells = [source for source in sources if re.match(r"\s*%%(?!cuda\b)", source)]
    return Template(sources[:first], slots, magic_cells)


def _parse(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(TransformerManager().transform_cell(source)).body
    except SyntaxError:
        return []  # A cell that the student is to complete.


def cpp_answer(statement: ast.stmt | None) -> dict[str, str]:
    """The name and the source, if this is what IPython makes of a `%%cuda --answer` cell."""
    match statement:
        case ast.Expr(
            ast.Call(
                ast.Attribute(attr="run_cell_magic"),
                [ast.Constant("cuda"), ast.Constant(str(line)), ast.Constant(str(cell))],
            )
        ):
            return dict.fromkeys(_ANSWER_OPTION.findall(line)[-1:], cell)
    return {}


def _bound(statement: ast.stmt) -> set[str]:
    if answer := cpp_answer(statement):
        return set(answer)
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    inner = (node for node in ast.walk(statement) if isinstance(node, ast.FunctionDef))
    return {node.id for node in nodes if isinstance(node.ctx, ast.Store)} | {node.name for node in inner}


def _used(*trees: ast.AST) -> set[str]:
    nodes = [node for tree in trees for node in ast.walk(tree)]
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - parameters


def _checks(statements: Sequence[ast.stmt], exercise: Exercise) -> Iterator[tuple[ast.expr, ...]]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "check":
            given = dict(zip(("name", "answer"), node.args, strict=False))
            given |= {word.arg: word.value for word in node.keywords if word.arg}
            if (name := given.get("name")) and (answer := given.get("answer")):
                is_text = isinstance(name, ast.Constant)
                if ast.literal_eval(name) == exercise.name if is_text else exercise.variable in _used(answer):
                    yield name, answer, given.get("launch", ast.Constant(None))


def _slot(exercise: Exercise, cells: list[list[ast.stmt]]) -> Slot:
    statements = [statement for cell in cells for statement in cell]
    defined = {name for statement in statements for name in _bound(statement)}
    for name, answer, launch in reversed(list(_checks(statements, exercise))):
        names = {used for used in _used(answer, launch) if used in defined or not hasattr(builtins, used)}
        if names and names <= defined:
            given = [item for cell in cells if any(_bound(item) & names for item in cell) for item in cell]
            while more := [item for item in statements if item not in given and _bound(item) & _used(*given)]:
                given += more
            stubs: dict[str, set[str]] = {}
            for statement in given:
                for bound in _bound(statement):
                    stubs.setdefault(bound, set()).add(essence(statement))
            sources = {key: text for statement in given for key, text in cpp_answer(statement).items()}
            if exercise.is_cpp and ast.unparse(answer) not in sources:
                continue
            parts = ast.unparse(name), ast.unparse(answer), ast.unparse(launch)
            return Slot(*parts, frozenset(names), stubs, sources.get(parts[1], ""))
    how = f" in a cell that starts with `%%cuda --answer {exercise.variable}`" * exercise.is_cpp
    raise GradingError(
        f"The lab's notebook must define `{exercise.variable}`{how}, and pass it to labkit.check "
        f"for {exercise.name}."
    )
