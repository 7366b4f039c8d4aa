"""The records and tables of a run. A later launch of the same shape takes them over."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from labkit.vgpu.checks.hooks import Checks
from labkit.vgpu.engine import entry
from labkit.vgpu.host.loader import Loader, shape_of
from labkit.vgpu.isa.program import Program
from labkit.vgpu.plan import LaunchPlan
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.records import Launch

#: For each program.
_MOST_SPARES = 8


class Mode(NamedTuple):
    dry: bool
    debug: bool
    is_probe: bool
    counts: bool


def release_heap(launch: Launch) -> None:
    if launch.heap:
        entry.load().release_heap(launch)


class RunState:
    """It holds nothing of any one launch once `take` has restored it."""

    def __init__(self, plan: LaunchPlan, program: Program, mode: Mode, key: tuple) -> None:
        self.buffers, self.key = Buffers(), key
        self.loader = Loader(plan, program, self.buffers)
        self.launch = launch = self.loader.launch
        launch.memory.copies_on_write = launch.skips_printf = mode.dry
        self.checks = Checks(
            launch,
            program,
            self.buffers,
            finds_faults=not mode.dry,
            is_probe=mode.is_probe,
            counts=mode.counts,
            debug=mode.debug,
        )
        self.buffers.save()
        # For a run that is dropped and not closed.
        weakref.finalize(self, release_heap, launch)


_spares: weakref.WeakKeyDictionary[Program, dict[tuple, RunState]] = weakref.WeakKeyDictionary()


def take(plan: LaunchPlan, program: Program, mode: Mode) -> RunState:
    key = shape_of(plan, program), mode
    if state := _spares.get(program, {}).pop(key, None):
        state.buffers.restore()
        return state
    return RunState(plan, program, mode, key)


def give_back(program: Program, state: RunState) -> None:
    """Nothing may use it from now on."""
    spares = _spares.get(program) or _spares.setdefault(program, {})
    if len(spares) == _MOST_SPARES:
        spares.clear()
    spares[state.key] = state
