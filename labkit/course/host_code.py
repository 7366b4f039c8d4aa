"""What exercises on host code share: a camera to read frames from, and rules about the log."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

import labkit
from labkit.course.exercise import Budget, Rule
from labkit.course.outcome import Outcome
from labkit.frontends.host_arrays import Watched


class Camera:
    """`len(camera)` frames of one `shape` and `dtype`. The CPU writes each into a buffer that it is given."""

    def __init__(self, frames: np.ndarray) -> None:
        self._frames, self.shape, self.dtype = frames, frames.shape[1:], frames.dtype

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, number: int, buffer: np.ndarray) -> None:
        if not isinstance(buffer, np.ndarray):
            raise TypeError(f"The camera needs memory that the CPU can write, not a {type(buffer).__name__}.")
        if (buffer.shape, buffer.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"The camera needs a {self.dtype} buffer of shape {self.shape}, "
                f"not a {buffer.dtype} one of shape {buffer.shape}."
            )
        # Through this view the virtual GPU sees the write, even to registered memory.
        np.ndarray.view(buffer, Watched)[...] = self._frames[number]


def frames_of(camera: Camera) -> np.ndarray:
    """All the frames at once, for a specification."""
    return camera._frames.copy()


def traffic_budget(best: Callable[..., float], slack: float, advice: str) -> Budget:
    """A limit on the bytes that copies and kernels move to and from DRAM."""
    return Budget("bytes of memory traffic", "dram_bytes", best, advice, slack, _draw_traffic)


def _draw_traffic(outcome: Outcome) -> Any:
    # The plot needs only a board and a log, and an outcome has both.
    return labkit.plots.traffic({"your answer": cast(Any, outcome)})


def kernels_read(least_bytes: Callable[..., float]) -> Rule:
    """`least_bytes` is a function of the case's sizes."""
    return Rule(
        lambda outcome: outcome.counters["global_load_bytes"] >= outcome.case.apply(least_bytes),
        "the kernels read only part of the data",
        advice="Leave the arithmetic to a kernel, not to the CPU.",
    )


#: For a function in Python, which is run once more to find out. C++ is held to it by `must_launch`.
FROM_KERNELS = Rule(
    lambda outcome: not outcome.is_right_without_kernels,
    "the results do not come from a kernel: with no launch they are the same",
    advice="Do the work in a kernel, and use what it computes.",
)


def _ends_by_waiting(outcome: Outcome) -> bool:
    work = [item for item in outcome.log if item.kind in ("copy", "launch")]
    if not work:
        return True
    last = max(work, key=lambda item: item.end)
    blocks = last.name == "to host" and (last.stream == 0 or last.memory == "pageable")
    return blocks or any(item.kind == "synchronise" and item.end >= last.end for item in outcome.log)


#: For results that are read in a way which the virtual GPU cannot see, as registered memory is.
ENDS_BY_WAITING = Rule(
    _ends_by_waiting,
    "only by luck: the function returns while the GPU may still be working",
    advice="Call `cuda.synchronize()` before you use the result.",
)
