"""The rules that keep the engine easy to extend."""

import ast
import re
from pathlib import Path

import pytest

from labkit import vgpu
from labkit.vgpu.checks.faults import Problem
from labkit.vgpu.engine import entry
from labkit.vgpu.explain.problems import EXPLANATIONS
from labkit.vgpu.isa.micro_op import MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state.records import Launch

ROOT = Path(vgpu.__file__).parent
SOURCES = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in ROOT.rglob("*.py")}
PARTS = [
    *(
        "ptx",
        "isa",
        "lower",
        "compiler",
        "state",
        "heap",
        "textures",
        "memory",
        "module",
        "plan",
        "checks",
        "engine_cache",
        "engine",
    ),
    *("host", "explain", "execution", "launch", "debug"),
]


def imports(text):
    """Dotted names within labkit.vgpu."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("labkit.vgpu"):
            yield from (f"{node.module}.{alias.name}".split(".")[2:] for alias in node.names)


def test_a_part_imports_only_those_before_it():
    for path, text in SOURCES.items():
        for name in imports(text):
            assert PARTS.index(name[0]) <= PARTS.index(path.parts[0].removesuffix(".py")), (path, name)


def test_the_engine_knows_the_checks_only_by_their_hooks():
    names = [name for path, text in SOURCES.items() if path.parts[0] == "engine" for name in imports(text)]
    assert {name[1] for name in names if name[0] == "checks"} == {"hooks"}


def test_every_check_of_an_access_has_a_say_in_a_permit():
    tree = ast.parse(SOURCES[Path("checks/hooks.py")])
    checks = {path.stem for path in SOURCES if path.parts[0] == "checks"}

    def named_in(*events):
        nodes = [node for item in tree.body if getattr(item, "name", "") in events for node in ast.walk(item)]
        return checks & {getattr(node, "id", getattr(node, "attr", "")) for node in nodes}

    called = named_in("on_request", "count_request", "on_access", "after_access")
    assert {"races", "bounds"} <= called <= named_in("grant", "on_permitted")


def test_a_change_to_any_compiled_code_or_record_rebuilds_the_engine():
    hashed = {path.relative_to(ROOT) for pattern in entry.SOURCES for path in ROOT.glob(pattern)}
    compiled = {path for path, text in SOURCES.items() if re.search("@(compiled|inlined|record)", text)}
    assert compiled and compiled <= hashed


def test_no_logic_rests_on_the_order_of_an_enum():
    enums = {name for text in SOURCES.values() for name in re.findall(r"class (\w+)\(IntEnum\)", text)}
    member = rf"\b({'|'.join(enums)})\.[A-Z]\w*"
    ordering = re.compile(rf" [<>]=? {member}|{member}(\.value)? [<>]=? ")
    assert ordering.search("if op <= Op.SELECT:")
    assert [path for path, text in SOURCES.items() if ordering.search(text)] == []


def test_the_table_and_the_encoding_name_the_same_fields():
    common = {"op", "unit", "guard", "guard_flip", "result_mask", "breakpoint", "site"}
    common |= {"variant", "step", "run_end", "is_uncounted"}
    named = {name for op in Op for name in (*op.results, *op.inputs, *op.attributes)}
    assert named | common == {name for name, _ in MicroOp._fields_}


def test_every_operation_is_lowered_to_and_executed():
    def named_in(*parts):
        text = "".join(text for path, text in SOURCES.items() if path.parts[0] in parts)
        return {Op[name] for name in re.findall(r"\bOp\.([A-Z]\w*)", text)}

    assert named_in("lower") == set(Op)
    assert named_in("engine", "host") == set(Op) - {Op.NOP}


def test_every_problem_has_an_explanation():
    assert set(EXPLANATIONS) == set(Problem)


def test_a_misspelt_field_is_an_error():
    with pytest.raises(AttributeError, match="grid_z"):
        Launch(grid_z=1)
    with pytest.raises(AttributeError, match="residnet"):
        Launch().schedule.residnet = 1
