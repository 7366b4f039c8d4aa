import json

import pytest

from labkit.grading.errors import NeedsReview
from labkit.grading.notebooks import code_cells

CODE = "x = 'é'\ny = 2"
MODERN = {"cells": [{"cell_type": "markdown", "source": "no"}, {"cell_type": "code", "source": CODE}]}
TEXT = json.dumps(MODERN, indent=1, ensure_ascii=False)
OLD = {"nbformat": 3, "worksheets": [{"cells": [{"cell_type": "code", "input": CODE.splitlines(True)}]}]}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").replace("\\n", "\\r\\n").encode(),
        json.dumps(OLD).encode(),
    ],
    ids=["plain", "BOM", "UTF-16", "CRLF", "nbformat 3"],
)
def test_the_code_is_the_same_however_it_was_saved(content):
    assert [cell.source for cell in code_cells("Copy of lab (1).ipynb.txt", content)] == [CODE]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!doctype html>", "is a web page"),
        (TEXT.encode()[:-20], "damaged or cut short at line"),
        (b'{"cells": [1]}', "not laid out as a notebook"),
        (b'{"cells": ' + b"[" * 100_000, "not laid out as a notebook|damaged"),
    ],
    ids=["empty", "page", "cut", "odd", "deep"],
)
def test_an_unreadable_notebook_names_the_cause(content, cause):
    with pytest.raises(NeedsReview, match=cause):
        code_cells("lab.ipynb", content)


def test_another_kind_of_file_is_no_notebook():
    assert code_cells("report.pdf", b"%PDF\xff\x00") is None
