"""A rule on the reader's fence, which the race check does not ask for, as NVIDIA's samples leave it out.

It follows the instructions of block 0, so the exercise needs a budgeted case with a single block.
"""

from __future__ import annotations

from collections import defaultdict
from enum import IntEnum

from labkit.course.exercise import Rule
from labkit.course.outcome import Outcome

_OTHER_SPACES = {"shared", "shared::cta", "local", "const", "param"}


class _Stage(IntEnum):
    WRITING = 0
    FENCED = 1
    HAS_TICKET = 2
    MAY_READ = 3


def _fences_before_reading(outcome: Outcome) -> bool:
    """A ticket is an atomic that follows a fence. A barrier passes on how far any warp has come."""
    stages: dict[int, _Stage] = defaultdict(lambda: _Stage.WRITING)
    at_barrier, furthest = set(), _Stage.WRITING
    for warp, _, instruction, _ in outcome.traces[0].steps:
        opcode, *words = instruction.split(".")
        stage = max(stages[warp], furthest) if warp in at_barrier else stages[warp]
        at_barrier.discard(warp)
        if opcode in ("bar", "barrier") and "warp" not in words:
            at_barrier.add(warp)
            furthest = max(furthest, stage)
        elif not _OTHER_SPACES.intersection(words):
            # An atomic or a load may carry its own fence.
            orders = {"release", "acquire"} if opcode in ("membar", "fence") or "acq_rel" in words else words
            is_for_the_device = "cta" not in words
            if stage == _Stage.WRITING and is_for_the_device and "release" in orders:
                stage = _Stage.FENCED
            if stage == _Stage.FENCED and opcode == "atom":
                stage = _Stage.HAS_TICKET
            if stage == _Stage.HAS_TICKET and is_for_the_device and "acquire" in orders:
                stage = _Stage.MAY_READ
            if stage == _Stage.HAS_TICKET and opcode == "ld":
                return False
        stages[warp] = stage
    return True


READER_FENCES = Rule(
    _fences_before_reading,
    "only by luck: the last thread has no fence between its ticket and its reads",
    advice="Fences come in pairs. Without a `__threadfence()` after the ticket, CUDA may give the reader "
    "what was there before. `__threadfence_block()` does not reach other blocks.",
)
