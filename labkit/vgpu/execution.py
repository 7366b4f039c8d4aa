"""A launch that can be paused, looked at and resumed.

For example:

    with start(kernel, spec, debug=True) as execution:
        hit = execution.run(until=Breakpoint(line=7, block=0))
        execution.read(hit.threads[0], "total")
        execution.run()
        trace = execution.trace()
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from labkit.core.findings import Location
from labkit.core.launch_spec import LaunchSpec
from labkit.core.trace import Trace
from labkit.vgpu.checks.unwritten import drop_full_flags
from labkit.vgpu.explain.counters import line_counter
from labkit.vgpu.explain.diagnosis import diagnose
from labkit.vgpu.explain.summary import summarise
from labkit.vgpu.host.limits import admit
from labkit.vgpu.host.parallel import ParallelRun
from labkit.vgpu.host.probe import Probe
from labkit.vgpu.host.run import EngineRun
from labkit.vgpu.host.variables import Variables
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.module import Kernel
from labkit.vgpu.plan import LaunchPlan

#: Index checks make a kernel at most about this many times as long.
_CHECKED_GROWTH = 4


class Hit(NamedTuple):
    """Threads of one warp that have reached a breakpoint, and have not yet run its instruction."""

    location: Location
    #: The block's number, and the threads' numbers within it, each counted along x first.
    block: int
    threads: list[int]
    #: The micro-op's number, as the disassembler prints it.
    pc: int


@dataclass(frozen=True)
class Breakpoint:
    #: Stop whenever a warp enters this line. None: before every PTX instruction.
    line: int | None = None
    #: None: in every block.
    block: int | None = None
    #: Stop only if this is true. It may call `Execution.read`.
    condition: Callable[[Hit], bool] | None = None


def start(
    kernel: Kernel,
    spec: LaunchSpec,
    *,
    debug: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> Execution:
    """Set a launch up, or raise LaunchRefused. `debug` lets its variables be read, and makes it slower."""
    plan = LaunchPlan(**vars(spec), kernel=kernel)
    admit(plan)
    return Execution(plan, debug, on_progress)


class Execution:
    """Until it ends, nothing else may write to the memory that the kernel uses."""

    def __init__(self, plan: LaunchPlan, debug: bool, on_progress: Callable[[float], None] | None) -> None:
        kernel = plan.kernel
        self._plan, self._debug, self._on_progress = plan, debug, on_progress
        self._memory = kernel.module.memory
        program = kernel.debug_program if debug else kernel.checked_program or kernel.program
        self._counterpart = plan.counterpart if plan.needs_dry_run and not debug else None
        program = self._counterpart.program if self._counterpart else program
        runs_twice = plan.needs_dry_run and not self._counterpart
        with self._memory.lock:
            self._dry_run = EngineRun(plan, kernel.program, dry=True) if runs_twice else None
            self._probe = Probe(plan, kernel.probe_program) if kernel.probe_program else None
            self._run = (EngineRun if debug else ParallelRun)(
                plan, program, debug=debug, counts=not runs_twice
            )
        if self._counterpart:
            self._run.watchdog.extend((min(self._counterpart.growth, _CHECKED_GROWTH) - 1) * plan.budget)
        self._is_closed = False
        self._trace: Trace | None = None
        #: Where it is paused. None before it starts and after it ends.
        self.hit: Hit | None = None

    def run(self, until: Breakpoint | None = None) -> Hit | None:
        """Start or resume. Returns where it has paused, or None once the launch has ended."""
        if self._trace:
            return None
        if self._is_closed:
            raise RuntimeError("The launch was closed or interrupted before it ended.")
        pcs = self._breakpoint_pcs(until.line) if until else []
        with self._memory.lock:
            # These go first, since they need the memory as it was before the launch.
            if self._probe and not self._probe.has_ended:
                self._probe.advance(lambda fraction: None)
                self._probe.close()
            if self._dry_run and not self._dry_run.has_ended:
                self._advance(self._dry_run)
                if not (self._dry_run.stop and self._dry_run.stop.reason == "runaway"):
                    # The checked run keeps no counters, so it cannot see a long loop's progress.
                    self._run.watchdog.extend(_CHECKED_GROWTH * self._dry_run.launch.executed)
                self._dry_run.close()
            self._run.set_breakpoints(pcs, until.block if until else None)
            while True:
                self.hit = None
                self._advance(self._run)
                if self._run.has_ended:
                    self._finish()
                    return None
                pause = self._run.launch.pause
                block = pause.thread >> self._plan.block_shift
                self.hit = Hit(self._locations[pause.pc], block, self._run.paused_threads(), pause.pc)
                if not (until and until.condition) or until.condition(self.hit):
                    return self.hit

    def read(self, thread: int, name: str) -> Any:
        """A variable of any thread of the paused block, as a NumPy scalar or array.

        Source names need a debug build. A PTX register such as "%r5" needs none, and gives its bits as an
        int. None means that the thread has no such value now: it has exited, is outside the variable's
        scope, or has not yet set its register. Raises Unreadable if the value cannot be known.
        """
        if not self._debug:
            raise RuntimeError("Variables can be read only in a launch that was started with debug=True.")
        if not self.hit:
            raise RuntimeError("The launch is not paused at a breakpoint.")
        if not 0 <= thread < self._plan.threads_per_block:
            raise IndexError(f"There is no thread {thread} in a block of {self._plan.threads_per_block}.")
        return self._variables.read(self._run.thread(thread), name)

    def trace(self) -> Trace:
        if not self._trace:
            raise RuntimeError("The launch has not ended. Call run() first.")
        return self._trace

    def close(self) -> None:
        """Free the engine's memory. A launch that has not ended is abandoned."""
        self.hit, self._is_closed = None, True
        for run in filter(None, (self._probe, self._dry_run, self._run)):
            run.close()

    def discard(self) -> None:
        """Close it, and leave its tables to the kernel's next launch. Only its trace can still be used."""
        self.hit, self._is_closed = None, True
        for run in filter(None, (self._probe, self._dry_run, self._run)):
            run.discard()

    def __enter__(self) -> Execution:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self, run: EngineRun) -> None:
        def report(fraction: float) -> None:
            if self._on_progress:
                self._on_progress((fraction + (run is self._run)) / 2 if self._dry_run else fraction)

        try:
            run.advance(report)
        except BaseException:
            # Ctrl-C may come in the middle of a host call, from where the run cannot be resumed.
            self.close()
            raise

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._run)

    @cached_property
    def _locations(self) -> list[Location]:
        return line_counter(self._run.program, self._plan.kernel.image).locations

    def _breakpoint_pcs(self, line: int | None) -> list[int]:
        program, locations = self._run.program, self._locations
        instructions = program.instructions
        # A jump that the lowering added has no opcode.
        pcs = [
            pc
            for pc, instruction in enumerate(instructions)
            if instruction.opcode and (pc == 0 or instruction is not instructions[pc - 1])
        ]
        if line is None:
            return pcs
        targets = {program.entry, *program.code["target"][program.code["op"] == Op.BRANCH].tolist()}
        pcs = [
            pc
            for pc in pcs
            if locations[pc].line == line and (pc in targets or locations[pc - 1] != locations[pc])
        ]
        if not pcs:
            raise ValueError(f"The kernel {self._plan.kernel.image.name} has no code on line {line}.")
        return pcs

    def _finish(self) -> None:
        run = self._run
        self.close()
        findings = diagnose(run, self._probe)
        drop_full_flags(self._memory, run.allocations, run.regions)
        counted = self._dry_run or run
        self._trace = summarise(counted, self._counterpart, findings, run.output, completed=run.stop is None)
