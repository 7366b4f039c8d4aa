"""The engine's entry points, compiled once and kept on disk."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path

from labkit.vgpu.compiler.builder import INT, Builder, Value
from labkit.vgpu.compiler.translator import Translator
from labkit.vgpu.engine import scheduler
from labkit.vgpu.engine_cache import built_once
from labkit.vgpu.state.records import Launch, launch_at

#: Every file whose code or constants are compiled in. A change to one rebuilds the engine.
SOURCES = (
    "compiler/*.py",
    "engine/*.py",
    "checks/*.py",
    "state/*.py",
    "isa/addresses.py",
    "isa/micro_op.py",
    "isa/operations.py",
    "isa/record.py",
    "isa/variants.py",
)
_ENTRIES = scheduler.run_grid, scheduler.run_share, scheduler.release_heap


def _translate() -> str:
    module = Translator()
    for function in _ENTRIES:
        builder = Builder(module)
        module.call(builder, function, module.call(builder, launch_at, Value(INT, "%launch"), 0))
        builder.end_block("ret void")
        builder.finish(f"void @{function.__name__}(i64 %launch)")
    return str(module)


class Engine:
    def __init__(self) -> None:
        root = Path(__file__).parents[1]
        sources = b"".join(path.read_bytes() for pattern in SOURCES for path in sorted(root.glob(pattern)))
        self._library = built_once(Path(__file__).with_name("__pycache__"), sources, _translate)
        # ctypes lets other threads run during a call.
        signature = ctypes.CFUNCTYPE(None, ctypes.POINTER(Launch))
        functions = [signature(self._library.address(function.__name__)) for function in _ENTRIES]
        self.run_grid, self.run_share, self.release_heap = functions
        # Two threads may each make an engine, and only one is kept.
        for function in functions:
            function.library = self._library  # type: ignore[attr-defined]


@functools.cache
def load() -> Engine:
    return Engine()
