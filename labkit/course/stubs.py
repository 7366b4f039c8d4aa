"""The student's version of a lab, made from its solution.

    # BEGIN SOLUTION
    what students must write
    # INSTEAD OF
    # what they start from (optional)
    # END SOLUTION

In CUDA C the markers start with //. A cell tagged "solution" is left out.
"""

from __future__ import annotations

import copy
import re

from nbformat import NotebookNode

_BLOCK = re.compile(
    r"^(?P<indent> *)(?P<comment>#|//) BEGIN SOLUTION\n(?P<body>.*?)^ *(?P=comment) END SOLUTION$",
    re.MULTILINE | re.DOTALL,
)
_MARKER = re.compile(r"^.*((?i:\b(BEGIN|END) +SOLUTION)|(#|//) *INSTEAD OF).*$", re.MULTILINE)
_EMPTY = {"#": "pass  # Your code goes here.", "//": "// Your code goes here."}


def student_version(solution: NotebookNode) -> NotebookNode:
    notebook = copy.deepcopy(solution)
    notebook.cells = [cell for cell in notebook.cells if "solution" not in cell.metadata.get("tags", ())]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(source=stub(cell.source), outputs=[], execution_count=None)
    return notebook


def stub(source: str) -> str:
    return _without_markers(_BLOCK.sub(_replacement, source))


def _without_markers(text: str) -> str:
    if stray := _MARKER.search(text):
        raise ValueError(f"This solution marker has no partner, or is misspelt: {stray[0].strip()}")
    return text


def _replacement(block: re.Match[str]) -> str:
    indent, comment = block["indent"], block["comment"]
    solution, marker, given = block["body"].partition(f"{comment} INSTEAD OF\n")
    _without_markers(solution)
    if not marker:
        return indent + _EMPTY[comment]
    return re.sub(rf"^( *){comment} ?", r"\1", given, flags=re.MULTILINE).rstrip()
