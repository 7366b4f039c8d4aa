import errno
import json
import os

import pytest

from labkit.course import workspace
from labkit.course.workspace import WorkspaceError, populate

LESSON = "notebooks/01_first.ipynb"
LAB = "exercises/01_first.ipynb"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "course"
    for name in (LESSON, LAB, "notebooks/__pycache__/mine.pyc", "notebooks/.ipynb_checkpoints/00_old.ipynb"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"original {name}")
    return folder


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "my work"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_only_the_course_is_copied(source, mine):
    assert populate(mine, source) == workspace.Update([LESSON, LAB], [], LESSON)
    assert files_in(mine) == {LESSON, LAB, workspace.MANIFEST}


def test_an_edited_file_is_kept_and_is_not_called_outdated(source, mine):
    populate(mine, source)
    (mine / LAB).write_text("my answer")
    assert populate(mine, source) == workspace.Update([], [], LESSON)
    assert (mine / LAB).read_text() == "my answer"


def test_a_newer_lab_is_named_until_the_student_takes_it(source, mine):
    populate(mine, source)
    (mine / LAB).write_text("my answer")
    (source / LAB).write_text("second edition")
    assert populate(mine, source).outdated == [LAB]
    assert populate(mine, source).outdated == [LAB]
    (mine / LAB).rename(mine / "old.ipynb")
    assert populate(mine, source) == workspace.Update([LAB], [], LESSON)
    assert (mine / LAB).read_text() == "second edition"
    assert (mine / "old.ipynb").read_text() == "my answer"


def test_a_dangling_link_is_not_written_through(source, mine, tmp_path):
    (mine / "exercises").mkdir(parents=True)
    (mine / LAB).symlink_to(tmp_path / "unplugged")
    assert populate(mine, source).copied == [LESSON]
    assert not (tmp_path / "unplugged").exists()


def failing_with(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk_leaves_no_partial_notebook(source, mine, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing_with(errno.ENOSPC))
    with pytest.raises(WorkspaceError, match="No space left"):
        populate(mine, source)
    assert files_in(mine) == set()


def test_hard_links_are_not_needed(source, mine, monkeypatch):
    monkeypatch.setattr(os, "link", failing_with(errno.EPERM))
    populate(mine, source)
    assert (mine / LAB).read_text() == (source / LAB).read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [(json.dumps({"format": 2}), "newer labkit"), ("{", "damaged"), ("[]", "damaged")],
)
def test_an_unusable_manifest_is_named_and_left_alone(source, mine, text, words):
    mine.mkdir()
    (mine / workspace.MANIFEST).write_text(text)
    with pytest.raises(WorkspaceError, match=words):
        populate(mine, source)
    assert (mine / workspace.MANIFEST).read_text() == text


@pytest.mark.parametrize("inside", [".", "notebooks/mine"])
def test_the_originals_cannot_be_the_workspace(source, inside):
    with pytest.raises(WorkspaceError, match="originals"):
        populate(source / inside, source)


def test_a_file_in_the_way_is_named(source, mine):
    mine.write_text("notes")
    with pytest.raises(WorkspaceError, match="my work is a file"):
        populate(mine, source)
