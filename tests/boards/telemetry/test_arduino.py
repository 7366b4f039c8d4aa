import os
import shutil
import subprocess
from pathlib import Path

import pytest

from labkit.boards.telemetry import Reading, arduino

HOT = Reading(0, 61.54, 63, 1300.2)
SKETCH = Path(arduino.__file__).with_name("gpu_alarm") / "gpu_alarm.ino"


def plug_in(port):
    """Make `port` a new pseudo-terminal, and return the Arduino's end of it."""
    arduino_end, host_end = os.openpty()
    port.symlink_to(os.ttyname(host_end))
    os.close(host_end)
    return open(arduino_end, "rb", buffering=0)


def test_the_link_survives_a_late_plug_and_an_unplugging(tmp_path):
    port = tmp_path / "ttyACM0"
    news = []
    link = arduino.Link(str(port), news.append)
    link.send(HOT, True)
    link.send(HOT, True)
    with plug_in(port) as board:
        link.send(HOT, True)
        assert board.readline() == b"T=61.5 L=63 F=1300 A=1\n"
    port.unlink()
    link.send(HOT, True)
    with plug_in(port) as board:
        link.send(Reading(0), False)
        assert board.readline() == b"T=- L=- F=- A=0\n"
        link.close()
    assert [line.split()[0] for line in news] == ["Cannot", "Sending", "Cannot", "Sending"]
    assert "no such port" in news[0]
    assert link.lines_sent == 2


def test_an_ordinary_file_is_not_written_to(tmp_path):
    (tmp_path / "notes").write_text("mine")
    link = arduino.Link(str(tmp_path / "notes"), lambda news: None)
    link.send(HOT, True)
    assert (link.lines_sent, (tmp_path / "notes").read_text()) == (0, "mine")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_sketch_understands_what_labkit_sends(tmp_path):
    program = tmp_path / "sketch"
    subprocess.run(["g++", "-x", "c++", "-I", Path(__file__).parent, SKETCH, "-o", program], check=True)
    hot = "GPU 61.5 C HOT! |63% 1300 MHz    |"
    steps = [
        (0, b"3 F=1300 A=1\n", "No data         |labkit monitor? |quiet"),  # plugged in during a line
        (0, arduino.encode(HOT, True), hot + "buzz"),
        (250, b"T=1 L=1 F=1 A=0" + b" " * 99 + b"\n", hot + "quiet"),  # too long; between two beeps
        (250, b"noise\n", hot + "buzz"),
        (0, arduino.encode(Reading(0), False), "GPU - C         |-% - MHz        |quiet"),
        (0, b"T=61.5 L=63 F=1300 A=1 NEW=field\r\n", hot + "buzz"),
        (arduino.SILENCE_SECONDS * 1000, b"\n", hot + "buzz"),
        (1, b"\n", "No data         |labkit monitor? |quiet"),
    ]
    script = b"".join(b"%d %s" % (delay, line) for delay, line, _ in steps)
    shown = subprocess.run([program], input=script, capture_output=True, check=True).stdout.decode()
    assert shown.splitlines() == [expected for _, _, expected in steps]
