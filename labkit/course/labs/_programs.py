"""What the labs in C++ share: limits on a program's calls of the runtime and on its memory."""

from __future__ import annotations

from collections.abc import Callable

from labkit.core.trace import Trace
from labkit.course.exercise import Budget, Rule
from labkit.course.outcome import Outcome


def calls_one_of(*names: str, complaint: str, advice: str) -> Rule:
    """A name stands for all that start with it, since CUDA's headers add endings such as `_v2`."""
    return Rule(lambda outcome: any(call.startswith(names) for call in outcome.calls), complaint, advice)


def _destroys_each(thing: str, destroy: str, *makers: str) -> Rule:
    def holds(outcome: Outcome) -> bool:
        def count(*names: str) -> int:
            return sum(times for call, times in outcome.calls.items() if call.startswith(names))

        return count(destroy) >= count(*makers) or count("cudaDeviceReset") > 0

    return Rule(holds, f"{thing} is never destroyed", f"Call `{destroy}` on each, after its last use.")


#: Memory that is never freed is a finding already.
DESTROYS_ALL = (
    _destroys_each("a cuBLAS handle", "cublasDestroy", "cublasCreate"),
    _destroys_each("an event", "cudaEventDestroy", "cudaEventCreate"),
    _destroys_each("a stream", "cudaStreamDestroy", "cudaStreamCreate"),
    _destroys_each(
        "a graph", "cudaGraphDestroy", "cudaStreamEndCapture", "cudaGraphCreate", "cudaGraphClone"
    ),
    _destroys_each("an executable graph", "cudaGraphExecDestroy", "cudaGraphInstantiate"),
)


def copies_budget(best: Callable[..., float], advice: str) -> Budget:
    return Budget("copies", "copies", best, advice)


def buffers_of(trace: Trace) -> dict[int, int]:
    """The size in bytes of each allocation that a launch used, by its address."""
    return {part.array.address: part.allocated_bytes for part in trace.traffic}
