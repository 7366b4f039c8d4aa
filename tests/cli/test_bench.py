import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from labkit import timing
from labkit.cli.main import main


@pytest.fixture
def bench(gpu):
    return lambda *args: CliRunner().invoke(main, ["bench", *map(str, args)])


def test_with_no_gpu_the_table_is_the_recorded_one(bench, tmp_path):
    result = bench("--json", tmp_path / "new folder" / "rows.json")
    recording = timing.recorded("peers")
    assert result.exit_code == 0
    assert f"recorded on {recording.card}" in result.output
    rows = json.loads((tmp_path / "new folder" / "rows.json").read_text())
    assert list(dict.fromkeys(f"{row['case']}: {row['work']}" for row in rows)) == recording.sizes
    assert {row["case"] for row in rows if row["peer"] == "CUB"} == {"sum", "scan", "histogram", "sort"}
    for row in rows:
        size, peer = f"{row['case']}: {row['work']}", row["peer"]
        theirs = recording[peer if peer in recording.cases else "library", size]
        assert row["ratio"] == theirs / recording["labkit", size]
        assert row["origin"] == "recorded"
        assert f"{row['ratio']:.2f}x" in result.output


def test_experiments_are_listed_and_shown(bench):
    assert "Running totals" in bench("--list").output
    assert bench("scan").output == f"{timing.recorded('scan')}\n"


def test_recording_needs_a_real_gpu(bench, tmp_path):
    result = bench("--record", tmp_path / "mine", "scan")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "needs a real GPU" in result.output


@pytest.mark.parametrize(("args", "message"), [(["sacn"], "scan"), (["scan", "--json", "x"], "--record")])
def test_wrong_usage_says_what_is_right(bench, args, message):
    result = bench(*args)
    assert result.exit_code == 2
    assert message in result.output


def test_a_file_that_cannot_be_written_is_named_before_any_work(bench, tmp_path):
    (tmp_path / "file").touch()
    result = bench("--json", tmp_path / "file" / "rows.json")
    assert result.exit_code == 1
    assert result.output.startswith("Error: Cannot write in")


def test_the_docs_show_the_current_recording(bench):
    page = Path(__file__).parents[2] / "docs" / "benchmarks.md"
    assert bench().output in page.read_text(encoding="utf-8"), "Paste the output of `labkit bench` there."
