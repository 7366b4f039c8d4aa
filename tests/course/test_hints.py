import pytest

import labkit


def test_each_call_adds_a_hint_until_there_are_no_more(doubling, capsys):
    exercise = doubling("99.staged")
    shown = []
    for _ in range(3):
        labkit.hint(exercise)
        shown.append(capsys.readouterr().out.splitlines())
    assert shown[0] == ["Hint 1 of 2 for 99.staged", "1. one", "Run this again for the next one."]
    assert shown[1] == shown[2] == ["Hint 2 of 2 for 99.staged", "1. one", "2. two"]


def test_exercises_keep_their_own_count(doubling, capsys):
    labkit.hint(doubling("99.first"))
    labkit.hint(doubling("99.second"))
    assert "Hint 1 of 2 for 99.second" in capsys.readouterr().out


def test_code_in_a_hint_is_marked_and_escaped(doubling, shown_html):
    labkit.hint(doubling("99.marked", hints=["Try `if i <b && x`."]))
    assert "<code>if i &lt;b &amp;&amp; x</code>" in shown_html[0]


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("02.revrse", ValueError, "Try 02.reverse or "),
        ("2.reverse", ValueError, r"Try 02\.reverse"),
        (2, TypeError, "name comes first"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(name, error, message):
    with pytest.raises(error, match=message):
        labkit.hint(name)
