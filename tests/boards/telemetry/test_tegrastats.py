"""tegrastats_lines.txt holds real output from public bug reports and test data. In order:

TX2, AGX Xavier and AGX Orin on JetPack 5 (FindHao/tx-utils, martinkersner/gtop, GDWR/jetson_exporter),
an 8 GB Orin on JetPack 6 with and without clocks (henrygd/beszel), AGX Orin on JetPack 7.2
(rbonghi/jetson_stats), and Thor (wendylabsinc/WendyOS).
"""

import os
from pathlib import Path

import psutil
import pytest

from labkit.boards.telemetry import TelemetryError, live, replay, tegrastats

REAL = Path(__file__).with_name("tegrastats_lines.txt")
LINES = REAL.read_text().splitlines()


def values(reading):
    return reading.temperature_c, reading.sensor, reading.gpu_load_percent, reading.gpu_clock_mhz


def test_the_real_lines():
    assert [values(reading) for reading in replay(REAL)] == [
        (41, "gpu", 0, None),
        (30.5, "gpu", 0, None),  # GPU also names a power rail
        (44.343, "tj", 0, 0),  # the idle GPU reads -256
        (53.343, "gpu", 63, 621),
        (49.031, "gpu", 0, None),
        (47.625, "gpu", 12, 1300),
        (62.906, "gpu", None, None),
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("CPU [off,off] GR3D_FREQ 99%@921 PMIC@100C CPU@40C AO@45.5C", (45.5, "ao", 99, 921)),
        ("GR3D_FREQ @[1575,1572,0] tj@50C", (50, "tj", None, 1575)),
        ("PMIC@100C iwlwifi@70C GR3D_FREQ 5%@[62", (None, "", 5, None)),  # cut off in mid-number
    ],
)
def test_other_forms(fields, expected):
    assert values(tegrastats.parse(f"RAM 1/2MB {fields}")) == expected


def test_time_comes_from_stamps_and_never_goes_back():
    stamps = ["12-31-2025 23:59:58", "01-01-2026 00:00:03", "01-01-2020 00:00:00", ""]
    lines = ["Password:", *(f"{stamp} RAM 1/2MB" for stamp in stamps)]
    assert [reading.seconds for reading in tegrastats.readings(lines, 0.5)] == [0, 5, 5.5, 6]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(ending):
        program = tmp_path / "tegrastats"
        program.write_text(f"#!/bin/sh\necho $$ > \"$0.pid\"\necho '{LINES[3]}'\n{ending}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")

    return install


def test_closing_the_stream_stops_the_program(install, tmp_path):
    install("exec sleep 600")
    stream = live("tegrastats", root=tmp_path)
    assert next(stream).gpu_load_percent == 63
    stream.close()
    assert not psutil.pid_exists(int((tmp_path / "tegrastats.pid").read_text()))


def test_a_program_that_dies_is_reported(install, tmp_path):
    install("exit 3")
    with pytest.raises(TelemetryError, match="stopped by itself"):
        list(live("tegrastats", root=tmp_path))


def test_a_missing_program_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TelemetryError, match="comes with JetPack"):
        next(live("tegrastats", root=tmp_path))
