import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from labkit.cli.main import main

ROOT = Path(__file__).parents[2]
SOLVED = next(ROOT.glob("solutions/02_*.ipynb")).read_bytes()


def edited(old, new):
    """The solution with a change, and without its saved outputs, which say that every check passes."""
    notebook = json.loads(SOLVED.replace(old.encode(), new.encode()))
    for cell in notebook["cells"]:
        cell.get("outputs", []).clear()
    return json.dumps(notebook).encode()


#: Wrong in 02.differences, on a line that a finding quotes.
FLAWED = edited("out[i] = a[i + 1] - a[i]", "out[i] = a[i + 2]  # <script>alert(1)</script>")


def grade(submissions, out, *options):
    arguments = ["grade", submissions, "--lab", "02", "--out", out, *options]
    return CliRunner().invoke(main, list(map(str, arguments)))


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def as_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def folder_of(path, count):
    path.mkdir()
    for number in range(count):
        (path / f"s{number}.ipynb").write_bytes(SOLVED)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_canvas_download_becomes_a_gradebook(tmp_path):
    foreign = json.loads(SOLVED) | {
        "metadata": {"kernelspec": {"name": "conda-env-mine", "display_name": "x"}}
    }
    files = {
        "müllerzoë_1001_50001_Copy of lab (1).ipynb.txt": json.dumps(foreign, indent=1)
        .replace("\n", "\r\n")
        .encode("utf-8-sig"),
        "group_1004_LATE_1002_50002_work.zip": as_zip(
            {"work/lab.ipynb": FLAWED, "__MACOSX/work/._lab.ipynb": "x"}
        ),
        "=1+1<b>_1003_50003_lab.ipynb": SOLVED[:900],
        ".DS_Store": "x",
    }
    (tmp_path / "canvas.zip").write_bytes(as_zip(files))
    book = (
        'Student,ID,Section,Lab 2 (7)\n"Müller, Zoë",1001,A,{}\n"Roe, Rick",1002,A,{}\n"Poe, Pat",1004,A,\n'
    )
    (tmp_path / "book.csv").write_text(book.format("", ""), encoding="utf-8")
    out = tmp_path / "out"

    outcome = grade(tmp_path / "canvas.zip", out, "--gradebook", tmp_path / "book.csv")

    assert outcome.exit_code == 0, outcome.output
    assert "Isolation: " in outcome.output
    assert "2 graded (mean 8.0 of 9), 1 to review, 1 missing." in outcome.output
    assert [",".join(row) for row in table(out / "grades.csv")] == [
        "id,name,score,max_score,status,late,02.reverse,02.differences,02.pair_means,02.clip",
        "1003,'=1+1<b>,,9,review,false,,,,",
        "1001,Müller, Zoë,9,9,graded,false,1,2,3,3",
        "1004,Poe, Pat,,9,missing,,,,,",
        "1002,Roe, Rick,7,9,graded,true,1,0,3,3",
    ]
    assert (out / "gradebook.csv").read_text(encoding="utf-8") == book.format(9, 7)
    assert "damaged or cut short" in table(out / "review.csv")[1][2]
    assert set(files) <= {row[0].removeprefix("'") for row in table(out / "files.csv")}
    assert json.loads((out / "results/1001.json").read_bytes())["format"] == 2
    feedback, overview = (
        (out / name).read_text(encoding="utf-8") for name in ("feedback/1002.html", "class.html")
    )
    assert "out-of-bounds" in feedback and "data:image/png" in feedback and "&lt;script&gt;" in feedback
    assert "finding: out-of-bounds" in overview and "=1+1&lt;b&gt;" in overview
    assert "<script" not in feedback + overview

    # A mended file is graded, an unchanged one is not, and one that has gone keeps its grade.
    del files["group_1004_LATE_1002_50002_work.zip"]
    (tmp_path / "canvas.zip").write_bytes(as_zip(files | {"=1+1<b>_1003_50003_lab.ipynb": SOLVED}))
    assert "not graded again: 1." in grade(tmp_path / "canvas.zip", out).output
    assert {row[0]: row[2] for row in table(out / "grades.csv")[1:]} == {
        "1001": "9",
        "1002": "7",
        "1003": "9",
    }


def rows(out):
    """Each id's score and status."""
    return {row[0]: (row[2], row[4]) for row in table(out / "grades.csv")[1:]}


def test_reviews_outlive_a_download_of_late_work_and_partial_credit_is_remembered(tmp_path):
    first = {"a_1001_50001_lab.ipynb": "{", "b_1002_50002_lab.ipynb": "{", "emailed.txt": ""}
    too_many_threads = edited("// threads, threads", "// threads * 2, threads")
    late = {"c_LATE_1003_50003_lab.ipynb": too_many_threads}
    download, out = tmp_path / "canvas.zip", tmp_path / "out"
    download.write_bytes(as_zip(first))
    grade(download, out, "--partial-credit", "0.5")
    reviews = table(out / "review.csv")
    assert {row[0] for row in reviews[1:]} == {"1001", "1002", "emailed.txt"}

    download.write_bytes(as_zip(late))
    outcome = grade(download, out)
    assert "3 to review" in outcome.output
    assert table(out / "review.csv") == reviews
    assert rows(out)["1003"] == ("7.5", "graded")

    # A stray file's review goes once the whole download is graded without it.
    del first["emailed.txt"]
    download.write_bytes(as_zip(first | late))
    assert "emailed.txt has been removed" in grade(download, out).output
    assert set(rows(out)) == {"1001", "1002", "1003"}


def test_a_file_counts_once_when_the_gradebook_settles_whose_it_is(tmp_path):
    download, out, book = tmp_path / "canvas.zip", tmp_path / "out", tmp_path / "book.csv"
    download.write_bytes(as_zip({"rockets_207_3310_88002_lab.ipynb": "{"}))
    book.write_text("Student,ID,Lab 2 (7)\nRoe,3310,\n")
    assert "Say which with --gradebook" in grade(download, out).output
    assert list(rows(out)) == ["207 or 3310"]
    grade(download, out, "--gradebook", book)
    assert list(rows(out)) == ["3310"]


def test_a_brightspace_download_becomes_a_gradebook(tmp_path):
    files = {
        "5521-904 - Jane Doe - Nov 12, 2026 730 AM/lab.ipynb": SOLVED,
        "5521-904 - Jane Doe - Nov 12, 2026 1105 AM/lab.ipynb": FLAWED,
        "5522-904 - Ann Lee - Nov 12, 2026 730 AM/lab.ipynb": SOLVED,
        "index.html": "<html>",
    }
    (tmp_path / "d2l.zip").write_bytes(as_zip(files))
    book = (
        "Username,Last Name,First Name,Lab 2 Points Grade <Numeric MaxPoints:90>,End-of-Line Indicator\n"
        "#jdoe,Doe,Jane,{},#\n#alee1,Lee,Ann,,#\n#alee2,Lee,Ann,,#\n"
    )
    (tmp_path / "book.csv").write_text(book.format(""))
    outcome = grade(tmp_path / "d2l.zip", tmp_path / "out", "--gradebook", tmp_path / "book.csv")
    assert rows(tmp_path / "out") == {"5521": ("7", "graded"), "5522": ("9", "review")}, outcome.output
    assert (tmp_path / "out/gradebook.csv").read_text() == book.format(70)
    assert "--roster" in table(tmp_path / "out/review.csv")[1][2]


def test_classroom_clones_fill_a_blackboard_gradebook_and_one_clone_is_one_student(tmp_path):
    clone = tmp_path / "lab-2-submissions/lab-2-mary-ann"
    files = {"exercises/02_lab.ipynb": FLAWED, "solutions/02_lab.ipynb": SOLVED, ".git/HEAD": b""}
    for name, content in files.items():
        (clone / name).parent.mkdir(parents=True)
        (clone / name).write_bytes(content)
    book = "Last Name,First Name,Username,Lab 2 [Total Pts: 9 Score] |7\nDoe,Mary-Ann,mdoe,{}\n"
    (tmp_path / "book.csv").write_text(book.format(""))
    (tmp_path / "roster.csv").write_text("identifier,github_username,github_id,name\nmdoe,mary-ann,5,\n")
    out, options = tmp_path / "out", ["--gradebook", tmp_path / "book.csv"]

    refusal = grade(clone.parent, out, *options)
    assert refusal.exit_code and "--roster" in refusal.output and not out.exists()
    outcome = grade(clone.parent, out, *options, "--roster", tmp_path / "roster.csv")
    assert rows(out) == {"mary-ann": ("7", "graded")}, outcome.output
    assert (out / "gradebook.csv").read_text() == book.format(7)

    grade(clone, tmp_path / "alone")
    assert rows(tmp_path / "alone") == {"lab-2-mary-ann": ("7", "graded")}


def test_a_run_that_is_killed_leaves_no_process_and_goes_on_later(tmp_path):
    submissions, out = folder_of(tmp_path / "in", 3), tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "labkit",
        "grade",
        submissions,
        "--lab",
        "02",
        "--out",
        out,
        "--jobs",
        "1",
    ]
    with subprocess.Popen(command) as process:
        wait_until(lambda: (out / "results/s0.json").exists() or process.poll() is not None)
        wait_until(lambda: len(psutil.Process(process.pid).children(recursive=True)) > 2)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    saved = (out / "results/s0.json").stat().st_mtime_ns

    def is_alive(member):
        try:
            return member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(is_alive, family)))
    assert grade(submissions, out).exit_code == 0
    assert [row[2] for row in table(out / "grades.csv")[1:]] == ["9"] * 3
    assert (out / "results/s0.json").stat().st_mtime_ns == saved


def test_a_dask_cluster_finishes_the_class_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    submissions, out, killed = folder_of(tmp_path / "in", 4), tmp_path / "out", []
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
        "memory_limit": 0,
    }
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        nanny = cluster.workers[0]

        def kill_it_at_work():
            wait_until(lambda: psutil.Process(nanny.pid).children())
            killed.append(nanny.pid)
            os.kill(nanny.pid, signal.SIGKILL)

        threading.Thread(target=kill_it_at_work, daemon=True).start()
        outcome = grade(submissions, out, "--scheduler", cluster.scheduler_address)
    assert killed
    assert outcome.exit_code == 0, outcome.output
    assert [row[2:5] for row in table(out / "grades.csv")[1:]] == [["9", "9", "graded"]] * 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lab", "99"], "There is no lab '99'"),
        (["--lab", "mine.py"], "Cannot read mine.py"),
        (["--column", "Lab"], "go with --gradebook"),
        (["--out-of", "10"], "go with --gradebook"),
        (["--partial-credit", "nan"], "take a number"),
        (["--roster", __file__], "neither the columns submission and student"),
        (["--gradebook", __file__], "neither the columns"),
        (["--out", "{}"], "must not be the folder of submissions"),
        ([], "holds no submissions"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_written(tmp_path, options, cause):
    outcome = grade(tmp_path, tmp_path / "out", *(option.format(tmp_path) for option in options))
    assert outcome.exit_code != 0
    assert cause in outcome.output
    assert not list(tmp_path.iterdir())


def test_a_copy_that_is_older_than_an_exercise_is_graded_as_it_was_handed_out(tmp_path):
    older = json.loads(SOLVED)
    older["cells"] = [cell for cell in older["cells"] if "reverse" not in "".join(cell["source"])]
    submissions, out = folder_of(tmp_path / "in", 1), tmp_path / "out"
    (submissions / "older.ipynb").write_text(json.dumps(older))

    told = grade(submissions, out).output
    assert "older than the exercise" in told
    assert "`--without 02.reverse`" in told
    assert [row[2:5] for row in table(out / "grades.csv")[1:]] == [["8", "9", "review"], ["9", "9", "graded"]]

    assert (
        "2 graded (mean 8.0 of 8), 0 to review" in grade(submissions, out, "--without", "02.reverse").output
    )
    heading, *rows = table(out / "grades.csv")
    assert heading[6:] == ["02.differences", "02.pair_means", "02.clip"]
    assert [row[2:5] for row in rows] == [["8", "8", "graded"]] * 2


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["reverse"], "no exercise reverse. It has 02.reverse, 02.differences"),
        (["02.reverse", "02.differences", "02.pair_means", "02.clip"], "leaves no exercise"),
    ],
)
def test_only_some_of_the_labs_own_exercises_can_be_left_out(tmp_path, names, complaint):
    outcome = grade(folder_of(tmp_path / "in", 1), tmp_path / "out", *(f"--without={name}" for name in names))
    assert outcome.exit_code == 1
    assert complaint in outcome.output
