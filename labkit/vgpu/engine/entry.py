"""The one door from Python into the engine, compiled once and kept in Numba's cache."""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

import numba
from numba.core import event

from labkit.vgpu.engine.native import OPTIONS
from labkit.vgpu.engine.records import launch_at
from labkit.vgpu.engine.scheduler import release_memory, run_grid


class _FirstStartNotice(event.Listener):
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            print(
                "labkit: building the virtual GPU. This happens once, and takes about a minute.",
                file=sys.stderr,
            )

    def on_end(self, _: object) -> None:
        pass


@functools.cache
def load() -> Callable[[int, bool], None]:
    """Returns `enter(address of a Launch, is_over)`, which runs the launch or frees its memory."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    version = int.from_bytes(hashlib.sha256(sources).digest()[:7], "little")

    def enter(address: int, is_over: bool) -> int:
        if is_over:
            release_memory(launch_at(address, 0))
        else:
            run_grid(launch_at(address, 0))
        # Numba watches only this file and this closure, so the closure stands for the other files.
        return version

    with event.install_listener("numba:compile", _FirstStartNotice()):
        return numba.njit("int64(int64, boolean)", cache=True, nogil=True, **OPTIONS)(enter)
