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
#: Wrong in 02.differences, on a line that a finding quotes.
FLAWED = SOLVED.replace(b"out[i] = a[i + 1] - a[i]", b"out[i] = a[i + 2]  # <script>alert(1)</script>")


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
        "roerick_LATE_1002_50002_work.zip": as_zip(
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
    assert json.loads((out / "results/1001.json").read_bytes())["format"] == 1
    feedback, overview = (
        (out / name).read_text(encoding="utf-8") for name in ("feedback/1002.html", "class.html")
    )
    assert "out-of-bounds" in feedback and "data:image/png" in feedback and "&lt;script&gt;" in feedback
    assert "finding: out-of-bounds" in overview and "=1+1&lt;b&gt;" in overview
    assert "<script" not in feedback + overview

    # A mended file is graded, an unchanged one is not, and one that has gone keeps its grade.
    del files["roerick_LATE_1002_50002_work.zip"]
    (tmp_path / "canvas.zip").write_bytes(as_zip(files | {"=1+1<b>_1003_50003_lab.ipynb": SOLVED}))
    assert "not graded again: 1." in grade(tmp_path / "canvas.zip", out).output
    assert {row[0]: row[2] for row in table(out / "grades.csv")[1:]} == {
        "1001": "9",
        "1002": "7",
        "1003": "9",
    }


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
