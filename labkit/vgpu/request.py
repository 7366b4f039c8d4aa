"""Everything that decides what a launch does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from labkit.boards import Board
from labkit.vgpu.arrays import Array
from labkit.vgpu.findings import NOWHERE, Location, Triple
from labkit.vgpu.module import Kernel

#: Warp instructions that may run while no block finishes.
DEFAULT_BUDGET = 100_000_000


@dataclass(frozen=True)
class LaunchRequest:
    kernel: Kernel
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
    #: How many requests and steps to keep for pictures.
    keep: int = 0
    #: False saves a Numba kernel's dry run. The counts are then its checked twin's, which differ a little.
    exact_counts: bool = True
    #: Called now and then with the fraction of the blocks that have finished.
    on_progress: Callable[[float], None] | None = None

    @property
    def needs_dry_run(self) -> bool:
        """Index checks change the code around them, so exact counts come from a run of the plain build."""
        return self.exact_counts and self.kernel.checked_program is not None

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)

    @property
    def block_count(self) -> int:
        return math.prod(self.grid)

    @property
    def shared_bytes(self) -> int:
        return self.kernel.program.static_shared_bytes + self.dynamic_shared_bytes

    @property
    def block_shift(self) -> int:
        """A thread's launch-wide number is `block << block_shift | thread`."""
        return max(5, (self.threads_per_block - 1).bit_length())

    def coordinates(self, thread: int) -> tuple[Triple, Triple]:
        """blockIdx and threadIdx, from a launch-wide number."""
        block, within = divmod(thread, 1 << self.block_shift)
        return _unravel(block, self.grid), _unravel(within, self.block)


def _unravel(number: int, shape: Triple) -> Triple:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
