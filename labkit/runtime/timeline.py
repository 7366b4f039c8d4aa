"""Streams and events: when work would run, and what the host knows to have finished.

Work really runs at once, when it is issued. Here it stays in flight until a synchronise covers it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from labkit.runtime import model
from labkit.vgpu.findings import Location

DEFAULT_STREAM = 0
_LEGACY_STREAM = 1

_handles = itertools.count(16)
_non_blocking: set[int] = set()


def new_handle(non_blocking: bool = False) -> int:
    """A stream or event. A non-blocking stream does not wait for the default one."""
    handle = next(_handles)
    if non_blocking:
        _non_blocking.add(handle)
    return handle


@dataclass(frozen=True)
class Operation:
    """An entry in the log. Its times are modelled, in seconds."""

    kind: Literal["copy", "launch", "library", "migrate", "synchronise", "prefetch", "attach"]
    #: The kernel or CuPy function, or the direction: "to device", "to host", "on device".
    name: str
    #: 0 is the default stream; the others are numbered as they are first used. None: all of them.
    stream: int | None
    start: float
    end: float
    location: Location
    size: int = 0
    #: The kind of host memory in a copy: "pageable", "pinned", ...
    memory: str = ""


@dataclass(frozen=True)
class Point:
    """A moment, and how many operations of each stream must have finished by then."""

    time: float = 0.0
    finished: dict[int, int] = field(default_factory=dict)

    def after(self, *others: Point) -> Point:
        finished = dict(self.finished)
        for stream, count in (item for other in others for item in other.finished.items()):
            finished[stream] = max(count, finished.get(stream, 0))
        return Point(max(point.time for point in (self, *others)), finished)


class Timeline:
    def __init__(self) -> None:
        self.host = Point()
        self._streams: dict[int, Point] = defaultdict(Point)
        self._engines: dict[str, float] = defaultdict(float)
        self._numbers = {DEFAULT_STREAM: 0}

    def number(self, handle: int) -> int:
        return self._numbers.setdefault(_canonical(handle), len(self._numbers))

    def tail(self, handle: int) -> Point:
        """What new work in a stream comes after. The default stream and the others wait for each other."""
        handle = _canonical(handle)
        if handle == DEFAULT_STREAM:
            waited = [point for other, point in self._streams.items() if other not in _non_blocking]
        else:
            waited = [
                self._streams[handle],
                *([] if handle in _non_blocking else [self._streams[DEFAULT_STREAM]]),
            ]
        return self.host.after(*waited)

    def submit(self, handle: int, engine: str, seconds: float, alone: bool = False) -> tuple[float, Point]:
        """Queue work, and return its start and its end. `alone` work overlaps nothing."""
        handle = _canonical(handle)
        self.host = Point(self.host.time + model.ISSUE, self.host.finished)
        before = self.tail(handle)
        start = max(before.time, self._engines[engine], *(self._engines.values() if alone else ()))
        end = Point(start + seconds, before.finished | {handle: before.finished.get(handle, 0) + 1})
        self._streams[handle], self._engines[engine] = end, end.time
        return start, end

    def make_wait(self, handle: int, point: Point) -> None:
        self._streams[_canonical(handle)] = self.tail(handle).after(point)

    def everything(self) -> Point:
        return self.host.after(*self._streams.values())

    def wait_for(self, point: Point) -> None:
        self.host = self.host.after(point)

    def has_finished(self, point: Point) -> bool:
        return all(count <= self.host.finished.get(stream, 0) for stream, count in point.finished.items())


def _canonical(handle: int) -> int:
    return DEFAULT_STREAM if handle == _LEGACY_STREAM else handle
