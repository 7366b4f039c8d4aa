import json
from pathlib import Path

import pytest

from labkit.course import records

NAME = "02.reverse"


def record_in(folder):
    (folder / records.FOLDER).mkdir(exist_ok=True)
    return folder / records.FOLDER / f"{NAME}.json"


def test_an_exercise_goes_from_new_to_tried_to_solved_and_stays_there(student_folder):
    states = [records.state(NAME)]
    for solved in (False, True, False):
        records.note(NAME, solved)
        states.append(records.state(NAME))
    assert states == ["new", "tried", "solved", "solved"]


def test_a_record_states_its_format_and_leaves_no_other_file(student_folder):
    records.note(NAME, solved=True)
    path = record_in(student_folder)
    assert json.loads(path.read_text()) == {"format": 1, "state": "solved"}
    assert list(path.parent.iterdir()) == [path]


def test_every_folder_of_a_copy_shares_its_progress(student_folder, monkeypatch):
    records.note(NAME, solved=True)
    (student_folder / "notebooks" / "mine").mkdir(parents=True)
    monkeypatch.chdir(student_folder / "notebooks" / "mine")
    assert records.state(NAME) == "solved"


def test_folders_copied_by_hand_share_their_progress_too(tmp_path, monkeypatch):
    for name in ("notebooks", "exercises"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        assert records.folder() == tmp_path.resolve() / records.FOLDER


def test_nothing_is_kept_among_the_originals(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "solutions")
    records.note(NAME, solved=True)
    assert (records.folder(), records.state(NAME)) == (None, "new")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_that_an_editor_saved_again_is_read(student_folder, encoding):
    text = '{\r\n  "state": "solved",\r\n  "format": 1\r\n}'
    record_in(student_folder).write_bytes(text.encode(encoding))
    assert records.state(NAME) == "solved"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 2, "grade": "A"}', "newer labkit"),
        (b"", "damaged"),
        (b'{"format": 1, "sta', "damaged"),
        (b"\xff\xfe\xfd", "damaged"),
        (b"[]", "damaged"),
        (b'{"state": "solved"}', "damaged"),
        (b'{"format": Infinity, "state": "solved"}', "damaged"),
        (b'{"format": "1", "state": "solved"}', "damaged"),
        (b'{"format": 1, "state": "done"}', "damaged"),
    ],
)
def test_a_record_that_cannot_be_used_is_named_and_left_alone(student_folder, content, message):
    path = record_in(student_folder)
    path.write_bytes(content)
    with pytest.raises(records.RecordError, match=f"{path.name}.*{message}"):
        records.note(NAME, solved=True)
    assert path.read_bytes() == content


def test_a_file_in_the_folders_place_is_a_record_error(student_folder):
    (student_folder / records.FOLDER).write_text("mine")
    with pytest.raises(records.RecordError, match="Not a directory"):
        records.note(NAME, solved=True)
