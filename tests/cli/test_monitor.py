import os

import pytest
from click.testing import CliRunner

from labkit.boards import telemetry
from labkit.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def monitor(arguments, **options):
    return CliRunner().invoke(main, f"monitor {arguments}", **options)


def test_the_example_says_that_it_is_simulated_and_logs_back_the_same():
    result = monitor("--replay example --alarm 60 --log copy.csv")
    assert result.output.startswith("Source: simulated\n")
    assert 0 < result.output.count("ALARM") < len(result.output.splitlines()) - 1
    assert telemetry.replay("copy.csv") == telemetry.replay(telemetry.EXAMPLE_LOG)


def test_standard_input_reaches_the_serial_port():
    arduino_end, host_end = os.openpty()
    lines = "".join(f"RAM 1/2MB GR3D_FREQ 9%@76 GPU@{celsius}C\n" for celsius in (59, 60, 58, 56))
    with open(arduino_end, "rb") as board, open(host_end, "rb"):
        result = monitor(f"--replay - --speed 1e6 --alarm 60 --serial {os.ttyname(host_end)}", input=lines)
        assert result.exit_code == 0
        assert [board.readline()[-4:-1] for _ in range(4)] == [b"A=0", b"A=1", b"A=1", b"A=0"]


@pytest.mark.parametrize(("ending", "status"), [(KeyboardInterrupt, 0), (telemetry.TelemetryError, 1)])
def test_the_log_and_the_plot_outlive_a_sudden_end(tmp_path, monkeypatch, ending, status):
    def live(source, interval):
        yield telemetry.Reading(0, 50)
        raise ending

    monkeypatch.setattr(telemetry, "live", live)
    assert monitor("--log run.csv --plot run.png").exit_code == status
    assert telemetry.replay("run.csv") == [telemetry.Reading(0, 50)]
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--replay example --log old.csv", 1, "old.csv is there already"),
        ("--replay absent.csv --log new.csv", 1, "Cannot read absent.csv"),
        ("--replay example --log absent/new.csv", 1, "Cannot write absent/new.csv"),
        ("--replay -", 1, "no tegrastats lines"),
        ("--replay example --count 1 --serial absent", 1, "No reading reached absent"),
        ("--plot old.csv", 2, "must end in .png"),
        ("--plot absent/run.png", 2, "no folder absent"),
        ("--alarm nan", 2, "nan is not a number"),
        ("--speed 2", 2, "goes with --replay"),
        ("--serial absent --interval 30", 2, "below 10 seconds"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(tmp_path, arguments, status, words):
    (tmp_path / "old.csv").write_text("mine")
    result = monitor(arguments)
    assert result.exit_code == status
    assert words in result.output
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "mine"}
