"""Everything but the kernel and the memory that decides what a launch does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labkit.boards import Board
from labkit.core.findings import NOWHERE, Location, Triple

if TYPE_CHECKING:
    from labkit.core.arrays import Array  # NumPy can then load while nvcc works.

#: Warp instructions that may run while no block finishes and no loop gets further through an array.
DEFAULT_BUDGET = 100_000_000
#: The requests and steps that a trace for pictures keeps: about 6 MB.
KEPT = 20_000


def as_triple(shape: int | Sequence[int]) -> Triple:
    """A grid or block padded to three dimensions: (4, 2) is (4, 2, 1), and 4 is (4, 1, 1)."""
    # A tuple is named first, since the test for an abstract class is slow.
    x, y, z = (*(shape if isinstance(shape, (tuple, Sequence)) else [shape]), 1, 1)[:3]
    return int(x), int(y), int(z)


@dataclass(frozen=True)
class LaunchSpec:
    grid: Triple
    block: Triple
    #: The bytes of each parameter.
    parameters: Sequence[bytes]
    board: Board
    dynamic_shared_bytes: int = 0
    #: The dynamic shared memory that the kernel has opted in to.
    shared_opt_in: int | None = None
    cooperative: bool = False
    #: The arguments that are arrays, for naming them.
    arrays: Sequence[Array] = ()
    #: The line that launches it.
    location: Location = NOWHERE
    #: Decides the order of the blocks.
    seed: Sequence[int] = (0,)
    budget: int = DEFAULT_BUDGET
    #: The bytes that the engine may take for itself, where that is more than half of the computer's.
    memory_limit: int = 0
    #: How many requests and steps to keep for pictures.
    keep: int = 0
    #: False saves a Numba kernel's dry run. The counts are then its checked build's, which differ a little.
    exact_counts: bool = True
    #: Whether to model the caches, and whether the trace also gets a profile for the time model.
    models_caches: bool = False
    is_timed: bool = False
    #: Whether a comment in the source may waive a race.
    honours_waivers: bool = True

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)

    @property
    def block_count(self) -> int:
        return math.prod(self.grid)
