from pathlib import Path

from labkit.course import catalogue, progress, records


def test_only_solved_exercises_earn_points(student_folder, capsys):
    records.note("02.reverse", solved=True)
    records.note("02.differences", solved=False)
    records.note("02.clip", solved=True)
    progress()
    heading, *rows = capsys.readouterr().out.replace("\N{NO-BREAK SPACE}", " ").splitlines()
    possible = sum(e.points for number in catalogue.numbers() for e in catalogue.lab(number).exercises)
    assert heading.startswith(f"4 of {possible} points")
    assert [row[:2] for row in rows] == catalogue.numbers()
    assert rows[1].endswith("4 of 9  ✓ reverse, ● differences, ○ pair_means, ✓ clip")


def test_a_damaged_record_hides_no_other(student_folder, capsys):
    records.note("02.clip", solved=True)
    (records.folder() / "02.reverse.json").write_text("{")
    progress()
    text = capsys.readouterr().out
    assert text.startswith("3 of ")
    assert "?\N{NO-BREAK SPACE}reverse" in text
    assert "02.reverse.json is damaged" in text


def test_a_folders_name_stays_text(tmp_path, monkeypatch, shown_html):
    (tmp_path / "<i>mine" / records.FOLDER).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "<i>mine")
    (records.folder() / "02.reverse.json").write_text("{")
    progress()
    assert "&lt;i&gt;mine" in shown_html[0]
    assert "<i>" not in shown_html[0]


def test_among_the_originals_it_says_why_nothing_is_kept(monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[2] / "notebooks")
    progress()
    assert "`labkit lab` makes your own copy" in capsys.readouterr().out
