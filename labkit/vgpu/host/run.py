"""One pass of the engine over a launch."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from labkit.vgpu.engine import entry
from labkit.vgpu.host import printf, run_state
from labkit.vgpu.host.caches import cache_setup
from labkit.vgpu.host.heap_calls import HeapCalls
from labkit.vgpu.host.threads import Thread, lanes_in
from labkit.vgpu.host.watchdog import Watchdog
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.plan import LaunchPlan
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.records import Status

#: Micro-ops between two turns of Python's: well under a second, even for the slowest.
SLICE = 200_000
#: A real GPU's printf buffer has the same size.
_OUTPUT_LIMIT = 2**20
_CUT = f"[The kernel's output was cut after {_OUTPUT_LIMIT:,} characters.]\n"
#: The micro-ops that a warp's `malloc` or `free` counts as. Python serves it, so a loop of them is slow.
_HEAP_CALL = 100

Reason = Literal["runaway", "assert", "trap", "unsupported", "crashed", "memory"]


@dataclass(frozen=True)
class Stop:
    """Why a launch ended early, and where."""

    reason: Reason
    pc: int
    thread: int
    text: str = ""


class EngineRun:
    def __init__(
        self,
        plan: LaunchPlan,
        program: Program,
        *,
        dry: bool = False,
        debug: bool = False,
        is_probe: bool = False,
        counts: bool = True,
    ) -> None:
        """A dry run only counts: it stores to copies, reports no fault and prints nothing.

        A probe is a dry run that counts nothing, and reports what needs no shadow memory.
        """
        self.plan, self.program = plan, program
        self.memory = plan.kernel.module.memory
        #: The allocations by number, as they were at the start.
        self.allocations = list(self.memory.allocations)
        self.stop: Stop | None = None
        self._printed: list[str] = []
        self._printed_length = self._noted = 0
        self._breakpoints: frozenset[int] = frozenset()

        counts = counts and not is_probe
        state = self._state = run_state.take(plan, program, run_state.Mode(dry, debug, is_probe, counts))
        self.launch, self.checks, self._tier = state.launch, state.checks, state.loader.tier
        self._buffers = Buffers()
        arguments = state.loader.load(plan, self._buffers)
        self.regions = arguments.regions
        caches = cache_setup(plan, program, self.regions) if counts and plan.models_caches else None
        self.checks.begin(program, self._buffers, arguments, plan.arrays, plan.keep, caches)
        self.watchdog = Watchdog(
            self.launch, program, self.memory, self.regions, self.checks.counters, plan.budget
        )
        self.heap_calls = HeapCalls(self.memory, self.launch, self.regions, self.allocations, self.checks)
        self.memory.heap.is_in_use |= program.uses_heap

    def close(self) -> None:
        """Free the engine's memory. What the checks found can still be read."""
        run_state.release_heap(self.launch)
        self._buffers.release()

    def discard(self) -> None:
        """Close it, and leave its state to another launch. Nothing can be read afterwards."""
        self.close()
        self.checks.end()
        run_state.give_back(self.program, self._state)
        del self._state, self.launch, self.checks, self.watchdog, self.heap_calls

    @property
    def has_ended(self) -> bool:
        return self.launch.status == Status.FINISHED or self.stop is not None

    @property
    def output(self) -> str:
        return "".join(self._printed) + (_CUT if self._printed_length >= _OUTPUT_LIMIT else "")

    def set_breakpoints(self, pcs: Collection[int], block: int | None) -> None:
        """Replace the breakpoints. With a block's number, only that block stops at them."""
        self.launch.breakpoint_block = -1 if block is None else block
        self.launch.has_breakpoints = bool(pcs)
        if frozenset(pcs) != self._breakpoints:
            # Other launches share the program's own code.
            self._code, self._breakpoints = self.program.code.copy(), frozenset(pcs)
            self._code["breakpoint"][list(pcs)] = True
            self.launch.code = self._code.ctypes.data

    def advance(self, on_progress: Callable[[float], None]) -> None:
        """Run to the end or to a breakpoint. `on_progress` gets the fraction of the blocks that are done."""
        try:
            self._advance(on_progress)
        finally:
            self.checks.settle(self.memory, self.allocations)

    def _advance(self, on_progress: Callable[[float], None]) -> None:
        run_grid, launch = entry.load().run_grid, self.launch
        launch.resumes = launch.status == Status.BREAKPOINT and launch.pause.pc in self._breakpoints
        while not self.has_ended:
            # A breakpoint does not start a new slice, so that it cannot change the schedule.
            if launch.status != Status.BREAKPOINT:
                launch.slice_end = min(self.watchdog.deadline, launch.executed + SLICE)
            launch.status = Status.RUNNING
            run_grid(launch)
            if launch.status == Status.FINISHED:
                self._note_work()
            if launch.status in (Status.FINISHED, Status.BREAKPOINT):
                return
            self._between_slices()
            if launch.status == Status.HOST_CALL:
                self._serve_host_call()
            elif launch.status != Status.SLICE_ENDED:
                self._stop("crashed" if launch.status == Status.CRASHED else "memory")
            if not self.stop and launch.executed >= self.watchdog.deadline:
                self._stop("runaway")
            on_progress(self.watchdog.blocks_finished / launch.block_count)

    def _between_slices(self) -> None:
        self.watchdog.note_progress()
        if self.launch.status == Status.SLICE_ENDED:
            self._note_work()

    def _note_work(self) -> None:
        launch = self.launch
        growth = max(launch.block_count / (launch.schedule.finished + 1), 1)
        self._tier.note_work(launch.executed - self._noted, launch.executed * (growth - 1))
        self._noted = launch.executed

    def paused_threads(self) -> list[int]:
        """The threads at the breakpoint or host call, numbered within their block."""
        first = self.launch.pause.thread % (1 << self.launch.block_shift)
        return [first + lane for lane in lanes_in(self.launch.pause.lanes)]

    def thread(self, number: int) -> Thread:
        return Thread(self.launch, self.memory, number)

    def _stop(self, reason: Reason, text: str = "") -> None:
        pause = self.launch.pause
        self.stop = Stop(reason, pause.pc, pause.thread + min(lanes_in(pause.lanes), default=0), text)

    def _serve_host_call(self) -> None:
        pc = self.launch.pause.pc
        op, a, b = (int(self.program.code[field][pc]) for field in ("op", "a", "b"))
        threads = map(self.thread, self.paused_threads())
        if op == Op.PRINT:
            for thread in threads:
                self._printed.append(printf.format_call(thread.read, thread.register(a), thread.register(b)))
                self._printed_length += len(self._printed[-1]) or 1
            self.launch.skips_printf = self._printed_length >= _OUTPUT_LIMIT
        elif op in (Op.MALLOC, Op.FREE):
            self._serve_heap_call(op == Op.MALLOC, pc, next(threads))
        elif op == Op.ASSERT:
            thread = next(threads)
            self._stop("assert", printf.read_string(thread.read, thread.register(a)))
        elif op == Op.TRAP:
            self._stop("trap")
        elif op == Op.UNSUPPORTED:
            self._stop("unsupported", self.program.accounting[pc].ptx)
        else:
            raise NotImplementedError(f"The host does not serve operation {op}.")

    def _serve_heap_call(self, allocates: bool, pc: int, first: Thread) -> None:
        if self.launch.memory.copies_on_write:
            return self._stop("unsupported", "malloc")
        code, pause, calls = self.program.code, self.launch.pause, self.heap_calls
        at = self.plan.kernel.image.location(self.program.instructions[pc].origin)
        arguments, results = (first.row(int(code[field][pc])) for field in ("a", "d"))
        self.launch.executed += _HEAP_CALL
        try:
            for lane in lanes_in(pause.lanes):
                if allocates:
                    results[lane] = calls.malloc(arguments[lane], at, pause.thread + lane)
                else:
                    calls.free(arguments[lane], at, pause.thread + lane)
        except MemoryError:
            self._stop("memory")
        calls.show_blocks()
