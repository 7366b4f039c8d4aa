"""Recordings as JSON files."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from labkit.timing.times import Ceilings, Clock, Measurement, Origin, Time, Timings

FORMAT = 1
_TEXT_FIELDS = ("name", "title", "size_label", "card", "cpu", "date", "fingerprint")


def write_whole(path: Path, text: str) -> None:
    """Write beside the file and rename, so that a full disk cannot spoil what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save(timings: Timings, path: str | Path) -> None:
    """Write a recording that `load` reads back."""
    if any(origin.kind == "modelled" for origin in timings.origins):
        raise ValueError("Modelled times cannot be saved: they would load as if a card had given them.")
    head = {
        "format": FORMAT,
        **{name: getattr(timings, name) for name in _TEXT_FIELDS},
        "versions": dict(timings.versions),
        "ceilings": {name: _rounded(value) for name, value in asdict(timings.ceilings).items()},
    }
    # One line a measurement keeps a recording readable, and its changes too.
    fields = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items())
    rows = ",\n".join(f"    {json.dumps(_row(m))}" for m in timings.measurements)
    write_whole(Path(path).expanduser(), f'{{\n{fields}  "measurements": [\n{rows}\n  ]\n}}\n')


def load(path: str | Path) -> Timings:
    """Read a recording. Its times say that they were recorded, and on what."""
    content = Path(path).expanduser().read_bytes()
    try:
        return _timings(json.loads(content))  # Given bytes, json copes with UTF-16 and a byte-order mark.
    except ValueError as error:
        raise ValueError(f"{path} is not a recording that labkit can read: {error}") from None


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _row(m: Measurement) -> dict[str, Any]:
    return {
        "case": m.case,
        "size": m.size,
        "clock": m.clock,
        "seconds": _rounded(m.time),
        "quartiles": [_rounded(q) for q in m.time.quartiles],
        "runs": m.time.runs,
        "bytes_moved": m.bytes_moved,
        "flops": m.flops,
        **({"reference": True} if m.reference else {}),
    }


def _field(holder: Any, name: str, kind: Any, wanted: str) -> Any:
    if not isinstance(holder, dict) or name not in holder:
        raise ValueError(f'"{name}" is missing')
    if not isinstance(holder[name], kind) or isinstance(holder[name], bool):
        raise ValueError(f'"{name}" should be {wanted}, and is {holder[name]!r:.60}')
    return holder[name]


def _number(holder: Any, name: str, may_be_zero: bool = False) -> float:
    value = _field(holder, name, int | float, "a number")
    if not math.isfinite(value) or value < 0 or (value == 0 and not may_be_zero):
        raise ValueError(f'"{name}" should be above zero, and is {value}')
    return value


def _timings(data: Any) -> Timings:
    if isinstance(data, list):
        raise ValueError("it holds a list, as `labkit bench --json` writes; --record writes recordings")
    if _number(data, "format") != FORMAT:
        raise ValueError(f"its format is {data['format']} and this labkit reads {FORMAT}; upgrade labkit")
    text = {name: _field(data, name, str, "text") for name in _TEXT_FIELDS}
    measurements: dict[tuple, Measurement] = {}
    for number, row in enumerate(_field(data, "measurements", list, "a list"), start=1):
        try:
            measurement = _measurement(row, text["card"], text["cpu"])
            if measurements.setdefault((measurement.case, measurement.size), measurement) is not measurement:
                raise ValueError(f"{measurement.case!r} at {measurement.size} is there twice")
        except ValueError as error:
            raise ValueError(f"in measurement {number}, {error}") from None
    if not measurements:
        raise ValueError("it has no measurements")
    if len({type(size) for _case, size in measurements}) > 1:
        raise ValueError("some sizes are numbers and some are text")
    ceilings = _field(data, "ceilings", dict, "an object")
    return Timings(
        **text,
        measurements=tuple(measurements.values()),
        ceilings=Ceilings(_number(ceilings, "bytes_per_second"), _number(ceilings, "flops_per_second")),
        versions=_field(data, "versions", dict, "an object"),
    )


def _whole(value: Any, name: str) -> int:
    if value != int(value):
        raise ValueError(f'"{name}" should be a whole number, and is {value}')
    return int(value)


def _measurement(row: Any, card: str, cpu: str) -> Measurement:
    clock = _field(row, "clock", str, "text")
    if clock not in get_args(Clock):
        raise ValueError(f'"clock" should be one of {get_args(Clock)}, and is {clock!r}')
    pair = _field(row, "quartiles", list, "two numbers")
    if len(pair) != 2:
        raise ValueError(f'"quartiles" should be two numbers, and is {pair}')
    low, high = (_number({"quartiles": value}, "quartiles") for value in pair)
    seconds = _number(row, "seconds")
    if not low <= seconds <= high:
        raise ValueError(f'"seconds" is {seconds}, outside its quartiles {pair}')
    size = _field(row, "size", int | float | str, "a number or a label")
    bytes_moved, flops = (
        None if row.get(name) is None else _number(row, name, may_be_zero=True)
        for name in ("bytes_moved", "flops")
    )
    origin = Origin("recorded", cpu if clock == "host" else card)
    return Measurement(
        _field(row, "case", str, "text"),
        size if isinstance(size, str) else _whole(_number(row, "size", may_be_zero=True), "size"),
        Time(seconds, origin, (low, high), _whole(_number(row, "runs"), "runs")),
        clock,
        bytes_moved,
        flops,
        row.get("reference") is True,
    )
