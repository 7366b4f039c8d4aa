"""Running a launch from start to end."""

from __future__ import annotations

from collections.abc import Callable

from labkit.core.launch_spec import LaunchSpec
from labkit.core.trace import Trace
from labkit.vgpu.execution import start
from labkit.vgpu.host.limits import LaunchRefused
from labkit.vgpu.module import Kernel

__all__ = ["LaunchRefused", "launch"]


def launch(kernel: Kernel, spec: LaunchSpec, on_progress: Callable[[float], None] | None = None) -> Trace:
    """`on_progress` is called now and then with the fraction of the work that is done."""
    with kernel.module.memory.lock:
        execution = start(kernel, spec, on_progress=on_progress)
        try:
            execution.run()
        finally:
            execution.discard()
        return execution.trace()
