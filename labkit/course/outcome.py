"""What an answer did on one case. It holds none of the answer's code, so anything may produce one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from labkit.boards import Board
from labkit.core.findings import Finding, Location
from labkit.core.operation import Operation
from labkit.core.trace import CACHE_COUNTERS, Trace
from labkit.course.cases import Case


class Unusable(Exception):
    """The answer cannot be tried; the message says why."""


@dataclass(frozen=True)
class Crash:
    """An exception, or an answer that could not be used."""

    message: str
    location: Location | None = None


@dataclass(eq=False)
class Outcome:
    case: Case
    board: Board
    #: The array arguments afterwards, by name.
    arrays: dict[str, Any] = field(default_factory=dict)
    #: What a host function returned.
    returned: Any = None
    findings: list[Finding] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    #: A host function's copies, launches and waits.
    log: list[Operation] = field(default_factory=list)
    printed: str = ""
    crash: Crash | None = None
    #: What a whole program was given to read.
    stdin: str = ""
    #: How often an answer in C++ made each call of the runtime, by name.
    calls: Counter[str] = field(default_factory=Counter)
    #: For C++: the most device and managed memory that it held at once.
    peak_device_bytes: int | None = None
    #: For C++: the modelled times of each pair of events between which it asked for the time.
    timed_spans: tuple[tuple[float, float], ...] = ()
    #: For a function in Python: it unregistered memory that work in flight uses.
    unregisters_early: bool = False
    #: For a function in Python, where a rule asks: with its kernels left out, it is right all the same.
    is_right_without_kernels: bool = False
    #: It failed, and the machine or labkit may be the cause.
    is_in_doubt: bool = False

    @cached_property
    def lines(self) -> dict[Location, Counter[str]]:
        """The counters of each line, of kernels and of host code."""
        lines: dict[Location, Counter[str]] = defaultdict(Counter)
        for trace in self.traces:
            for location, counts in trace.lines.items():
                lines[location].update(counts)
        for operation in self.log:
            lines[operation.location].update(self._count(operation))
        return dict(lines)

    @cached_property
    def counters(self) -> dict[str, int]:
        """The kernels' counters, summed over the launches, and those of the launches and of the log."""
        totals = _Counters(self.traces, dict.fromkeys((*_KERNEL_COUNTERS, *_LOG_COUNTERS), 0))
        # The caches' counters are left out, since an answer has them only if it times itself.
        kernels = (
            {name: count for name, count in trace.totals.items() if not name.startswith(CACHE_COUNTERS)}
            for trace in self.traces
        )
        for counts in (*kernels, *map(self._count, self.log)):
            totals.update({name: totals.get(name, 0) + count for name, count in counts.items()})
        totals["launches"] = len(self.traces)
        totals["blocks"] = sum(math.prod(trace.grid) for trace in self.traces)
        totals["threads"] = sum(math.prod(trace.grid) * math.prod(trace.block) for trace in self.traces)
        totals["shared_bytes"] = max((trace.shared_bytes for trace in self.traces), default=0)
        if self.peak_device_bytes is not None:
            totals["peak_device_bytes"] = self.peak_device_bytes
        return totals

    def _count(self, operation: Operation) -> dict[str, int]:
        traffic = {"dram_bytes": operation.dram_bytes(self.board), "uncached_bytes": operation.uncached}
        return traffic | self._count_of_its_kind(operation)

    def _count_of_its_kind(self, operation: Operation) -> dict[str, int]:
        if operation.kind == "copy":
            direction, is_pageable = operation.name.replace(" ", "_"), operation.memory == "pageable"
            overlaps = any(
                other.kind == "launch" and other.start < operation.end and operation.start < other.end
                for other in self.log
            )
            return {
                "copies": 1,
                f"copies_{direction}": 1,
                f"bytes_{direction}": operation.size,
                "pageable_copies": int(is_pageable),
                "overlapped_copies": int(overlaps),
            }
        if operation.kind == "migrate":
            return {"migrations": 1, "migrated_bytes": operation.size}
        return {_OTHER_OPERATIONS[operation.kind]: 1}


_OTHER_OPERATIONS = {
    "launch": "launches",
    "library": "library_calls",
    "synchronise": "synchronisations",
    "prefetch": "prefetches",
    "attach": "attachments",
}
#: Those of `Trace.totals`, which an answer that launches nothing must have too.
_KERNEL_COUNTERS = (
    *(
        name.format(access)
        for name in (
            *("global_{}_requests", "global_{}_sectors", "global_{}_bytes"),
            *("shared_{}_requests", "shared_{}_wavefronts"),
        )
        for access in ("load", "store", "atomic")
    ),
    *("local_load_requests", "local_store_requests", "constant_requests", "constant_replays"),
    *("atomic_operations", "atomic_conflicts", "branches", "divergent_branches", "barriers"),
    *("warp_instructions", "thread_instructions", "float32_operations", "float64_operations"),
    *("tensor_operations", "texture_requests", "surface_load_requests", "surface_store_requests"),
)
_LOG_COUNTERS = (
    *(f"{unit}_{way}" for unit in ("copies", "bytes") for way in ("to_device", "to_host", "on_device")),
    *("copies", "pageable_copies", "overlapped_copies", "migrations", "migrated_bytes"),
    *("dram_bytes", "uncached_bytes"),
    *_OTHER_OPERATIONS.values(),
)


class _Counters(dict[str, int]):
    def __init__(self, traces: list[Trace], counts: dict[str, int]) -> None:
        super().__init__(counts)
        self._traces = traces

    def __missing__(self, name: str) -> int:
        # The assembler takes a moment to count registers, so it is asked only when a budget wants them.
        if name == "registers_per_thread":
            return max((trace.counters[name] for trace in self._traces), default=0)
        raise KeyError(f"There is no counter {name!r}. There are: {', '.join(self)}.")
