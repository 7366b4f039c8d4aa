"""One virtual board: what the driver does on a real one, with a log of it all."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labkit.boards import Board
from labkit.runtime import model, sources
from labkit.runtime.hazards import Hazards, Use, Work
from labkit.runtime.progress import Progress
from labkit.runtime.settings import BackendError, Settings
from labkit.runtime.timeline import DEFAULT_STREAM, Operation, Point, Timeline
from labkit.vgpu.arrays import Array
from labkit.vgpu.findings import Finding, Triple
from labkit.vgpu.launch import LaunchRefused, launch
from labkit.vgpu.memory import Allocation, InvalidAddress, Kind, Memory
from labkit.vgpu.module import Kernel
from labkit.vgpu.request import LaunchRequest
from labkit.vgpu.trace import Trace

#: One address space serves every virtual board, so an array can be tried on several.
MEMORY = Memory()
#: The lists of traces and operations drop their older half when they grow past this.
_LONGEST_HISTORY = 20_000

#: The virtual boards in use, innermost last. Empty while launches go to a real GPU.
active: list[VirtualGpu] = []
#: Who may use each managed allocation, and whether its pages were last used by the GPU.
_attachments: weakref.WeakKeyDictionary[Allocation, str | int] = weakref.WeakKeyDictionary()
_on_gpu: weakref.WeakSet[Allocation] = weakref.WeakSet()
_events: dict[int, Point] = {}


def current() -> VirtualGpu:
    if not active:
        raise BackendError(
            "This belongs to the virtual GPU. Use it inside `with labkit.virtual():`, or make it again."
        )
    return active[-1]


class NotSupported(Exception):
    """The board lacks the feature."""


class KernelFailed(Exception):
    """An assertion or a trap ended the launch."""


class UnsupportedKernel(RuntimeError):
    """The virtual GPU cannot run the kernel, so there is no result."""


class VirtualGpu:
    """`labkit.virtual()` gives one. `board`, `traces`, `findings` and `log` are public."""

    def __init__(
        self, board: Board, settings: Settings, show: Callable[[Finding], None] | None, keep: int = 0
    ) -> None:
        self.board = board
        #: One for each launch of the program's own kernels.
        self.traces: list[Trace] = []
        self.findings: list[Finding] = []
        self.log: list[Operation] = []
        self.settings = settings
        self.on_launch: Callable[[Trace], None] | None = None
        self._show, self._keep = show, keep
        self._launches = 0
        self._timeline = Timeline()
        self._hazards = Hazards(board, self._timeline)

    def __repr__(self) -> str:
        return f"<virtual {self.board.title}>"

    def report(self, finding: Finding) -> None:
        _append(self.findings, finding)
        if self._show:
            self._show(finding)

    # Memory.

    @property
    def memory_limit(self) -> int:
        return min(self.board.memory_bytes, self.settings.memory_limit)

    @property
    def free_memory(self) -> int:
        return max(0, self.memory_limit - MEMORY.used_bytes)

    def allocate(self, size: int, kind: Kind = "device", attached: str = "global") -> Allocation:
        allocation = MEMORY.allocate(size, kind, limit=self.memory_limit)
        if kind == "managed":
            _attachments[allocation] = attached
            if attached == "global":
                self._hazards.expose(allocation)
        return allocation

    def register(self, address: int, size: int) -> Allocation:
        if not self.board.can_register_host:
            message = f"A {self.board.title} cannot register host memory."
            fix = "Allocate it pinned or mapped instead, with cuda.pinned_array or cuda.mapped_array."
            self.report(Finding("unsupported", "error", message, fix, sources.caller()))
            raise NotSupported(f"{message} {fix}")
        return MEMORY.register(_host_bytes(address, size))

    def copy(self, target: int, source: int, size: int, stream: int | None = None) -> None:
        """Copy between any two kinds of memory. With no stream, the host waits for it."""
        into, out_of = MEMORY.find(target), MEMORY.find(source)
        if size == 0:
            return
        if into and out_of:
            MEMORY.copy(target, source, size)
        elif into:
            MEMORY.write(target, size, _host_bytes(source, size))
        else:
            _host_bytes(target, size)[:] = MEMORY.read(source, size)
        ends = [item.kind if item else "pageable" for item in (into, out_of)]
        is_host = [kind not in ("device", "constant", "managed") for kind in ends]
        direction = "to host" if is_host[0] else "to device" if is_host[1] else "on device"
        memory = "" if direction == "on device" else ends[is_host.index(True)]
        seconds = model.copy_seconds(self.board, size, direction, memory)
        # A discrete card has a copy engine for each direction.
        engine = "compute" if direction == "on device" else "copy" if self.board.integrated else direction
        work = self._submit("copy", direction, stream or DEFAULT_STREAM, engine, seconds, size, memory)
        if memory == "pageable" or (stream is None and direction != "on device"):
            self._timeline.wait_for(work.end)
        else:
            sides = ((into, target, True), (out_of, source, False))
            work.uses.extend(
                Use(at, at + size, writes) for item, at, writes in sides if item and item.on_host
            )
            self._hazards.add(work)

    def fill(self, target: int, value: int, size: int, stream: int | None = None) -> None:
        if size:
            MEMORY.write(target, size, value & 255)
            self.run_library("fill", size, stream or DEFAULT_STREAM)

    def host_touches(self, start: int, end: int, writes: bool) -> None:
        if (allocation := MEMORY.find(start)) is None:
            return
        if finding := self._hazards.check(allocation, start, end, writes):
            self.report(finding)
        if allocation in _on_gpu:
            self._timeline.wait_for(self._migrate(allocation, "to host", DEFAULT_STREAM))

    def _migrate(self, allocation: Allocation, direction: str, stream: int, kind: Any = "migrate") -> Point:
        """Managed memory moves over the link of a discrete card, and stays put on an integrated one."""
        moves = not self.board.integrated and (allocation in _on_gpu) != (direction == "to device")
        (_on_gpu.add if direction == "to device" else _on_gpu.discard)(allocation)
        if not moves and kind == "migrate":
            return self._timeline.host
        seconds = model.copy_seconds(self.board, allocation.size, direction, "managed") if moves else 0.0
        return self._submit(
            kind, direction, stream, direction, seconds, allocation.size * moves, "managed"
        ).end

    def prefetch(self, address: int, to_host: bool, stream: int) -> None:
        allocation = _managed(address)
        if not self.board.concurrent_managed_access:
            raise NotSupported(
                f"A {self.board.title} cannot prefetch managed memory. Use labkit.attach instead."
            )
        self._migrate(allocation, "to host" if to_host else "to device", stream, "prefetch")

    def attach(self, address: int, to: str, stream: int) -> None:
        """`to` is "global", "host" or "single"."""
        allocation = _managed(address)
        self._submit("attach", to, stream, f"hints {stream}", 0.0, memory="managed")
        _attachments[allocation] = stream if to == "single" else to

    # Work.

    def _submit(
        self, kind: Any, name: str, stream: int, engine: str, seconds: float, size: int = 0, memory: str = ""
    ) -> Work:
        start, end = self._timeline.submit(stream, engine, seconds, alone=memory == "pageable")
        location = sources.caller()
        _append(
            self.log,
            Operation(kind, name, self._timeline.number(stream), start, end.time, location, size, memory),
        )
        if kind not in ("launch", "library"):
            return Work("", stream, end, location, [], [])
        managed = (item for item in MEMORY.host_allocations if item.kind == "managed")
        owned = [item for item in managed if _attachments.get(item, "global") in ("global", stream)]
        return Work(name, stream, end, location, [], owned)

    def run_library(self, name: str, size: int, stream: int, operations: int = 0) -> None:
        """Account for a CuPy operation, which NumPy has carried out."""
        seconds = model.library_seconds(self.board, size, operations)
        self._hazards.add(self._submit("library", name, stream, "compute", seconds, size))

    def launch(
        self,
        kernel: Kernel,
        grid: Triple,
        block: Triple,
        parameters: Sequence[bytes],
        arrays: Sequence[Array],
        stream: int,
        is_own: bool = True,
        **options: Any,
    ) -> None:
        """`is_own` is false for a library's kernel, which gets no Trace in `traces`."""
        self._launches += 1
        with Progress(kernel.name) as progress:
            request = LaunchRequest(
                kernel,
                grid,
                block,
                parameters,
                self.board,
                arrays=arrays,
                location=sources.caller(),
                seed=(self.settings.seed, self._launches),
                budget=self.settings.budget,
                keep=self._keep,
                on_progress=progress.update,
                **options,
            )
            try:
                trace = launch(request)
            except LaunchRefused as refusal:
                self.report(refusal.finding)
                raise
        sys.stdout.write(trace.output)
        self._account_for(trace, arrays, stream, is_own)
        for finding in trace.findings:
            self.report(finding)
        if not trace.completed:
            for finding in trace.findings:
                if finding.severity == "error" and finding.kind in ("launch", "unsupported"):
                    raise (KernelFailed if finding.kind == "launch" else UnsupportedKernel)(finding.message)

    def _account_for(self, trace: Trace, arrays: Sequence[Array], stream: int, is_own: bool) -> None:
        uses = []
        for traffic in trace.traffic if MEMORY.host_allocations else ():
            allocation = MEMORY.find(traffic.array.address)
            if allocation and allocation.on_host:
                if allocation.kind == "managed":
                    self._migrate(allocation, "to device", stream)
                parts = [array for array in arrays if MEMORY.find(array.address) is allocation] or [
                    traffic.array
                ]
                uses += [Use(*array.extent, traffic.stored_sectors > 0, array.name) for array in parts]
        kind = "launch" if is_own else "library"
        work = self._submit(kind, trace.kernel, stream, "compute", model.kernel_seconds(trace))
        work.uses.extend(uses)
        self._hazards.add(work)
        if is_own:
            _append(self.traces, trace)
            if self.on_launch:
                self.on_launch(trace)

    # Waiting.

    def synchronize(self, stream: int | None = None) -> None:
        timeline = self._timeline
        self._wait(
            timeline.everything() if stream is None else timeline.tail(stream),
            "device" if stream is None else "stream",
            stream,
        )

    def _wait(self, point: Point, name: str, stream: int | None) -> None:
        start = self._timeline.host.time
        self._timeline.wait_for(point)
        number = None if stream is None else self._timeline.number(stream)
        _append(
            self.log,
            Operation("synchronise", name, number, start, self._timeline.host.time, sources.caller()),
        )

    def record_event(self, event: int, stream: int) -> None:
        _events[event] = self._timeline.tail(stream)

    def wait_for_event(self, event: int, stream: int | None = None) -> None:
        """Make a stream wait, or with none the host."""
        if stream is None:
            self._wait(_events.get(event, Point()), "event", None)
        else:
            self._timeline.make_wait(stream, _events.get(event, Point()))


def elapsed_ms(start: int, end: int) -> float:
    if start not in _events or end not in _events:
        raise ValueError("Record both events before asking for the time between them.")
    return (_events[end].time - _events[start].time) * 1e3


def forget_event(event: int) -> None:
    _events.pop(event, None)


def _managed(address: int) -> Allocation:
    allocation = MEMORY.find(address)
    if allocation is None or allocation.kind != "managed":
        raise InvalidAddress("This works on managed memory only, such as cuda.managed_array gives.")
    return allocation


def _host_bytes(address: int, size: int) -> np.ndarray:
    if not 0 < address < 2**48:
        raise InvalidAddress(
            f"The memory at {address:#x} is neither the host's nor allocated on the virtual GPU."
        )
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


def _append(history: list[Any], item: Any) -> None:
    if len(history) >= _LONGEST_HISTORY:
        del history[: _LONGEST_HISTORY // 2]
    history.append(item)
