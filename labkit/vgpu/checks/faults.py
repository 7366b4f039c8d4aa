"""The log in which checks report faults. A million threads with the same fault make one record."""

import ctypes
from enum import IntEnum, auto

import numpy as np

from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, fill_bytes, inlined, table_of
from labkit.vgpu.state.records import Launch, Region

_CAPACITY = 256


class Problem(IntEnum):
    OUTSIDE = auto()
    MISALIGNED = auto()
    FREED = auto()
    READ_ONLY = auto()
    STACK_OVERFLOW = auto()
    INDEX_OUTSIDE = auto()
    INDEX_NEGATIVE = auto()
    UNWRITTEN = auto()
    RACE = auto()
    BARRIER_SKIPPED = auto()
    BARRIER_MISMATCH = auto()
    COLLECTIVE_INCOMPLETE = auto()
    NOT_IN_MASK = auto()
    ABSENT_LANE = auto()
    OUT_OF_TIME = auto()
    COPY_IN_FLIGHT = auto()
    PARTIAL_WARP = auto()
    TILE_VARIES = auto()
    TILE_STRIDE = auto()
    TILE_MISALIGNED = auto()
    BARRIER_INVALID = auto()
    BARRIER_COUNTS_DIFFER = auto()
    BARRIER_REENTERED = auto()
    BARRIER_CROWDED = auto()
    BARRIER_DEADLOCK = auto()
    BARRIER_SPLITS_WARP = auto()
    WRONG_OBJECT = auto()
    STRAY_TEXEL = auto()
    STALE_TEXEL = auto()
    OUTSIDE_LOCAL_ARRAY = auto()
    OUTSIDE_VIEW = auto()
    ALIASED = auto()
    UNSET = auto()


@record
class Example(Record):
    """One occurrence of a fault. `report` sets the first two fields, and the check any others that apply."""

    thread: int
    #: How far into the array it went: in bytes, or in elements for an index check.
    offset: int
    #: The bytes accessed.
    size: int
    #: The length of the axis that was indexed.
    length: int
    #: The thread that it races with, or that waits at another barrier.
    other_thread: int
    #: The lanes that a collective names, or that reached it.
    lanes: int
    #: A texture or a surface, and the rest of a texel's position. Its x is the offset.
    handle: int
    y: int
    z: int
    #: What else the problem's explanation needs.
    detail: int


@record
class Fault(Record):
    """Every occurrence of one problem at one site."""

    problem: int
    site: int
    other_site: int
    space: int
    region: int
    count: int
    last_thread: int
    lowest_offset: int
    highest_offset: int
    #: The occurrence in the lowest thread.
    example: Example


@record
class FaultLog(Record):
    faults: int
    count: int
    capacity: int
    #: Takes the details of an occurrence that is not kept.
    discarded: Example


_FAULT_BYTES = ctypes.sizeof(Fault)
_fault_at, _log_at = table_of(Fault), table_of(FaultLog)


class Faults:
    def __init__(self, launch: Launch, buffers: Buffers, enabled: bool) -> None:
        # Left as it comes, since most launches report nothing. `report` clears each record that it takes.
        self._table = np.empty(_CAPACITY * _FAULT_BYTES, np.uint8)
        self._log = buffers.record(FaultLog)
        self._log.faults, self._log.capacity = self._table.ctypes.data, _CAPACITY * enabled
        launch.faults = ctypes.addressof(self._log)

    def reported(self) -> list[Fault]:
        return [Fault.from_buffer(self._table.data, at * _FAULT_BYTES) for at in range(self._log.count)]


@inlined
def has_reported(launch: Launch) -> bool:
    return _log_at(launch.faults, 0).count != 0


@compiled
def report(
    launch: Launch, problem: int, site: int, other_site: int, region: Region, thread: int, offset: int
) -> Example:
    """Count one occurrence. Returns the record in which the caller puts any further details."""
    log = _log_at(launch.faults, 0)
    index = log.count - 1
    while index >= 0:
        fault = _fault_at(log.faults, index)
        same_place = fault.site == site and fault.other_site == other_site
        same_region = fault.space == region.space and fault.region == region.number
        if same_place and same_region and fault.problem == problem:
            break
        index -= 1
    if index < 0:
        if log.count == log.capacity:
            return log.discarded
        index = log.count
        log.count += 1
        fill_bytes(log.faults + index * _FAULT_BYTES, 0, _FAULT_BYTES)
    fault = _fault_at(log.faults, index)
    if fault.count == 0:
        fault.problem, fault.site, fault.other_site = problem, site, other_site
        fault.space, fault.region = region.space, region.number
        fault.lowest_offset = fault.highest_offset = offset
    fault.count += 1
    fault.last_thread = max(fault.last_thread, thread)
    fault.lowest_offset = min(fault.lowest_offset, offset)
    fault.highest_offset = max(fault.highest_offset, offset)
    example = fault.example if fault.count == 1 or thread < fault.example.thread else log.discarded
    example.thread, example.offset = thread, offset
    return example
