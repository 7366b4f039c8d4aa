"""One run of the debug build, in which one block moves a step at a time. It only goes forwards."""

from __future__ import annotations

import ctypes
from collections.abc import Collection

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.debug.accesses import CAPACITY, Accesses
from labkit.vgpu.debug.schedules import Code, Schedule
from labkit.vgpu.debug.snapshot import Snapshot
from labkit.vgpu.engine.lockstep import Lockstep
from labkit.vgpu.isa.record import dtype_of
from labkit.vgpu.state.buffers import bytes_at
from labkit.vgpu.state.records import BLOCK_BYTES, Block, Pause, Region, Warp

NEVER = 2**62


def as_flags(masks: np.ndarray) -> np.ndarray:
    """A flag for each thread, from a set of lanes for each warp."""
    return (masks[:, None] >> np.arange(WARP_SIZE) & 1).astype(bool).ravel()


class SteppedRun:
    def __init__(
        self,
        snapshot: Snapshot,
        code: Code,
        schedule: Schedule,
        block: int,
        budget: int,
        *,
        follows: bool = True,
    ) -> None:
        """`follows` is whether it notes what the block reads and writes."""
        self.engine = snapshot.start(code.kernel, code.program, budget, CAPACITY * follows)
        self.code, self.block, launch = code, block, self.engine.launch
        self._micro_ops, self._waypoints = code.tables(schedule)
        self._places = np.zeros(launch.warps_per_block, dtype_of(Pause))
        self._state = Lockstep(waypoints=self._waypoints.ctypes.data, places=self._places.ctypes.data)
        self.engine.set_breakpoints(np.flatnonzero(self._micro_ops["breakpoint"]).tolist(), block)
        launch.code, launch.lockstep = self._micro_ops.ctypes.data, ctypes.addressof(self._state)
        if schedule.is_tidy:
            self._order = np.roll(np.arange(launch.block_count), -block)
            launch.schedule.order, launch.schedule.order_length = self._order.ctypes.data, launch.block_count
            launch.schedule.resident_target = 1
        self.accesses = Accesses(self.engine, code.probes, block) if follows else None
        #: The block's Warps and its shared Regions, in place. Empty until it has started.
        self.warps, self.shared = np.zeros(0, dtype_of(Warp)), np.zeros(0, dtype_of(Region))
        self.advance(0)

    @property
    def has_ended(self) -> bool:
        """Whether the block has finished, or the launch was stopped."""
        return bool(self._state.has_ended) or self.engine.has_ended

    @property
    def position(self) -> int:
        """The number of steps that it has taken."""
        return self._state.steps - (not self.has_ended)

    @property
    def line(self) -> int:
        """The number in `Code` of the line that the next step runs."""
        return 0 if self.has_ended else self._state.line

    @property
    def active(self) -> np.ndarray:
        """Whether each thread takes the next step."""
        warps = 0 if self.has_ended else self._state.warps
        lanes = self._places["lanes"] * (warps >> np.arange(len(self._places)) & 1)
        return as_flags(lanes)[: self.engine.plan.threads_per_block]

    def advance(self, position: int = NEVER, lines: Collection[int] = ()) -> None:
        """Take steps until it is at that position, or the next is on one of the lines."""
        if self.has_ended or self._state.steps > position:
            return
        launch, is_first = self.engine.launch, not self._state.steps
        self._state.until = position + 1
        self._waypoints["is_target"] = np.isin(self._waypoints["line"], list(lines)) if lines else 0
        if self.accesses:
            self.accesses.begin(keeps=position == self.position + 1)
        self._resume()
        if is_first and (self._state.steps or self._state.has_ended):
            block = Block.from_address(launch.schedule.blocks + launch.schedule.current * BLOCK_BYTES)
            self.warps = _table(Warp, block.warps, launch.warps_per_block)
            self.shared = _table(Region, block.shared_arrays, launch.memory.shared_count)

    def finish(self) -> None:
        """Run to the end of the launch. The block's registers and shared memory are then another's."""
        self.advance()
        self.engine.advance(lambda fraction: None)

    def _resume(self) -> None:
        note = self.accesses.drain if self.accesses else lambda: None
        self.engine.advance(lambda fraction: note())
        note()

    def rows(self, offsets: np.ndarray) -> np.ndarray:
        """Registers: a row for each offset, with an item for each thread."""
        launch = self.engine.launch
        files = (bytes_at(address, launch.register_bytes) for address in self.warps["registers"].tolist())
        rows = [file.view(np.int64).reshape(-1, WARP_SIZE)[offsets // (8 * WARP_SIZE)] for file in files]
        return np.hstack(rows)[:, : launch.threads_per_block]

    def pcs(self) -> np.ndarray:
        rows = [bytes_at(address, 8 * WARP_SIZE).view(np.int64) for address in self.warps["pcs"].tolist()]
        return np.concatenate(rows)[: self.engine.launch.threads_per_block]

    def stacks(self) -> np.ndarray:
        """A row of bytes for each thread."""
        launch = self.engine.launch
        stacks = [
            bytes_at(address, WARP_SIZE * launch.stack_bytes) for address in self.warps["stacks"].tolist()
        ]
        return np.concatenate(stacks).reshape(-1, launch.stack_bytes)[: launch.threads_per_block]


def _table(kind: type, address: int, length: int) -> np.ndarray:
    return bytes_at(address, length * ctypes.sizeof(kind)).view(dtype_of(kind))
