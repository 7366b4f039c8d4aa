"""Host accesses that come too early: before the GPU is known to have finished with the memory."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter

from labkit.boards import Board
from labkit.runtime import sources
from labkit.runtime.timeline import Point, Timeline
from labkit.vgpu.findings import Finding, Location
from labkit.vgpu.memory import Allocation


@dataclass(frozen=True)
class Use:
    """Bytes that the host can see, and that work in flight reads or writes."""

    start: int
    end: int
    writes: bool
    name: str = ""


@dataclass(frozen=True)
class Work:
    #: The kernel's name; empty for a copy.
    kernel: str
    stream: int
    end: Point
    location: Location
    uses: list[Use]
    #: The managed allocations that a kernel could reach, whether or not it does.
    reachable: list[Allocation]


class Hazards:
    def __init__(self, board: Board, timeline: Timeline) -> None:
        self._board, self._timeline = board, timeline
        self._in_flight: list[Work] = []

    def add(self, work: Work) -> None:
        # Later work of the same kind in a stream stands in for the earlier, which keeps the list short.
        same = attrgetter("kernel", "stream", "uses", "reachable")
        self._in_flight = [old for old in self._unfinished() if same(old) != same(work)] + [work]

    def expose(self, allocation: Allocation) -> None:
        """New managed memory is open even to kernels that are already running."""
        for work in self._unfinished():
            if work.kernel:
                work.reachable.append(allocation)

    def _unfinished(self) -> list[Work]:
        self._in_flight = [work for work in self._in_flight if not self._timeline.has_finished(work.end)]
        return self._in_flight

    def check(self, allocation: Allocation, start: int, end: int, writes: bool) -> Finding | None:
        verb = "writes" if writes else "reads"
        for work in reversed(self._unfinished()):
            if allocation in work.reachable and not self._board.concurrent_managed_access:
                message = (
                    f"The host {verb} managed memory while the kernel {work.kernel} may still be running. "
                    f"On a {self._board.title} that kills the process, even if the kernel uses other memory."
                )
                fix = "Call cuda.synchronize() first, or attach the buffer to the host before the launch."
                return Finding("managed", "error", message, fix, sources.caller(), work.location, work.kernel)
            for use in work.uses:
                if use.start < end and start < use.end and (writes or use.writes):
                    what = f"the kernel {work.kernel}" if work.kernel else "an asynchronous copy"
                    named = f" ({use.name})" if use.name else ""
                    message = (
                        f"The host {verb} {allocation.kind} memory{named} that {what} may still be "
                        f"{'writing' if use.writes else 'reading'}."
                    )
                    fix = "Call stream.synchronize() or cuda.synchronize() first."
                    return Finding(
                        "race", "error", message, fix, sources.caller(), work.location, work.kernel, use.name
                    )
        return None
