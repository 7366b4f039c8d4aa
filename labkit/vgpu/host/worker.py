"""A run of some of a launch's blocks, on copies, in a thread that runs no Python.

The launching thread holds the device's locks and waits for it. A Python thread could collect garbage, whose
finalisers need those locks.
"""

from __future__ import annotations

import ctypes
import weakref

from labkit.vgpu.engine import entry
from labkit.vgpu.host.run import SLICE, EngineRun

_libc = ctypes.CDLL(None)


def _halt(thread: ctypes.c_void_p, given_up: ctypes.c_int64, _in_use: object) -> None:
    given_up.value = True
    if thread.value:
        _libc.pthread_join(thread, None)


class Worker(EngineRun):
    def __init__(self, run: EngineRun, blocks: range, memory: int, given_up: ctypes.c_int64) -> None:
        """It starts at once. All workers stop when `given_up` is set, which any of them may do."""
        super().__init__(run.plan, run.program, counts=run.checks.counters.is_enabled)
        launch, thread = self.launch, ctypes.c_void_p()
        launch.schedule.started, launch.schedule.end = blocks.start, blocks.stop
        launch.runs = self._tier.for_another_thread(self._buffers)
        launch.heap_left, launch.memory.copies_on_write = memory, True
        launch.share.given_up, launch.share.slice = ctypes.addressof(given_up), SLICE
        # Only the run's own watchdog can say whether a longer block has run away.
        launch.share.longest_block = run.plan.budget // 2
        in_use = self._state, self._buffers, self.regions, self.allocations
        self.halt = weakref.finalize(self, _halt, thread, given_up, in_use)
        if _libc.pthread_create(ctypes.byref(thread), None, entry.load().run_share, ctypes.byref(launch)):
            thread.value, given_up.value, launch.share.has_ended = None, True, True
