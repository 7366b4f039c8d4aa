import pytest
from nbformat import v4

from labkit.course.stubs import stub, student_version


@pytest.mark.parametrize(
    ("solution", "expected"),
    [
        (
            "def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION",
            "def f():\n    pass  # Your code goes here.",
        ),
        ("{\n  // BEGIN SOLUTION\n  x = 1;\n  // END SOLUTION\n}", "{\n  // Your code goes here.\n}"),
        (
            "  # BEGIN SOLUTION\n  good\n  # INSTEAD OF\n  # if a:\n  #     b  # why\n  # END SOLUTION\nend",
            "  if a:\n      b  # why\nend",
        ),
        (
            "# BEGIN SOLUTION\na\n# END SOLUTION\nkept\n# BEGIN SOLUTION\nb\n# END SOLUTION",
            "pass  # Your code goes here.\nkept\npass  # Your code goes here.",
        ),
    ],
)
def test_a_solution_gives_way_to_its_stub(solution, expected):
    assert stub(solution) == expected


@pytest.mark.parametrize(
    "solution",
    [
        "# BEGIN SOLUTION\nsecret",
        "secret\n# END SOLUTION",
        "#BEGIN SOLUTION\nsecret\n#END SOLUTION",
        "# Begin solution\nsecret\n# End solution",
        "# BEGIN SOLUTION\nsecret\n// END SOLUTION",
        "# BEGIN SOLUTION\nsecret\n# BEGIN SOLUTION\nsecret\n# END SOLUTION",
        "# BEGIN SOLUTION\nsecret\n#INSTEAD OF\n# bug\n# END SOLUTION",
    ],
)
def test_a_slip_in_a_marker_is_refused(solution):
    with pytest.raises(ValueError, match=r"(?i)solution"):
        stub(solution)


def test_students_get_no_solution_no_explanation_and_no_output():
    answer = v4.new_code_cell(
        "# BEGIN SOLUTION\nsecret\n# END SOLUTION",
        execution_count=1,
        outputs=[v4.new_output("stream", text="secret")],
    )
    explanation = v4.new_markdown_cell("secret", metadata={"tags": ["solution"]})
    solution = v4.new_notebook(cells=[v4.new_markdown_cell("Task"), answer, explanation])
    lab = student_version(solution)
    assert [cell.source for cell in lab.cells] == ["Task", "pass  # Your code goes here."]
    assert "secret" not in str(lab)
    assert lab.cells[1].execution_count is None
    assert len(solution.cells) == 3 and solution.cells[1].outputs
