"""Reads of device memory that nothing has written.

The flags belong to each allocation, since they outlive a launch. Unwritten shared memory is found by
races.py, whose shadow cells already know each word's last write.
"""

from collections.abc import Sequence

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.micro_op import ALL_LANES, Combine, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.memory import Allocation, Memory
from labkit.vgpu.state.native import (
    compiled,
    fill_bytes,
    inlined,
    lowest_bit,
    read_unsigned,
    words,
    write_low_bytes,
)
from labkit.vgpu.state.patterns import is_contiguous
from labkit.vgpu.state.records import Launch, Region, Warp

_ALL_WRITTEN = 0x0101010101010101


@record
class State(Record):
    enabled: int


def drop_full_flags(memory: Memory, allocations: Sequence[Allocation], regions: np.ndarray) -> None:
    """After a launch: an allocation that is now written throughout needs no more checking."""
    for number in regions["changed"][: len(allocations)].nonzero()[0].tolist():
        allocation = allocations[number]
        if allocation.written is not None and allocation.written.view(bool).all():
            memory.mark_written(allocation)


@inlined
def uses_old_value(uop: MicroOp) -> bool:
    return uop.op != Op.STORE and uop.combine != Combine.EXCH


@inlined
def is_on(state: State, region: Region) -> bool:
    return region.written != 0 and state.enabled != 0


@inlined
def on_access(state: State, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> None:
    if is_on(state, region):
        _check(launch, warp, uop, region, lanes)


@compiled
def _check(launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> None:
    """One written byte will do, since structs have padding."""
    reads = uses_old_value(uop)
    if lanes == ALL_LANES and is_contiguous(launch):
        start, size = region.written + words(launch.addresses)[0] - region.address, uop.size * uop.count
        every = _ALL_WRITTEN
        for word in range(WARP_SIZE * size // 8 if reads else 0):
            every &= words(start)[word]
        if every == _ALL_WRITTEN:
            if not reads:
                fill_bytes(start, 1, WARP_SIZE * size)
            return
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset = words(launch.addresses)[lane] - region.address
        written = 0
        for index in range(uop.count):
            flags = region.written + offset + index * uop.size
            written |= read_unsigned(flags, uop.size)
            if uop.op != Op.LOAD:
                write_low_bytes(flags, uop.size, _ALL_WRITTEN)
        if reads and not written:
            report(launch, Problem.UNWRITTEN, uop.site, 0, region, warp.thread + lane, offset)
