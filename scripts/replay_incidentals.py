"""What differs between two runs of one program, and is therefore left out when recordings are compared."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np
from replay_format import Entry, Recording, digest

#: Addresses, Numba's count of the functions it has seen, and the random part of a temporary folder's name.
_INCIDENTAL = re.compile(r"0x[0-9a-f]{9,}|\b\d{14,}\b|B\d+v\d+|(?<=/labkit-)\w{8}(?=/)")
#: The virtual GPU's own addresses have more digits.
_HOST_ADDRESS = re.compile(r"\b0x[0-9a-f]{10,12}\b")
_NEARBY = 2**32


def comparable(entry: Entry, recording: Recording) -> Entry:
    """It changes `entry`."""
    if entry["entry"] == "launch":
        kernel = entry["kernel"] = json.loads(recording.get(entry["kernel"]))
        _drop_empty_structs(entry)
        _drop_host_pointers(entry, recording)
        for build in ("ptx", "checked_ptx"):
            kernel[build] = "\n".join(kernel[build]).splitlines()
        del entry["placement"]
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

    def is_near(words: Any) -> Any:
        return np.any([(stray - _NEARBY < words) & (words < stray + _NEARBY) for stray in strays], axis=0)

    entry["parameters"] = [
        ["host" if isinstance(word, int) and is_near(word) else word for word in value]
        for value in entry["parameters"]
    ]
    # The outcome also lists the heap's new slabs.
    sides = zip(entry["placement"]["reached"], entry["memory"], outcome["memory"], strict=False)
    for (_, stored, _), before, after in sides:
        data = bytearray(recording.get(stored))
        words = np.frombuffer(data, np.int64, len(data) // 8)
        if before["data"] == after["data"] and (pointers := is_near(words)).any():
            words[pointers] = -1
            before["data"] = after["data"] = digest(data)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {_masked(name): _masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return _INCIDENTAL.sub("_", value) if isinstance(value, str) else value
