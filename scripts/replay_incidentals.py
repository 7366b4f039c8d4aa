"""What differs between two runs of one program, and is therefore left out when recordings are compared."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np
from replay_format import Entry, Recording, digest, words

#: Addresses, Numba's count of the functions it has seen, and the random part of a temporary folder's name.
_INCIDENTAL = re.compile(r"0x[0-9a-f]{9,}|\b\d{14,}\b|B\d+v\d+|(?<=/labkit-)\w{8}(?=/)")
#: The virtual GPU's own addresses have more digits.
_HOST_ADDRESS = re.compile(r"\b0x[0-9a-f]{10,12}\b")
_NEARBY = 2**32
_DEBUG_STRING = re.compile(r"(\$L__info_string\d+:\n)((?:\.b8 [\d,]+\n)+)")
_LOCAL_ID = re.compile(r"(?<=_lmem)\d+$")


def comparable(entry: Entry, recording: Recording) -> Entry:
    """It changes `entry`."""
    if entry["entry"] == "launch":
        kernel = entry["kernel"] = json.loads(recording.get(entry["kernel"]))
        _drop_empty_structs(entry)
        _drop_host_pointers(entry, recording)
        _drop_overwritten(entry)
        _renumber(kernel)
        for build in ("ptx", "checked_ptx"):
            kernel[build] = "\n".join(kernel[build]).splitlines()
        # Its order follows the checkout's path.
        kernel["line_table"].sort(key=lambda row: row[:2])
        # An exercise's limit counts arrays not yet collected. Reaching it shows in the outcome.
        del entry["placement"], entry["options"]["memory_limit"]
    return _masked(entry)


def _drop_empty_structs(entry: Entry) -> None:
    """C++ passes one, such as a functor, as a byte that nobody sets and the kernel never reads."""
    ptx = "".join(entry["kernel"]["ptx"])
    for number in range(len(entry["parameters"])):
        name = f"{entry['kernel']['symbol']}_param_{number}"
        if f".b8 {name}[1]" in ptx and len(re.findall(rf"{re.escape(name)}\b", ptx)) == 1:
            entry["parameters"][number] = ["empty"]


def _drop_host_pointers(entry: Entry, recording: Recording) -> None:
    """Where a finding names an address of the host's, the inputs hold pointers that lie near it."""
    outcome = entry["outcome"]
    messages = " ".join(finding["message"] for finding in outcome.get("findings", ()))
    if not (strays := [int(text, 16) for text in _HOST_ADDRESS.findall(messages)]):
        return

    def is_near(values: Any) -> Any:
        return np.any([(stray - _NEARBY < values) & (values < stray + _NEARBY) for stray in strays], axis=0)

    entry["parameters"] = [
        ["host" if isinstance(word, int) and is_near(word) else word for word in value]
        for value in entry["parameters"]
    ]
    # The outcome also lists the heap's new slabs.
    sides = zip(entry["placement"]["reached"], entry["memory"], outcome["memory"], strict=False)
    for (_, stored, _), before, after in sides:
        data = bytearray(recording.get(stored))
        if before["data"] == after["data"] and (pointers := is_near(words(data))).any():
            words(data)[pointers] = -1
            before["data"] = after["data"] = digest(data)


def _drop_overwritten(entry: Entry) -> None:
    """An output may come from `np.empty`. Any of its leftovers that the launch spares show in the outcome."""
    for traffic in entry["outcome"].get("traffic", ()):
        address, (loaded, stored) = traffic["array"]["address"], traffic["spans"]
        if stored and not loaded and isinstance(address, list) and address[0] < len(entry["memory"]):
            entry["memory"][address[0]]["data"] = "only stored to"


def _renumber(kernel: Entry) -> None:
    """A local array's symbol holds an `id`, and the number of an index check in C is a hash of its path."""
    kernel["declared_arrays"] = {
        _LOCAL_ID.sub(str(at), symbol): array
        for at, (symbol, array) in enumerate(kernel["declared_arrays"].items())
    }
    if kernel["language"] == "cuda":
        places = {str(number): f"check{at}" for at, (number, *_) in enumerate(kernel["index_checks"])}
        kernel["index_checks"] = [check for _, *check in kernel["index_checks"]]
        texts = (_DEBUG_STRING.sub(_spelt_out, ptx) for ptx in kernel["checked_ptx"])
        kernel["checked_ptx"] = [re.sub(r"\d+", lambda run: places.get(run[0], run[0]), ptx) for ptx in texts]


def _spelt_out(string: re.Match[str]) -> str:
    """The name of an inlined check holds its number too."""
    return f"{string[1]}{bytes(map(int, re.findall(r'(?<=[ ,])[0-9]+', string[2])))!r}\n"


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {_masked(name): _masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return _INCIDENTAL.sub("_", value) if isinstance(value, str) else value
