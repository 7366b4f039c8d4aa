"""Recording launches, and running them again. With `replay_values` and `replay_memory`, it knows labkit."""

from __future__ import annotations

import functools
import hashlib
import json
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from replay_format import Entry, Recording, digest, words
from replay_memory import Reach
from replay_values import (
    from_array,
    from_board,
    from_finding,
    from_kernel,
    from_location,
    from_operation,
    to_array,
    to_board,
    to_kernel,
)

from labkit.core.arrays import Array
from labkit.core.findings import Finding, Location
from labkit.core.launch_spec import LaunchSpec
from labkit.core.operation import Operation
from labkit.core.trace import Trace
from labkit.vgpu import launch as launching
from labkit.vgpu.module import Kernel

#: Those that JSON holds as they are.
_SPEC_FIELDS = (
    "dynamic_shared_bytes",
    "shared_opt_in",
    "cooperative",
    "budget",
    "memory_limit",
    "keep",
    "exact_counts",
    "models_caches",
    "is_timed",
    "honours_waivers",
)


def _modelled_time(trace: Trace) -> Entry:
    from labkit.devices.virtual import time_model

    estimate = time_model.kernel(trace)
    return {"modelled_seconds": estimate.seconds, "bound": estimate.bound}


def _outcome(run: Callable[[], Trace], reach: Reach, outcome: Entry) -> Trace:
    """Run a launch, and fill in `outcome`, also if it raises."""
    try:
        trace = run()
    except launching.LaunchRefused as refusal:
        outcome.update(refused=from_finding(refusal.finding), code=refusal.code)
        raise
    except Exception as error:
        outcome.update(error=str(error))
        raise

    def placed(array: Array | None) -> Entry | None:
        return from_array(array) | {"address": reach.relative(array.address)} if array else None

    def span(addresses: range, array: Array) -> list[int]:
        return [addresses.start - array.address, addresses.stop - array.address] if addresses else []

    requests, heading = (
        hashlib.sha256(),
        functools.cache(lambda array: json.dumps(placed(array), default=int)),
    )
    for item in trace.requests:
        numbers = [item.kind, item.location.line, item.block, item.warp, item.size, item.cost]
        offsets = item.addresses - (item.array.address if item.array else 0)
        requests.update(f"{numbers}{heading(item.array)}".encode() + item.lanes.tobytes() + offsets.tobytes())
    steps = [(step.warp, step.location.line, step.instruction.split()[0], step.lanes) for step in trace.steps]
    traffic = [
        {
            "array": placed(item.array),
            "allocated_bytes": item.allocated_bytes,
            "sectors": [item.loaded_sectors, item.stored_sectors],
            "spans": [span(item.loaded, item.array), span(item.stored, item.array)],
        }
        for item in trace.traffic
    ]
    outcome.update(
        reach.results(),
        findings=[from_finding(finding) for finding in trace.findings],
        counters=trace.totals,
        lines=[
            [from_location(line), {name: count for name, count in counts.items() if count}]
            for line, counts in sorted(trace.lines.items(), key=lambda item: (item[0].line, item[0].text))
        ],
        traffic=sorted(traffic, key=lambda item: json.dumps(item, default=int)),
        **_modelled_time(trace),
        output=trace.output,
        completed=trace.completed,
        truncated=trace.truncated,
        shared_bytes=trace.shared_bytes,
        requests=[len(trace.requests), requests.hexdigest()[:24]],
        steps=[len(steps), digest(repr(steps).encode())],
    )
    return trace


class Recorder:
    """Notes every launch in this process, and every operation and finding made outside one."""

    def __init__(self, recording: Recording, folders: dict[str, str]) -> None:
        """`folders` gives the name to store in place of each folder's path."""
        self.lines: list[str] = []
        self._recording, self._folders = recording, folders
        self._kernels: weakref.WeakKeyDictionary[Kernel, str] = weakref.WeakKeyDictionary()
        self._launch = launching.launch
        for name, module in list(sys.modules.items()):
            # Callers hold the function under their own names, if they have been imported already.
            if name.startswith("labkit.") and vars(module).get("launch") is self._launch:
                vars(module)["launch"] = self._record_launch
        self._is_launching = False
        self._watch(Finding, "finding", from_finding)
        self._watch(Operation, "operation", from_operation)

    def _watch(self, kind: Any, name: str, describe: Callable[[Any], Entry]) -> None:
        construct = kind.__init__

        def construct_and_note(item: Any, *args: Any, **options: Any) -> None:
            construct(item, *args, **options)
            if not self._is_launching:
                self.lines.append(self._text({"entry": name} | describe(item)))

        kind.__init__ = construct_and_note

    def _text(self, value: Any) -> str:
        text = json.dumps(value, default=int)
        for folder, name in self._folders.items():
            text = text.replace(f"{folder}/", f"{name}/")
        return text

    def _record_launch(self, kernel: Kernel, spec: LaunchSpec, *others: Any, **options: Any) -> Trace:
        put, reach = self._recording.put, Reach.of_launch(kernel, spec)
        if kernel not in self._kernels:
            self._kernels[kernel] = put(self._text(from_kernel(kernel)).encode())
        entry: Entry = {
            "entry": "launch",
            "name": kernel.image.name,
            "kernel": self._kernels[kernel],
            "board": put(json.dumps(from_board(spec.board)).encode()),
            "grid": spec.grid,
            "block": spec.block,
            "seed": spec.seed,
            "location": from_location(spec.location),
            "options": {name: getattr(spec, name) for name in _SPEC_FIELDS},
            "parameters": [
                [*map(reach.relative, words(value).tolist()), value[len(value) & ~7 :].hex()]
                for value in spec.parameters
            ],
            "arrays": [[from_array(array), reach.relative(array.address)] for array in spec.arrays],
            "variables": {
                name: reach.allocations.index(item) for name, item in kernel.module.variables.items()
            },
            **reach.store(self._recording),
            "outcome": {},
        }
        self._is_launching = True
        try:
            return _outcome(lambda: self._launch(kernel, spec, *others, **options), reach, entry["outcome"])
        finally:
            self._is_launching = False
            self.lines.append(self._text(entry))


class Player:
    """Runs recorded launches again, each in memory that is laid out exactly as it was."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._kernel = functools.cache(lambda name: to_kernel(json.loads(recording.get(name))))
        self._board = functools.cache(lambda name: to_board(json.loads(recording.get(name))))

    def play(self, entry: Entry) -> Entry:
        """Returns the outcome."""
        reach = Reach.restored(entry, self._recording)
        kernel = self._kernel(entry["kernel"])
        kernel.module.memory = reach.memory
        kernel.module.variables = {
            name: reach.allocations[index] for name, index in entry["variables"].items()
        }
        spec = LaunchSpec(
            tuple(entry["grid"]),
            tuple(entry["block"]),
            [
                np.array([*map(reach.absolute, whole)], np.int64).tobytes() + bytes.fromhex(tail)
                for *whole, tail in entry["parameters"]
            ],
            self._board(entry["board"]),
            arrays=[to_array(array, reach.absolute(address)) for array, address in entry["arrays"]],
            location=Location(*entry["location"]),
            seed=entry["seed"],
            **entry["options"],
        )
        outcome: Entry = {}
        try:
            _outcome(lambda: launching.launch(kernel, spec), reach, outcome)
        except Exception:
            if not outcome:
                raise
        return outcome
