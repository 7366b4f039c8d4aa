"""Reads of device memory that nothing has written.

The flags belong to each allocation, since they outlive a launch. Unwritten shared memory is found by
races.py, whose shadow cells already know each word's last write.

A launch that fills a large array sets one mark for each sector instead. The marks become flags when it pauses
or ends, unless the whole array has been written, whose flags then never take any memory.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.micro_op import ALL_LANES, Combine, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.memory import Allocation, Memory
from labkit.vgpu.state.native import (
    bytes_at,
    compiled,
    fill_bytes,
    inlined,
    lowest_bit,
    read_unsigned,
    table_of,
    words,
    write_low_bytes,
)
from labkit.vgpu.state.patterns import is_contiguous
from labkit.vgpu.state.records import Launch, Region, Warp, allocate

_ALL_WRITTEN = 0x0101010101010101
_SECTOR = 32
#: Marks are for an array of at least this size, once the launch has stored to one part in so many of it.
_LEAST_MARKED, _PARTS = 2**20, 64


@record
class Filling(Record):
    """Of one region."""

    stored_bytes: int
    #: A byte for each sector that is set once all of it has been written, or 0.
    marks: int


@record
class State(Record):
    enabled: int
    #: Not where Python clears flags during the launch, as it does for the heap.
    may_mark: int
    #: A Filling for each region, or 0 until one is needed.
    fillings: int
    has_new_marks: int


_filling_at, _FILLING_BYTES = table_of(Filling), ctypes.sizeof(Filling)


def set_up(state: State, program: Program) -> None:
    state.enabled, state.may_mark = True, not program.uses_heap


def settle(state: State, memory: Memory, allocations: Sequence[Allocation]) -> None:
    """Bring the flags up to date with the marks."""
    if not state.has_new_marks:
        return
    for allocation, filling in zip(
        allocations, (Filling * len(allocations)).from_address(state.fillings), strict=True
    ):
        if filling.marks and (flags := allocation.written) is not None:
            count = allocation.size // _SECTOR
            marks = np.ctypeslib.as_array((ctypes.c_bool * count).from_address(filling.marks))
            sectors, rest = flags[: count * _SECTOR].reshape(count, _SECTOR), flags[count * _SECTOR :]
            is_nearly_full = count - np.count_nonzero(marks) <= 2 * count // _PARTS
            if is_nearly_full and rest.all() and sectors[np.flatnonzero(~marks)].all():
                memory.mark_written(allocation)
            else:
                sectors.view(f"S{_SECTOR}")[marks] = b"\1" * _SECTOR
    state.has_new_marks = False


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
        _check(state, launch, warp, uop, region, lanes)


@compiled
def _check(state: State, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> None:
    """One written byte will do, since structs have padding."""
    reads, marks = (
        uses_old_value(uop),
        _filling_at(state.fillings, region.number).marks if state.fillings else 0,
    )
    if lanes == ALL_LANES and is_contiguous(launch):
        first, size = words(launch.addresses)[0] - region.address, uop.size * uop.count
        if (
            _are_marked(marks, first, WARP_SIZE * size)
            if reads
            else _mark(state, launch, region, first, WARP_SIZE * size)
        ):
            return
        start = region.written + first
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
            written |= read_unsigned(flags, uop.size) or _has_mark(marks, offset + index * uop.size, uop.size)
            if uop.op != Op.LOAD:
                write_low_bytes(flags, uop.size, _ALL_WRITTEN)
        if reads and not written:
            report(launch, Problem.UNWRITTEN, uop.site, 0, region, warp.thread + lane, offset)


@inlined
def _mark(state: State, launch: Launch, region: Region, offset: int, size: int) -> bool:
    """False if these bytes need flags."""
    if region.size < _LEAST_MARKED or offset % _SECTOR or not state.may_mark or launch.has_breakpoints:
        return False
    state.fillings = state.fillings or allocate(launch, launch.memory.region_count * _FILLING_BYTES)
    if state.fillings == 0:
        return False
    filling = _filling_at(state.fillings, region.number)
    filling.stored_bytes += size
    if filling.marks == 0 and filling.stored_bytes > region.size // _PARTS:
        filling.marks = allocate(launch, region.size // _SECTOR + 1)
    if filling.marks:
        fill_bytes(filling.marks + offset // _SECTOR, 1, size // _SECTOR)
        state.has_new_marks = 1
    return filling.marks != 0


@inlined
def _has_mark(marks: int, offset: int, size: int) -> int:
    """Whether any of these few bytes has."""
    return (
        bytes_at(marks)[offset // _SECTOR] | bytes_at(marks)[(offset + size - 1) // _SECTOR] if marks else 0
    )


@inlined
def _are_marked(marks: int, offset: int, size: int) -> bool:
    if marks == 0:
        return False
    for sector in range(offset // _SECTOR, (offset + size - 1) // _SECTOR + 1):
        if bytes_at(marks)[sector] == 0:
            return False
    return True
