"""Giving the virtual GPU to the Python processes that a program starts, and hearing what they find."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections import deque
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from labkit.core.findings import Finding
from labkit.core.trace import Trace
from labkit.display.findings import fault_key

#: `startup/sitecustomize.py` acts only in a Python whose prefix this names.
_PREFIX = "LABKIT_PARENT_PREFIX"
_RUN = "LABKIT_PARENT_RUN"
_MOST_TRACES = 1000


def share_virtual_gpu() -> None:
    """From now on, a child Python starts labkit when it imports numba.cuda or CuPy."""
    folder, paths = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")
    # First, since Python runs only the first `sitecustomize` that it finds.
    others = [path for path in paths.split(os.pathsep) if paths and path != folder]
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others])
    os.environ[_PREFIX] = sys.prefix


#: When a launch ended, by a clock that all processes share, and its entry in the report.
_Launch = tuple[int, dict[str, Any]]


class Run(msgspec.Struct, dict=True):
    """One `labkit run`. Each of its processes appends lines of JSON to the journal, which the first reads."""

    board: str
    journal: str
    lists_launches: bool
    first_process: int = msgspec.field(default_factory=os.getpid)

    def __post_init__(self) -> None:
        # The first process keeps its own launches, and none of them waits for a write or for the assembler.
        self._launches: list[_Launch] = []
        self._traces: deque[tuple[int, Trace]] = deque()

    def share(self) -> None:
        os.environ[_RUN] = msgspec.json.encode(self).decode()

    def note_finding(self, finding: Finding) -> None:
        kind, severity, location, other, *rest = fault_key(finding)
        lines = [line and (line.file, line.line) for line in (location, other)]
        # msgspec is quicker, but refuses a file's name that is not UTF-8.
        entry = {"finding": finding.as_json(), "key": repr([kind, severity, lines, rest])}
        self._append(json.dumps(entry).encode())

    def note_launch(self, trace: Trace) -> None:
        if os.getpid() == self.first_process:
            self._traces.append((time.monotonic_ns(), trace))
            self._keep_traces(_MOST_TRACES)
        else:
            self._append(msgspec.json.encode({"launch": (time.monotonic_ns(), trace.as_json())}))

    def _keep_traces(self, count: int) -> None:
        """Of the others, keep only what the report needs."""
        while len(self._traces) > count:
            ended, trace = self._traces.popleft()
            self._launches.append((ended, trace.as_json()))

    def _append(self, entry: bytes) -> None:
        # A daemon may outlive the run. One write to a file opened for appending mixes with no other.
        flags = os.O_WRONLY | os.O_APPEND
        with contextlib.suppress(FileNotFoundError), open(os.open(self.journal, flags), "wb", 0) as file:
            file.write(entry + b"\n")

    def read(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The launches, and the findings. One that several processes made is listed once."""
        # The last piece is empty, or a line that is still being written.
        entries = [json.loads(line) for line in Path(self.journal).read_bytes().split(b"\n")[:-1]]
        findings: dict[str, dict[str, Any]] = {}
        for entry in entries:
            if "finding" in entry:
                findings.setdefault(entry["key"], entry["finding"])
        self._keep_traces(0)
        launches = self._launches + [entry["launch"] for entry in entries if "launch" in entry]
        return [launch for _, launch in sorted(launches, key=itemgetter(0))], list(findings.values())


def inherited_run() -> Run | None:
    return msgspec.json.decode(os.environ[_RUN], type=Run) if _RUN in os.environ else None
