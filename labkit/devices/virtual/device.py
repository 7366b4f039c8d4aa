"""One virtual board: what the driver does on a real one, with checks and a log of it all."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from cuda.bindings import driver

from labkit import boards
from labkit.core.arrays import Array
from labkit.core.findings import NOWHERE, Finding, Location
from labkit.core.launch_spec import LaunchSpec
from labkit.core.operation import Bound, Operation
from labkit.core.trace import Trace
from labkit.devices import protocol
from labkit.devices.errors import CudaError, ErrorCode, UnsupportedKernel
from labkit.devices.protocol import (
    DEFAULT_STREAM,
    Attachment,
    Buffer,
    LaunchConfig,
    MemoryKind,
    bytes_of,
    check_count,
    extent,
)
from labkit.devices.settings import Settings
from labkit.devices.virtual import time_model
from labkit.devices.virtual.attributes import attributes_of
from labkit.devices.virtual.context import Event, VirtualContext
from labkit.devices.virtual.hazards import Hazards, Use, Work, uses_of_launch
from labkit.devices.virtual.host_pointers import with_host_cause
from labkit.devices.virtual.modules import LaunchCost, VirtualKernel, VirtualModule
from labkit.devices.virtual.time_model import Estimate
from labkit.devices.virtual.timeline import Point, Stream, Timeline
from labkit.toolchain import compilers
from labkit.vgpu import launch as launching
from labkit.vgpu.engine import entry
from labkit.vgpu.memory import Allocation, InvalidAddress, OutOfMemory

#: The lists of traces, findings and operations drop their older half when they grow past this.
_LONGEST_HISTORY = 20_000
#: The kinds of memory that a copy reaches without crossing to the host.
_ON_DEVICE = ("device", "constant", "managed")

#: Given a kernel's name, a context that yields a function to call with the fraction that is done.
ProgressBar = Callable[[str], contextlib.AbstractContextManager[Callable[[float], None]]]
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Span(NamedTuple):
    """Bytes that a library call reads or writes."""

    address: int
    size: int
    name: str = ""
    #: For an array operation: the elements, which may have gaps between them.
    layout: Array | None = None


class Cost(NamedTuple):
    """What the modelled time of a library call is worked out from."""

    bytes_moved: int
    flops: int = 0
    #: A product of float16 matrices, which tensor cores can do.
    is_half_product: bool = False


class Equivalent(NamedTuple):
    """The plain call that does a library call's work: "zero", "copy" or "sgemm". The output is last."""

    name: str
    addresses: tuple[int, ...]
    sizes: tuple[int, ...]


def _driver_call(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run one call at a time, and give the memory's errors CUDA's codes."""

    @functools.wraps(method)
    def call(*args: _P.args, **options: _P.kwargs) -> _R:
        __tracebackhide__ = True
        device: Any = args[0]
        with device.context.lock:
            try:
                return method(*args, **options)
            except OutOfMemory as error:
                raise CudaError(ErrorCode.OUT_OF_MEMORY, str(error)) from None
            except InvalidAddress as error:
                raise CudaError(ErrorCode.INVALID_VALUE, str(error)) from None

    return call


class VirtualDevice:
    """`labkit.virtual()` gives one. `board`, `traces`, `findings` and `log` are public.

    It implements `Device`, whose docstrings say what each call does. The calls under "Beyond the protocol"
    are for checking host code, and for front ends that do a library's work themselves.
    """

    def __init__(
        self,
        board: boards.Board,
        settings: Settings,
        sink: Callable[[Finding], None] | None = None,
        *,
        context: VirtualContext | None = None,
        keep: int = 0,
        progress: ProgressBar | None = None,
    ) -> None:
        """`sink` gets each finding as it is made. With no `context` the device shares nothing with another.

        `keep` is how many requests and steps each trace keeps for pictures.
        """
        self.board, self.settings, self.sink = board, settings, sink
        self.context = context or VirtualContext()
        #: One for each launch of the program's own kernels.
        self.traces: list[Trace] = []
        self.findings: list[Finding] = []
        self.log: list[Operation] = []
        self.on_launch: Callable[[Trace], None] | None = None
        #: Sees each launch of the program's own kernels before it runs.
        self.before_launch: Callable[[VirtualKernel, LaunchSpec], None] | None = None
        #: Sees every launch, a library's too, and gives the advice that is no finding.
        self.adviser: Callable[[VirtualKernel, Trace], None] | None = None
        #: Gets what a front end has to say that is no finding.
        self.remark: Callable[[str], None] = lambda text: None
        #: Set by a check, which must see every launch.
        self.is_exclusive = False
        #: Gets what each kernel prints.
        self.on_output: Callable[[str], object] = lambda text: sys.stdout.write(text)
        #: Turned off where nobody reads the counters, and on where those of the caches are wanted too.
        #: A launch that is being timed gets both.
        self.exact_counts, self.models_caches = True, settings.models_caches
        self._keep, self._progress = keep, progress
        self._launches = 0
        self._memory, self._timeline = self.context.memory, Timeline()
        self._hazards = Hazards(board, self.context.attachments)

    def __repr__(self) -> str:
        return f"<virtual {self.board.title}>"

    @property
    def name(self) -> str:
        return f"Virtual {self.board.title}"

    @property
    def target(self) -> compilers.Target:
        return compilers.target_for(self.board)

    def attributes(self) -> dict[str, int]:
        return attributes_of(self.board)

    # Memory.

    def memory_info(self) -> tuple[int, int]:
        total = min(self.board.memory_bytes, self.settings.memory_limit)
        return max(0, total - self._memory.used_bytes), total

    @_driver_call
    def allocate(self, size: int, kind: MemoryKind = "device", attached: Attachment = "global") -> Allocation:
        return self._attached(self._memory.allocate(size, kind, limit=self.memory_info()[1]), attached)

    def _attached(self, allocation: Allocation, to: Attachment) -> Allocation:
        if allocation.kind == "managed":
            self._hazards.attach(allocation, to, is_new=True)
        return allocation

    def register(self, buffer: Buffer, *, at: Location = NOWHERE) -> Allocation:
        return self.adopt(buffer, "registered", at=at)

    @_driver_call
    def free(self, allocation: protocol.Allocation) -> None:
        self._memory.free(_own(allocation))

    @_driver_call
    def find(self, address: int) -> Allocation | None:
        """Device memory is found even if it was lately freed, or the address is past its end."""
        return self._memory.find(address)

    @_driver_call
    def copy(
        self,
        target: int | Buffer,
        source: int | Buffer,
        size: int,
        stream: int | None = None,
        *,
        rows: int = 1,
        pitches: tuple[int, int] = (0, 0),
        at: Location = NOWHERE,
    ) -> None:
        queue = self._stream(stream or DEFAULT_STREAM)
        target_extent, source_extent = extent(size, rows, pitches[0]), extent(size, rows, pitches[1])
        if not target_extent:
            return
        uses: list[tuple[Allocation, Use]] = []
        target_kind, into = self._side_of_copy(target, target_extent, True, uses)
        source_kind, out_of = self._side_of_copy(source, source_extent, False, uses)
        for row in range(rows):
            self._move(into, row * pitches[0], out_of, row * pitches[1], size)
        if not uses:
            return
        if target_kind not in _ON_DEVICE:
            direction, memory = "to host", target_kind
        elif source_kind not in _ON_DEVICE:
            direction, memory = "to device", source_kind
        else:
            direction, memory = "on device", ""
        time = time_model.copy(self.board, size * rows, direction, memory)
        engine = "compute" if direction == "on device" else direction
        work = self._submit("copy", direction, queue, engine, time, at, size * rows, memory)
        self._note(work, uses)
        if target_kind == "pageable" or (stream is None and direction != "on device"):
            self._timeline.wait_for(work.end)
        elif memory == "pageable":
            # The call returns once the source is staged, and promises nothing about the stream.
            self._timeline.keep_host_until(work.end.time)

    def _side_of_copy(
        self, side: int | Buffer, size: int, writes: bool, uses: list[tuple[Allocation, Use]]
    ) -> tuple[str, int | np.ndarray]:
        """Its kind of memory, and its address or else its bytes. The use of an allocation is added."""
        if not isinstance(side, int):
            return "pageable", bytes_of(side, size, writes)
        allocation, _ = self._memory.span(side, size)
        uses.append((allocation, Use(side, side + size, writes)))
        return allocation.kind, side

    def _move(
        self, target: int | np.ndarray, into: int, source: int | np.ndarray, out_of: int, size: int
    ) -> None:
        """`into` and `out_of` are offsets."""
        if not isinstance(source, int):
            data = source[out_of : out_of + size]
        elif isinstance(target, int):
            return self._memory.copy(target + into, source + out_of, size)
        else:
            data = self._memory.read(source + out_of, size)
        if isinstance(target, int):
            self._memory.write(target + into, size, data)
        else:
            target[into : into + size] = data

    def _use(self, span: Span, writes: bool) -> tuple[Allocation, Use]:
        allocation, _ = self._memory.span(span.address, span.size)
        return allocation, Use(span.address, span.address + span.size, writes, span.name, layout=span.layout)

    @_driver_call
    def memset(
        self,
        target: int,
        value: int,
        size: int,
        stream: int = DEFAULT_STREAM,
        *,
        rows: int = 1,
        pitch: int = 0,
        at: Location = NOWHERE,
    ) -> None:
        queue = self._stream(stream)
        if whole := extent(size, rows, pitch):
            use = self._use(Span(target, whole), writes=True)
            for row in range(rows):
                self._memory.write(target + row * pitch, size, value & 255)
            self._submit_library("fill", Cost(size * rows), queue, [use], at)

    @_driver_call
    def attach(
        self, address: int, to: Attachment, stream: int = DEFAULT_STREAM, *, at: Location = NOWHERE
    ) -> None:
        allocation, queue = self._managed(address), self._stream(stream)
        if address != allocation.address:
            raise InvalidAddress("Attach the whole managed array, not a part of it.")
        if to == "single" and queue.handle == DEFAULT_STREAM:
            raise InvalidAddress('Attaching to "single" needs a stream other than the default one.')
        self._submit("attach", to, queue, None, Estimate(0.0), at, memory="managed")
        self._hazards.attach(allocation, queue.handle if to == "single" else to)

    @_driver_call
    def prefetch(
        self, address: int, size: int, to_host: bool, stream: int = DEFAULT_STREAM, *, at: Location = NOWHERE
    ) -> None:
        """The whole allocation moves, whatever the size."""
        allocation = self._managed(address)
        if not self.board.concurrent_managed_access:
            message = f"A {self.board.title} cannot prefetch managed memory. Use labkit.attach instead."
            raise CudaError(ErrorCode.NOT_SUPPORTED, message)
        self._migrate("prefetch", allocation, "to host" if to_host else "to device", self._stream(stream), at)

    def _managed(self, address: int) -> Allocation:
        allocation = self._memory.find(address)
        if allocation is None or allocation.kind != "managed":
            raise InvalidAddress("This works on managed memory only, such as cuda.managed_array gives.")
        return allocation

    def _send(self, allocation: Allocation, direction: str) -> int:
        """The bytes that move. Managed memory crosses a discrete card's link, and stays put in a Jetson."""
        moves = self.context.homes.get(allocation, direction) != direction and not self.board.integrated
        self.context.homes[allocation] = direction
        return allocation.size if moves else 0

    def _migrate(
        self, kind: Any, allocation: Allocation, direction: str, stream: Stream, at: Location
    ) -> None:
        size = self._send(allocation, direction)
        if size or kind == "prefetch":
            time = time_model.copy(self.board, size, direction, "managed") if size else Estimate(0.0)
            self._submit(kind, direction, stream, direction, time, at, size, "managed")

    # Kernels.

    @_driver_call
    def load(self, ptx: Sequence[str], checked_ptx: Sequence[str] = ()) -> VirtualModule:
        """`checked_ptx` is a Numba kernel's second build, with index checks."""
        return VirtualModule(ptx, self._memory, checked_ptx)

    def _loaded_here(self, kernel: protocol.Kernel) -> VirtualKernel:
        if not isinstance(kernel, VirtualKernel) or kernel.loaded.module.memory is not self._memory:
            raise CudaError(ErrorCode.INVALID_HANDLE, f"{kernel.image.name} was loaded on another device.")
        return kernel

    def max_threads(self, kernel: protocol.Kernel) -> int:
        return self._loaded_here(kernel).loaded.max_threads(self.board)

    def active_blocks(self, kernel: protocol.Kernel, threads: int, dynamic_shared_bytes: int = 0) -> int:
        shared = kernel.static_shared_bytes + dynamic_shared_bytes
        return boards.occupancy(self.board, threads, kernel.registers, shared).blocks_per_multiprocessor

    def launch(
        self,
        kernel: protocol.Kernel,
        config: LaunchConfig,
        parameters: Sequence[bytes],
        stream: int = DEFAULT_STREAM,
        *,
        arrays: Sequence[Array] = (),
        is_library: bool = False,
        at: Location = NOWHERE,
    ) -> None:
        """A library's kernel gets no Trace in `traces`. Raises UnsupportedKernel if there is no result."""
        __tracebackhide__ = True
        own = self._loaded_here(kernel)
        check_count(kernel, parameters)
        # Not under our lock, which other threads need while the engine is being built.
        self.warm_up()
        progress = self._progress(kernel.image.name) if self._progress else contextlib.nullcontext()
        with self.context.lock:
            queue = self._stream(stream)
            self._launches += 1
            is_timed = self._is_being_timed()
            spec = LaunchSpec(
                parameters=parameters,
                board=self.board,
                arrays=arrays,
                location=at,
                seed=(self.settings.seed, self._launches),
                budget=self.settings.budget,
                memory_limit=self.settings.memory_limit,
                keep=self._keep,
                exact_counts=self.exact_counts or is_timed,
                models_caches=self.models_caches or is_timed,
                is_timed=is_timed,
                honours_waivers=self.settings.honours_waivers,
                **vars(config),
            )
            with progress as on_progress:
                try:
                    if self.before_launch and not is_library:
                        self.before_launch(own, spec)
                    trace = launching.launch(own.loaded, spec, on_progress)
                except launching.LaunchRefused as refusal:
                    self.report(refusal.finding)
                    raise CudaError(
                        getattr(driver.CUresult, refusal.code), str(refusal), refusal.finding
                    ) from None
            # A host with an allocator of its own is another process, whose front end knows its addresses.
            if not self._memory.host_allocator:
                trace.findings = [with_host_cause(item, spec, self._memory) for item in trace.findings]
            if trace.output:
                self.on_output(trace.output)
            self._account_for(trace, own.cost_of(trace), arrays, queue, is_library, at)
            for finding in trace.findings:
                self.report(finding)
            if self.adviser:
                self.adviser(own, trace)
        for finding in () if trace.completed else trace.findings:
            if (finding.severity, finding.kind) == ("error", "launch"):
                raise CudaError(ErrorCode.LAUNCH_FAILED, finding.message, finding)
            if (finding.severity, finding.kind) == ("error", "unsupported"):
                raise UnsupportedKernel(finding.message)

    def _is_being_timed(self) -> bool:
        # A copy, since a finaliser may destroy an event at any moment.
        events = map(self.context.events.get, tuple(self.context.stopwatches))
        return any(event and event.timeline is self._timeline for event in events)

    def _account_for(
        self,
        trace: Trace,
        cost: LaunchCost,
        arrays: Sequence[Array],
        stream: Stream,
        is_library: bool,
        at: Location,
    ) -> None:
        find = self._memory.find
        touched = [(found, part) for part in trace.traffic if (found := find(part.array.address))]
        managed = [(item, part.array.name) for item, part in touched if item.kind == "managed"]
        for allocation, _ in managed:
            self._migrate("migrate", allocation, "to device", stream, at)
        time, cached, uncached = cost
        kind = "library" if is_library else "launch"
        work = self._submit(kind, trace.kernel, stream, "compute", time, at, cached + uncached, "", uncached)
        for allocation, name in managed:
            if finding := self._hazards.check_attachment(work, allocation, name):
                self.report(finding)
        if (heap := self._memory.heap).slabs:
            # One slab of the heap holds the blocks of unrelated kernels.
            touched = [(item, part) for item, part in touched if not heap.slab_at(item.address)]
        self._note(work, uses_of_launch(touched, [(find(array.address), array) for array in arrays]))
        if not is_library:
            _append(self.traces, trace)
            if self.on_launch:
                self.on_launch(trace)

    def _submit(
        self,
        kind: Any,
        name: str,
        stream: Stream,
        engine: str | None,
        time: Estimate,
        at: Location,
        size: int = 0,
        memory: str = "",
        uncached: int = 0,
    ) -> Work:
        job, start, end = self._timeline.submit(stream, engine, time.seconds, alone=memory == "pageable")
        number = self._timeline.number(stream)
        _append(
            self.log, Operation(kind, name, number, start, end.time, at, size, memory, uncached, time.bound)
        )
        return Work(name if kind in ("launch", "library") else "", job, end, at)

    def _submit_library(
        self, name: str, cost: Cost, stream: Stream, uses: Sequence[tuple[Allocation, Use]], at: Location
    ) -> None:
        time = time_model.library(self.board, *cost)
        self._note(self._submit("library", name, stream, "compute", time, at, cost.bytes_moved), uses)

    def _note(self, work: Work, uses: Iterable[tuple[Allocation, Use]]) -> None:
        for finding in self._hazards.add(work, uses):
            self.report(finding)

    # Streams and events.

    def _stream(self, handle: int) -> Stream:
        return self._timeline.stream(*self.context.stream(handle))

    @_driver_call
    def create_stream(self, non_blocking: bool = False) -> int:
        self.context.streams[handle := self.context.new_handle()] = non_blocking
        return handle

    @_driver_call
    def destroy_stream(self, stream: int) -> None:
        if self.context.streams.pop(stream, None) is None:
            raise CudaError(
                ErrorCode.INVALID_HANDLE, "This stream was never created, or is already destroyed."
            )

    @_driver_call
    def synchronize(self, stream: int | None = None, *, at: Location = NOWHERE) -> None:
        queue, start = None if stream is None else self._stream(stream), self._timeline.now
        self._timeline.wait_for_stream(queue)
        name, number = ("stream", self._timeline.number(queue)) if queue else ("device", None)
        _append(self.log, Operation("synchronise", name, number, start, self._timeline.now, at))

    def query_stream(self, stream: int, *, at: Location = NOWHERE) -> bool:
        """It waits, and is always true. So a loop that polls comes to an end."""
        self.synchronize(stream, at=at)
        return True

    def add_callback(self, callback: Callable[[], object], stream: int = DEFAULT_STREAM) -> None:
        """It runs at once. It could tell any thread, so the stream's work then counts as waited for."""
        with self.context.lock:
            self._timeline.tell_host(self._timeline.tail(self._stream(stream)))
        callback()

    @_driver_call
    def create_event(self, timing: bool = True) -> int:
        self.context.events[handle := self.context.new_handle()] = Event(timing)
        return handle

    @_driver_call
    def destroy_event(self, event: int) -> None:
        self.context.stopwatches.discard(event)
        if self.context.events.pop(event, None) is None:
            raise CudaError(
                ErrorCode.INVALID_HANDLE, "This event was never created, or is already destroyed."
            )

    @_driver_call
    def record_event(self, event: int, stream: int = DEFAULT_STREAM) -> None:
        record, queue = self.context.event(event), self._stream(stream)
        record.timeline, record.point = self._timeline, self._timeline.tail(queue)
        record.after = self.log[-1] if self.log else None
        if record.timing:
            self.context.stopwatches.add(event)
        # The event is in its stream, so one in the default stream orders all the others.
        self._timeline.make_wait(queue, record.point)

    @_driver_call
    def wait_event(self, event: int, stream: int | None = None, *, at: Location = NOWHERE) -> None:
        record, start = self.context.event(event), self._timeline.now
        point = record.point if record.timeline is self._timeline else Point()
        if stream is None:
            self._timeline.wait_for(point)
            _append(self.log, Operation("synchronise", "event", None, start, self._timeline.now, at))
        else:
            self._timeline.make_wait(self._stream(stream), point)

    def query_event(self, event: int, *, at: Location = NOWHERE) -> bool:
        """It waits, and is always true. So a loop that polls comes to an end."""
        self.wait_event(event, at=at)
        return True

    @_driver_call
    def elapsed_ms(self, start: int, end: int) -> float:
        events = first, last = self.context.event(start), self.context.event(end)
        if not (first.timing and last.timing):
            problem = "An event that was made with timing turned off has no time."
        elif first.timeline is None or last.timeline is None:
            problem = "Record both events before asking for the time between them."
        elif first.timeline is not last.timeline:
            problem = "Record both events inside one `with labkit.virtual():` block, or both outside it."
        elif first.timeline is self._timeline and not all(
            first.timeline.has_reached(e.point) for e in events
        ):
            message = "The work before the events may still be running. Synchronise on the later event first."
            raise CudaError(ErrorCode.NOT_READY, message)
        else:
            return (last.point.time - first.point.time) * 1e3
        raise CudaError(ErrorCode.INVALID_HANDLE, problem)

    # Beyond the protocol.

    @property
    def is_unverified(self) -> bool:
        return time_model.is_unverified(self.board)

    @_driver_call
    def bound_between(self, start: int, end: int) -> Bound | None:
        """What bounds the time between two recorded events. None if the GPU did nothing then."""
        first, last = self.context.event(start), self.context.event(end)
        if first.timeline is not self._timeline:
            return None
        since = itertools.takewhile(lambda operation: operation is not first.after, reversed(self.log))
        return time_model.main_bound(since, first.point.time, last.point.time)

    @staticmethod
    def warm_up() -> None:
        """Load the engine, or the first time build it, so that no launch has to."""
        entry.load()

    @_driver_call
    def report(self, finding: Finding) -> None:
        _append(self.findings, finding)
        if self.sink:
            self.sink(finding)

    @_driver_call
    def adopt(
        self,
        buffer: Buffer,
        kind: MemoryKind,
        address: int | None = None,
        attached: Attachment = "global",
        *,
        at: Location = NOWHERE,
    ) -> Allocation:
        """Make a host kind of allocation from the caller's bytes.

        `address` is where the program sees them, if it runs in another process.
        """
        if kind in ("device", "constant"):
            raise ValueError(f"Only memory that the host can address can be adopted, not {kind} memory.")
        if kind == "registered" and not self.board.can_register_host:
            message = f"A {self.board.title} cannot register host memory."
            fix = "Allocate it pinned or mapped instead, with cuda.pinned_array or cuda.mapped_array."
            self.report(finding := Finding("unsupported", "error", message, fix, at))
            raise CudaError(ErrorCode.NOT_SUPPORTED, f"{message} {fix}", finding)
        return self._attached(self._memory.register(bytes_of(buffer), kind, address), attached)

    @_driver_call
    def take_over(self, contents: np.ndarray) -> Allocation:
        """Device memory made of bytes that the caller gives up. They count as written."""
        return self._memory.take_over(contents, limit=self.memory_info()[1])

    def stream_number(self, stream: int) -> int:
        """As in the log."""
        return self._timeline.number(self._stream(stream))

    @_driver_call
    def unmap(self, allocation: protocol.Allocation) -> None:
        """Free device memory, and keep its address for `map`."""
        self._memory.unmap(_own(allocation))

    @_driver_call
    def map(self, allocation: protocol.Allocation) -> None:
        """Put fresh memory at an address that `unmap` has kept."""
        self._memory.map(_own(allocation), limit=self.memory_info()[1])

    @_driver_call
    def contents(self, allocation: protocol.Allocation) -> np.ndarray:
        """An allocation's bytes, in place. Using them is no operation, and draws no finding."""
        if allocation.freed:
            raise InvalidAddress(f"The memory at {allocation.address:#x} has been freed.")
        return _own(allocation).data

    def written_flags(self, allocation: protocol.Allocation) -> np.ndarray | None:
        """A flag for each byte, for a writer of `contents` to set. None once all have been written."""
        return _own(allocation).written

    def mark_written(self, allocation: protocol.Allocation) -> None:
        self._memory.mark_written(_own(allocation))

    @_driver_call
    def library_op(
        self,
        name: str,
        reads: Sequence[Span],
        writes: Sequence[Span],
        cost: Cost,
        stream: int = DEFAULT_STREAM,
        *,
        equivalent: Equivalent | None = None,
        at: Location = NOWHERE,
    ) -> None:
        """Account for a library's kernel, whose work the caller does on `contents`.

        Call it first: it raises if a span lies outside its allocation. `writes` count as written from now on,
        but for those with a layout, which the caller marks.
        `equivalent` is what a remote board would run in its place.
        """
        queue = self._stream(stream)
        uses = [self._use(span, False) for span in reads if span.size]
        uses += [self._use(span, True) for span in writes if span.size]
        for allocation, use in uses:
            if allocation.kind == "managed":
                self._migrate("migrate", allocation, "to device", queue, at)
            if use.writes and not use.layout and allocation.written is not None:
                allocation.written[use.start - allocation.address : use.end - allocation.address] = 1
        self._submit_library(name, cost, queue, uses, at)

    @_driver_call
    def note_kernel(self, name: str) -> None:
        """Put one of labkit's own kernels in flight. It takes no time, and the log leaves it out."""
        job, _, end = self._timeline.submit(self._stream(DEFAULT_STREAM), None, 0.0, issue=0.0)
        self._note(Work(name, job, end, NOWHERE), [])

    @_driver_call
    def delay(self, seconds: float) -> None:
        """Keep the default stream from starting anything new for a while."""
        self._timeline.make_wait(self._stream(DEFAULT_STREAM), Point(self._timeline.now + seconds))

    @_driver_call
    def in_flight(self, allocation: protocol.Allocation) -> list[tuple[int, int, bool]]:
        """What the host may not write just now: start, end, and whether it may not read it either."""
        return [(use.start, use.end, use.writes) for use in self._hazards.in_flight(_own(allocation))]

    @_driver_call
    def has_finished(self, event: int) -> bool:
        """Whether the host has waited for the work before an event. Unlike a query, this does not wait."""
        return self._timeline.has_reached(self.context.event(event).point)

    @_driver_call
    def host_access(self, address: int, size: int, writes: bool, *, at: Location = NOWHERE) -> None:
        """Say that the host reads or writes memory which the GPU shares. An early access draws a finding."""
        if (allocation := self._memory.find(address)) is None:
            return
        if finding := self._hazards.check_host(allocation, Use(address, address + size, writes), at):
            self.report(finding)
        if allocation.kind == "managed" and (moved := self._send(allocation, "to host")):
            # A page fault holds up the host alone, and waits for no stream.
            start, time = self._timeline.now, time_model.copy(self.board, moved, "to host", "managed")
            end = start + time.seconds
            self._timeline.keep_host_until(end)
            _append(
                self.log,
                Operation("migrate", "to host", None, start, end, at, moved, "managed", 0, time.bound),
            )


def _own(allocation: protocol.Allocation) -> Allocation:
    if not isinstance(allocation, Allocation):
        raise CudaError(ErrorCode.INVALID_VALUE, "This memory was allocated on another device.")
    return allocation


def _append(history: list[Any], item: Any) -> None:
    if len(history) >= _LONGEST_HISTORY:
        del history[: _LONGEST_HISTORY // 2]
    history.append(item)
