"""Accesses that come too early: before other work is known to have finished with the memory."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from labkit.boards import Board
from labkit.core.arrays import Array
from labkit.core.findings import Finding, Location
from labkit.core.trace import Traffic
from labkit.devices.virtual.timeline import Job, Point, Stream
from labkit.vgpu.memory import Allocation

#: Of each allocation, this many streams in flight are remembered, and this many of the latest uses by each.
_REMEMBERED = 256
#: The candidates that NumPy may try, to tell whether two arrays with gaps share a byte.
_MOST_WORK: Any = 10_000


class Use(NamedTuple):
    """Bytes of an allocation that are read or written."""

    start: int
    end: int
    writes: bool
    name: str = ""
    #: Where atomics fall in an argument is not known.
    is_atomic: bool = False
    #: For an array operation: its elements.
    layout: Array | None = None

    def clashes_with(self, other: Use) -> bool:
        if not (self.start < other.end and other.start < self.end and (self.writes or other.writes)):
            return False
        try:
            is_dense = not (self.layout or other.layout)
            return is_dense or np.shares_memory(self._bytes(), other._bytes(), _MOST_WORK)
        except np.exceptions.TooHardError:
            return False

    def _bytes(self) -> np.ndarray:
        """An array at the GPU's addresses, which must never be read."""
        array = self.layout or Array("", "", self.start, (), self.end - self.start)
        interface = {
            "data": (array.address, True),
            "shape": (*array.shape, array.itemsize),
            "strides": (*(array.strides or ()), 1),
            "typestr": "|u1",
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def covers(self, allocation: Allocation) -> bool:
        """Whether it is an array operation on every byte."""
        return bool(
            self.layout
            and self.layout.size * self.layout.itemsize == self.end - self.start == allocation.size
        )


@dataclass(eq=False, slots=True)
class Work:
    #: The kernel's name; empty for a copy.
    kernel: str
    job: Job
    end: Point
    location: Location
    #: The lines already reported for it, so that a loop gives one finding.
    reported: set[Location] = field(default_factory=set)

    @property
    def stream(self) -> int:
        return self.job.stream.handle

    def title(self, use: Use | None = None) -> str:
        if use and use.layout:
            return "an array operation"
        return f"the kernel {self.kernel}" if self.kernel else "an asynchronous copy"


def uses_of_launch(
    touched: Sequence[tuple[Allocation, Traffic]], arguments: Sequence[tuple[Allocation | None, Array]]
) -> Iterator[tuple[Allocation, Use]]:
    for allocation, traffic in touched:
        for use in _uses_of(traffic, [array for owner, array in arguments if owner is allocation]):
            yield allocation, use


def _uses_of(traffic: Traffic, arguments: Sequence[Array]) -> list[Use]:
    """What a launch read and wrote of one allocation, under the names of the arguments that lie there."""
    arrays = arguments or [traffic.array]
    uses = [
        Use(max(span.start, start), min(span.stop, end), writes, array.name)
        for span, writes in ((traffic.stored, True), (traffic.loaded, False))
        if span
        for array in arrays
        for start, end in [array.extent]
    ]
    if traffic.stored_sectors and not traffic.stored:
        uses += [Use(*array.extent, True, array.name, is_atomic=True) for array in arrays]
    return [use for use in uses if use.start < use.end]


class Hazards:
    def __init__(self, board: Board, attachments: MutableMapping[Allocation, str | int]) -> None:
        self._board, self._attachments = board, attachments
        self._uses: weakref.WeakKeyDictionary[Allocation, dict[int, dict[Use, Work]]]
        self._uses = weakref.WeakKeyDictionary()
        #: Work cannot race while there is only one stream, and has mostly finished before anyone asks.
        self._put_off: list[tuple[Work, Iterable[tuple[Allocation, Use]]]] = []
        self._first_stream: Stream | None = None
        self._has_one_stream = True
        #: The latest kernel of each stream, until it is seen to have finished.
        self._last_kernels: dict[int, Work] = {}
        self._sweep_at = _REMEMBERED
        #: Kernels that could reach a managed allocation before its attachment changed.
        self._earlier: weakref.WeakKeyDictionary[Allocation, list[Work]] = weakref.WeakKeyDictionary()

    def add(self, work: Work, uses: Iterable[tuple[Allocation, Use]] = ()) -> list[Finding]:
        """Note work on the GPU, and return its races with other streams' work. `uses` may be read later."""
        if work.kernel:
            self._last_kernels[work.stream] = work
            if len(self._last_kernels) > self._sweep_at:
                self._sweep_at = 2 * len(self._running_kernels()) + _REMEMBERED
        if self._first_stream is None:
            self._first_stream = work.job.stream
        self._has_one_stream &= work.job.stream is self._first_stream
        if self._has_one_stream and len(self._put_off) < _REMEMBERED:
            if self._put_off and self._put_off[-1][0].job.has_finished:
                self._put_off.clear()
            self._put_off.append((work, uses))
            return []
        self._catch_up()
        return self._enter(work, uses)

    def _catch_up(self) -> None:
        put_off, self._put_off = self._put_off, []
        for work, uses in put_off:
            if not work.job.has_finished:
                self._enter(work, uses)

    def _enter(self, work: Work, uses: Iterable[tuple[Allocation, Use]]) -> list[Finding]:
        findings = []
        for allocation, use in uses:
            if (streams := self._uses.get(allocation)) is None:
                streams = self._uses[allocation] = {}
            for other, used in _clashes(streams, use, work.end):
                is_sure = (
                    not (use.is_atomic or used.is_atomic) or use.covers(allocation) or used.covers(allocation)
                )
                if is_sure and work.location not in other.reported:
                    other.reported.add(work.location)
                    findings.append(_race_of_streams(work, use, other, used))
            own = streams.setdefault(work.stream, {})
            own.pop(use, None)
            own[use] = work
            if len(own) > _REMEMBERED:
                del own[next(iter(own))]
            if len(streams) > _REMEMBERED:
                del streams[next(iter(streams))]
        return findings

    def _running_kernels(self) -> list[Work]:
        self._last_kernels = {
            stream: work for stream, work in self._last_kernels.items() if not work.job.has_finished
        }
        return list(self._last_kernels.values())

    def attach(self, allocation: Allocation, to: str | int, is_new: bool = False) -> None:
        if not is_new:
            self._earlier[allocation] = self._kernels_that_reach(allocation)
        self._attachments[allocation] = to

    def _kernels_that_reach(self, allocation: Allocation) -> list[Work]:
        """Those in flight that could use managed memory, whether or not they do."""
        owner = self._attachments.get(allocation, "global")
        earlier = [work for work in self._earlier.get(allocation, ()) if not work.job.has_finished]
        now = [work for work in self._running_kernels() if owner in ("global", work.stream)]
        return list(dict.fromkeys(earlier + now))

    def check_attachment(self, work: Work, allocation: Allocation, name: str) -> Finding | None:
        """With no concurrent access, a kernel may use only the managed memory that is attached to it."""
        owner = self._attachments.get(allocation, "global")
        if self._board.concurrent_managed_access or owner in ("global", work.stream):
            return None
        whose = "the host" if owner == "host" else "another stream"
        message = (
            f"The kernel uses managed memory{_named(name)} that is attached to {whose}. "
            f"On a {self._board.title} the result is undefined."
        )
        fix = 'Call labkit.attach(array, "global") before the launch.'
        return Finding("managed", "error", message, fix, work.location, None, work.kernel, name)

    def _kernels_that_exclude_host(self, allocation: Allocation) -> list[Work]:
        is_exclusive = allocation.kind == "managed" and not self._board.concurrent_managed_access
        return self._kernels_that_reach(allocation) if is_exclusive else []

    def in_flight(self, allocation: Allocation) -> list[Use]:
        self._catch_up()
        if self._kernels_that_exclude_host(allocation):
            return [Use(allocation.address, allocation.address + allocation.size, writes=True)]
        streams = self._uses.get(allocation, {}).values()
        return [use for uses in streams for use, work in uses.items() if not work.job.has_finished]

    def check_host(self, allocation: Allocation, use: Use, location: Location) -> Finding | None:
        """The finding for an access by the host, unless it is safe or has been reported."""
        self._catch_up()
        verb, name = "writes" if use.writes else "reads", ""
        if kernels := self._kernels_that_exclude_host(allocation):
            work = kernels[-1]
            if all(item.stream == self._attachments.get(allocation) for item in kernels):
                why = "since the buffer is attached to that kernel's stream"
                fix = "Wait for that stream first, with stream.synchronize()."
            else:
                why = "even if the kernel uses other memory"
                fix = "Call cuda.synchronize() first, or attach the buffer to the host before the launch."
            message = (
                f"The host {verb} managed memory while {work.title()} may still be running. "
                f"On a {self._board.title} that kills the process, {why}."
            )
        elif clashes := _clashes(self._uses.get(allocation, {}), use, Point()):
            work, used = clashes[-1]
            name = used.name
            message = (
                f"The host {verb} {allocation.kind} memory{_named(name)} that {work.title(used)} "
                f"may still be {'writing' if used.writes else 'reading'}."
            )
            fix = "Call stream.synchronize() or cuda.synchronize() first."
        else:
            return None
        if location in work.reported:
            return None
        work.reported.add(location)
        return Finding(
            "managed" if kernels else "race",
            "error",
            message,
            fix,
            location,
            work.location,
            work.kernel,
            name,
        )


def _clashes(streams: dict[int, dict[Use, Work]], use: Use, now: Point) -> list[tuple[Work, Use]]:
    """Each stream's latest clashing use that does not happen before `now`. `Point()` is the host's.

    A stream whose uses have all finished is forgotten.
    """
    clashes = []
    for stream, uses in list(streams.items()):
        if next(reversed(uses.values())).job.has_finished:
            del streams[stream]
            continue
        for used, work in reversed(uses.items()):
            if now.follows(work.job):
                break
            if use.clashes_with(used):
                clashes.append((work, used))
                break
    return clashes


def _race_of_streams(work: Work, use: Use, other: Work, used: Use) -> Finding:
    name = use.name or used.name
    subject = work.title(use) if work.kernel else "a copy"
    message = (
        f"{subject[0].upper()}{subject[1:]} {'writes' if use.writes else 'reads'} "
        f"memory{_named(name)} that {other.title(used)}, in another stream, may still be "
        f"{'writing' if used.writes else 'reading'}."
    )
    fix = (
        "Put both in one stream, give each stream memory of its own, or make the later one wait for an event."
    )
    if use.layout or used.layout:
        fix += " An array operation goes to CuPy's current stream, which `with stream:` sets."
    kernels = [item.kernel for item, its in ((work, use), (other, used)) if item.kernel and not its.layout]
    return Finding(
        "race", "error", message, fix, work.location, other.location, next(iter(kernels), ""), name
    )


def _named(name: str) -> str:
    return f" ({name})" if name else ""
