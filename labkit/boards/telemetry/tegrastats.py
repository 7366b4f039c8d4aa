"""The output of NVIDIA's tegrastats, whose fields differ with the board and the JetPack."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from labkit.boards.telemetry.reading import Reading, TelemetryError, chip_zone, gpu_temperature

_MEMORY = re.compile(r"\bRAM \d+/\d+MB")
_STAMP = re.compile(r"\d\d-\d\d-\d{4} \d\d:\d\d:\d\d")
_ZONE = re.compile(r"(?<!\S)(\w+)@(-?\d+(?:\.\d+)?)C")
_GPU = re.compile(r"\bGR3D(?:_FREQ)? (?:(?P<load>\d+)%)?(?:@\[?(?P<clocks>\d+(?:,\d+)*)[\] ])?")


def parse(line: str) -> Reading | None:
    """Return what one line says, or None if tegrastats did not write it."""
    if not _MEMORY.search(line):
        return None
    zones = ((name, float(value)) for label, value in _ZONE.findall(line) if (name := chip_zone(label)))
    temperature, sensor = gpu_temperature(zones)
    gpu = _GPU.search(line)
    load = float(gpu["load"]) if gpu and gpu["load"] else None
    # One clock for each cluster of multiprocessors; an idle cluster reads 0.
    clock = max(map(float, gpu["clocks"].split(","))) if gpu and gpu["clocks"] else None
    return Reading(0.0, temperature, load, clock, sensor, "tegrastats")


def readings(lines: Iterable[str], interval: float) -> Iterator[Reading]:
    """Parse a stream. Lines with no usable time stamp are taken to be `interval` seconds apart."""
    seconds = None
    last_stamp = None
    for line in lines:
        if (reading := parse(line)) is None:
            continue
        stamp = _stamp(line)
        if seconds is None:
            seconds = 0.0
        elif stamp and last_stamp and stamp >= last_stamp:
            seconds += (stamp - last_stamp).total_seconds()
        else:
            seconds += interval
        last_stamp = stamp
        yield replace(reading, seconds=seconds)


def run(interval: float) -> Generator[Reading]:
    """Start tegrastats and yield its readings; closing the generator stops it."""
    command = ["tegrastats", "--interval", str(round(interval * 1000))]
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace")
    except OSError as error:
        raise TelemetryError(f"Cannot start tegrastats ({error.strerror}). It comes with JetPack.") from error
    with process:
        try:
            yield from filter(None, map(parse, process.stdout or ()))
        finally:
            process.terminate()
    raise TelemetryError(f"tegrastats stopped by itself, with status {process.returncode}.")


def _stamp(line: str) -> datetime | None:
    match = _STAMP.search(line)
    try:
        return datetime.strptime(match[0], "%m-%d-%Y %H:%M:%S") if match else None
    except ValueError:
        return None
