import runpy
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from nbformat import v4

ROOT = Path(__file__).parents[2]
script = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "notebooks.py")))
DRAFT = """\
# %% [markdown]
# # Title
#
#     indented

# %% tags=["try"]
# Why.
x = 1

# %%
x

# %%
x
"""


def test_a_draft_survives_the_round_trip():
    notebook = script.from_draft(DRAFT)
    assert [cell.source for cell in notebook.cells] == ["# Title\n\n    indented", "# Why.\nx = 1", "x", "x"]
    assert script.to_draft(notebook) == DRAFT


def test_cells_have_distinct_ids_and_keep_them_when_another_changes():
    before, after = ([c.id for c in script.from_draft(text).cells] for text in (DRAFT, f"# %%\nnew\n{DRAFT}"))
    assert len(set(before)) == 4
    assert after[1:] == before


@pytest.mark.parametrize("text", ["", "x = 1\n# %%\ny\n", "# %%\nx\n# %% [markdwon]\n# Text\n"])
def test_a_malformed_draft_is_refused(text):
    with pytest.raises(click.ClickException, match="# %%"):
        script.from_draft(text)


def test_an_output_with_a_local_path_is_refused():
    cell = v4.new_code_cell("f()", outputs=[v4.new_output("stream", text=f"{ROOT}/labkit/x.py")])
    with pytest.raises(click.ClickException, match="local path"):
        script.tidy(v4.new_notebook(cells=[cell]))


def test_a_generated_lab_is_not_built_over():
    result = CliRunner().invoke(script.main, ["build", str(ROOT / "exercises" / "01_hello_cuda.ipynb")])
    assert result.exit_code == 2
    assert "Build solutions/01_hello_cuda.ipynb instead" in result.output
