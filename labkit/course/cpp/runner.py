"""Running a C++ answer on one case, always on a fresh virtual GPU."""

from __future__ import annotations

import functools
import re
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

from labkit import boards
from labkit.core.findings import Finding
from labkit.core.launch_spec import KEPT
from labkit.course.cpp import caller, interface
from labkit.course.cpp.building import Build
from labkit.course.cpp.source import Source
from labkit.course.cpp.supervision import CheckedDevice, Supervisor
from labkit.course.exercise import Case, Exercise
from labkit.course.outcome import Crash, Outcome, Unusable
from labkit.course.poison import fresh_arguments
from labkit.devices.settings import Settings
from labkit.display import progress
from labkit.frontends.cudart import running
from labkit.frontends.cudart.process import Streams
from labkit.toolchain.nvcc.installation import ToolchainError

_MEMORY_BYTES = 2**30
_PLACEHOLDER = "// Your code goes here."
#: What AddressSanitizer says of the grader's sandbox, which has no /proc.
_NOISE = re.compile(r"(?m)^==\d+==WARNING: reading executable name failed.*\n")
#: An answer that has not changed is not built again. Nothing is kept beyond this process.
_build = functools.lru_cache(maxsize=16)(Build)


class Runner:
    """Making one builds the answer. Raises ToolchainError if the machine cannot."""

    def __init__(self, exercise: Exercise, source: Source, seed: int) -> None:
        self._exercise, self._board = exercise, boards.get(exercise.board)
        self._settings = Settings(
            "virtual",
            None,
            True,
            seed,
            exercise.runaway,
            _MEMORY_BYTES,
            honours_waivers=exercise.allows_benign_races,
        )
        self._is_function, self._source = exercise.is_function, source
        signature = interface.signature(exercise)
        if self._is_function:
            self._built = _build(source, self._board, signature, caller.code(signature, exercise.memory))
        else:
            self._built = _build(source, self._board, None, "")
        progress.show_engine_builds()

    def __call__(self, case: Case) -> Outcome:
        return self._run(case, skips_kernels=False)

    def without_kernels(self, case: Case) -> Outcome:
        """As if every kernel were empty."""
        return self._run(case, skips_kernels=True)

    def looks_untouched(self, outcome: Outcome) -> bool:
        """Of an answer that fails. Only the grader has the stub itself to compare it with."""
        return _PLACEHOLDER in self._source.text and not (outcome.log or outcome.findings)

    def _run(self, case: Case, skips_kernels: bool) -> Outcome:
        outcome, built = Outcome(case, self._board), self._built
        if built.error:
            outcome.findings = [built.error]
            return outcome
        device = CheckedDevice(self._board, self._settings, keep=KEPT, progress=progress.Progress)
        device.skips_kernels = skips_kernels
        function = caller.Caller(outcome, self._exercise.memory, built.first_line)
        outcome.stdin = "" if self._is_function else interface.stdin_of(case)
        with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
            answer = function.answer if self._is_function else lambda context: None
            with Supervisor(device, Path(folder), answer) as supervisor:
                ending = self._supervised(outcome, device, supervisor)
        if skips_kernels and isinstance(ending, Exception):
            # As a crash, a fault of labkit's own would count as proof that the kernels matter.
            raise ending
        outcome.traces, outcome.calls = device.traces, supervisor.calls
        outcome.peak_device_bytes, outcome.timed_spans = supervisor.peak_device_bytes, device.timed_spans
        outcome.printed = built.with_own_names(_NOISE.sub("", "".join(supervisor.printed)))
        if not function.has_returned:
            outcome.log = device.log
        self._note_ending(outcome, ending, supervisor, function.has_returned)
        if not (self._is_function or outcome.crash):
            shapes = {name: array for name, array in fresh_arguments(case).items() if name in case.outputs}
            try:
                outcome.arrays = interface.outputs_in("".join(supervisor.stdout), shapes)
            except Unusable as error:
                outcome.crash = Crash(str(error))
        return outcome

    def _supervised(
        self, outcome: Outcome, device: CheckedDevice, supervisor: Supervisor
    ) -> running.Outcome | Exception:
        built = self._built

        def note(finding: Finding) -> None:
            # What follows from stopping the answer is no fault of its own.
            if not supervisor.breach or finding.kind == "runaway":
                outcome.findings.append(self._reworded(finding))

        with tempfile.TemporaryFile() as stdin:
            stdin.write(outcome.stdin.encode())
            stdin.seek(0)
            streams = Streams(supervisor.on_stdout, supervisor.on_stderr, stdin)
            argv = [self._exercise.variable]
            try:
                return running.run(
                    built.executable, argv, device, note, lambda _: None, streams, built.shown_as, supervisor
                )
            except ToolchainError:
                raise
            except Exception as error:  # The answer can write anything to its socket.
                return error

    def _reworded(self, finding: Finding) -> Finding:
        """A leak fails a check, so its advice must not call it harmless."""
        message, fix = finding.message, finding.fix
        if "ends without freeing" in message:
            fix = fix.partition(" It does no harm")[0]
            message = message.replace("program ends", "function returns") if self._is_function else message
        return replace(finding, message=message, fix=fix)

    def _note_ending(
        self,
        outcome: Outcome,
        ending: running.Outcome | Exception,
        supervisor: Supervisor,
        has_returned: bool,
    ) -> None:
        if breach := supervisor.breach:
            outcome.is_in_doubt = not breach.is_certain
            if all(finding.kind != "runaway" for finding in outcome.findings):
                outcome.findings.append(breach.finding(self._built.first_line))
            outcome.crash = Crash(breach.finding(self._built.first_line).message)
        elif isinstance(ending, Exception):
            outcome.is_in_doubt = True
            cause = f"{type(ending).__name__}: {ending}"[:200]
            outcome.crash = Crash(f"labkit could not follow the answer's calls of the runtime ({cause}).")
        elif ending.status or (self._is_function and not has_returned):
            # A machine that is short of memory, or shutting down, kills processes too.
            outcome.is_in_doubt = ending.status in (-signal.SIGKILL, -signal.SIGTERM)
            how = f"status {ending.status}" if ending.status >= 0 else f"signal {-ending.status}"
            early = ", before the function returned" * (self._is_function and not has_returned)
            # It had no time to tidy up.
            outcome.findings = [finding for finding in outcome.findings if finding.severity == "error"]
            outcome.crash = Crash(f"The program ended with {how}{early}.")
