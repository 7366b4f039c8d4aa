"""Holding an answer's process to limits that are the same in a student's check and in the grader."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from labkit.core.findings import Finding, Location
from labkit.devices.virtual import VirtualDevice
from labkit.frontends.cudart.context import Context
from labkit.frontends.cudart.status import Stop
from labkit.toolchain.nvcc.installation import ToolchainError

# For one case. docs/instructors.md lists the same figures.
#: Of processor time, for the host's code.
SECONDS = 5
#: For which it may do next to nothing.
IDLE_SECONDS = 10
MEMORY_BYTES = 2**30
#: Pinned and managed memory lie in a file, and the grader allows none larger.
ARENA_BYTES = 32 * 2**20
MOST_CHARACTERS = 4_000_000
MOST_LAUNCHES = 500
#: Well below the length at which the device's log forgets, so that every operation is counted.
MOST_OPERATIONS = 5_000
MOST_CALLS = 50_000

_TICK = 0.1
#: The share of a tick below which a process counts as idle.
_NEXT_TO_NOTHING = 0.03
_LOOP = "Check that each loop comes to an end."


class Breach(NamedTuple):
    #: It completes "The answer was stopped after".
    what: str
    fix: str = _LOOP
    #: False if a busy machine could be the cause.
    is_certain: bool = True

    def finding(self, at: Location) -> Finding:
        return Finding("runaway", "error", f"The answer was stopped after {self.what}.", self.fix, at)


class CheckedDevice(VirtualDevice):
    skips_kernels = False
    launch_count = 0
    #: The modelled times of each pair of events between which the answer asked for the time.
    timed_spans: tuple[tuple[float, float], ...] = ()

    @property
    def held_bytes(self) -> int:
        """Of device and managed memory."""
        memory = self.context.memory
        hosts_own = (item.size for item in memory.host_allocations if item.kind != "managed")
        return memory.used_bytes - sum(hosts_own)

    def elapsed_ms(self, start: int, end: int) -> float:
        milliseconds = super().elapsed_ms(start, end)
        self.timed_spans += ((self.context.event(start).point.time, self.context.event(end).point.time),)
        return milliseconds

    def launch(self, *args: Any, **options: Any) -> None:
        self.launch_count += 1
        if not self.skips_kernels:
            # A library's kernel is known by its file's name, which a #line can give to any kernel.
            options["is_library"] = False
            super().launch(*args, **options)


class Supervisor:
    """A context manager round one run. `answer` gets the calls that it lets through."""

    arena_bytes = ARENA_BYTES

    def __init__(self, device: CheckedDevice, folder: Path, answer: Callable[[Context], int | None]) -> None:
        self.folder, self._device, self._answer = folder, device, answer
        #: The first limit that was passed.
        self.breach: Breach | None = None
        self.stdout: list[str] = []
        #: Both streams, as they came.
        self.printed: list[str] = []
        self.calls: Counter[str] = Counter()
        self.peak_device_bytes = 0
        self._characters = 0
        self._has_ended = threading.Event()
        self._watchdog: threading.Thread | None = None

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        if self._watchdog:
            self._watchdog.join()
        self._count()

    def started(self, pid: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            resource.prlimit(pid, resource.RLIMIT_CPU, (SECONDS, SECONDS + 2))
        clocks = _clock_of(pid), time.pthread_getcpuclockid(threading.get_ident())
        self._watchdog = threading.Thread(target=self._watch, args=(pid, *clocks), daemon=True)
        self._watchdog.start()

    def on_stdout(self, text: str) -> None:
        self.on_stderr(text)
        if not self.breach:
            self.stdout.append(text)

    def on_stderr(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MOST_CHARACTERS:
            self._note(Breach(f"printing {MOST_CHARACTERS:,} characters", f"{_LOOP} Print less."))
        else:
            self.printed.append(text)

    def intercept(self, context: Context) -> int | None:
        name = context.call.name
        self.calls[name] += 1
        self._count()
        if name == "labkitSignal" and struct.unpack_from("=i", context.call.words)[0] == signal.SIGXCPU:
            self._note(Breach(f"{SECONDS} s of processor time in host code"))
        if self.breach:
            context.report(self.breach.finding(context.at))
            raise Stop("runaway")
        if name == "labkitNoMain":
            raise Stop("compile", "The program has no `main`.", "Add `int main()`, with the host's code.")
        if name == "labkitNoThread":
            raise ToolchainError("The answer could not be started: the machine has no room for a thread.")
        return self._answer(context)

    def _note(self, breach: Breach) -> None:
        self.breach = self.breach or breach

    def _count(self) -> None:
        self.peak_device_bytes = max(self.peak_device_bytes, self._device.held_bytes)
        if self._device.launch_count > MOST_LAUNCHES:
            self._note(Breach(f"{MOST_LAUNCHES} launches"))
        if len(self._device.log) > MOST_OPERATIONS:
            fix = f"{_LOOP} Copy each array in one call."
            self._note(Breach(f"{MOST_OPERATIONS:,} copies, launches and waits", fix))
        if self.calls.total() > MOST_CALLS:
            self._note(Breach(f"{MOST_CALLS:,} calls of the runtime"))

    def _watch(self, pid: int, its_clock: int, our_clock: int) -> None:
        """It counts ticks and not seconds, so that a machine which is paused costs nothing."""
        idle, used = 0, 0.0
        with contextlib.suppress(OSError):  # The process has gone.
            while not self.breach:
                if self._has_ended.wait(_TICK):
                    return
                before, used = used, time.clock_gettime(its_clock) + time.clock_gettime(our_clock)
                idle += used - before < _NEXT_TO_NOTHING * _TICK
                if idle * _TICK > IDLE_SECONDS:
                    fix = "Take out any sleep, and check that no thread waits for ever."
                    self._note(Breach(f"waiting for {IDLE_SECONDS} s", fix, is_certain=False))
                if _memory_of(pid) > MEMORY_BYTES:
                    self._note(
                        Breach(f"using {MEMORY_BYTES >> 20:,} MB of memory", f"{_LOOP} Allocate less.")
                    )
            # The first signal makes it say where it is.
            os.kill(pid, signal.SIGXCPU)
            if not self._has_ended.wait(20 * _TICK):
                os.killpg(pid, signal.SIGKILL)


def _memory_of(pid: int) -> int:
    """0 in the grader's sandbox, which has no /proc, and whose memory is watched from outside."""
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def _clock_of(pid: int) -> int:
    """Of a process's processor time. psutil needs /proc, which the grader's sandbox lacks."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return clock.value
