"""The manual's examples run, and its links lead somewhere."""

import linecache
import re
import shlex
from pathlib import Path

import click
import pytest

from labkit.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

#: The names that the pages take as given.
GIVEN = """
import numpy as np
from numba import cuda

import labkit
from labkit import timing
from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats

@cuda.jit
def reverse(a, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i] = a[a.size - 1 - i]

kernel = reverse_by_scattering = reverse_unguarded = reverse_that_copies = reverse
blocks, threads = grid, block = 2, 32
a, b, out, x, y = np.ones((5, 64), np.float32)
timing.save(timing.recorded("matmul"), "my-board/matmul.json")
"""


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


# tests/grading/test_handout.py follows the instructors' example, which is several files.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page, "python") and page.name != "instructors.md"],
    ids=lambda page: page.name,
)
def test_the_python_examples_run(gpu, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-board").mkdir()
    namespace = {"__name__": "__main__"}
    for number, code in enumerate([GIVEN, *examples(page, "python")]):
        file = f"<{page.name} example {number}>"
        linecache.cache[file] = (len(code), None, code.splitlines(True), file)
        exec(compile(code, file, "exec"), namespace)
    assert gpu.findings == []


@each_page
def test_the_commands_and_their_options_exist(page):
    text = page.read_text(encoding="utf-8")
    lines = re.findall(r"^(?:    |.*\| )?labkit ([^#\n]*)", "".join(examples(page, "sh")), re.M)
    lines += re.findall(r"`labkit ([a-z][^`]*)`", text) + re.findall(r"^    labkit (.*)", text, re.M)
    for name, *words in map(shlex.split, lines):
        command = main.get_command(click.Context(main), name)
        assert command, name
        known = {
            option for parameter in command.params for option in parameter.opts + parameter.secondary_opts
        }
        assert {word.strip("[]") for word in words if word.lstrip("[").startswith("--")} <= known, name


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
