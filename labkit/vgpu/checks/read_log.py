"""Putting off the race detector's work on reads of shared memory.

Between two barriers, most kernels only read a shared array. Such a read can race only with a write that
comes before the next barrier. So it is logged, and reaches the shadow cells only if that write comes.
"""

import ctypes

from labkit.vgpu.checks.happens_before import BlockTimes, Clock
from labkit.vgpu.checks.shadows import READS, Shadow, frontier_at, newest_write, remember
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import compiled, copy_bytes, inlined, lowest_bit, table_of, words
from labkit.vgpu.state.patterns import Pattern, pattern_at
from labkit.vgpu.state.records import Launch, Region, allocate

_FIRST_CAPACITY, _LAST_CAPACITY = 2**8, 2**14


@record
class Read(Record):
    pattern: int
    #: The first lane's offset into the array.
    offset: int
    #: Lane 0's epoch, and when its warp last synchronised.
    epoch: int
    synchronised: int


@record
class Log(Record):
    """For one shared array of one block's slot."""

    reads: int
    count: int
    capacity: int
    #: The barrier that they follow.
    synchronised: int
    #: The block that started at this time has written all the bytes before that offset.
    started: int
    written_until: int


_read_at = table_of(Read)
_READ_BYTES = ctypes.sizeof(Read)


@inlined
def defer(
    log: Log,
    shadow: Shadow,
    clock: Clock,
    times: BlockTimes,
    launch: Launch,
    region: Region,
    epoch: int,
    synchronised: int,
) -> bool:
    """Log the read that is being served. False if it has to be checked now."""
    if launch.pattern == 0 or not is_open(shadow, times):
        return False
    pattern = pattern_at(launch.pattern, 0)
    offset = words(launch.addresses)[lowest_bit(pattern.lanes)] - region.address
    is_written = offset + pattern.highest + pattern.size <= written_until(log, times)
    if not (is_written or _is_written(log, shadow, clock, times, region, pattern, offset)):
        return False
    drop_stale(log, times)
    if log.count == log.capacity and not _grow(log, launch):
        return False
    append(log, launch.pattern, offset, epoch, synchronised)
    return True


@inlined
def is_open(shadow: Shadow, times: BlockTimes) -> bool:
    """Whether every write so far comes before the last barrier."""
    return shadow.written_at < times.synchronised


@inlined
def written_until(log: Log, times: BlockTimes) -> int:
    return log.written_until if log.started == times.started else 0


@inlined
def drop_stale(log: Log, times: BlockTimes) -> None:
    if log.synchronised != times.synchronised:
        log.count, log.synchronised = 0, times.synchronised


@inlined
def append(log: Log, pattern: int, offset: int, epoch: int, synchronised: int) -> None:
    read = _read_at(log.reads, log.count)
    read.pattern, read.offset, read.epoch, read.synchronised = pattern, offset, epoch, synchronised
    log.count += 1


@compiled
def _is_written(
    log: Log, shadow: Shadow, clock: Clock, times: BlockTimes, region: Region, pattern: Pattern, offset: int
) -> bool:
    """Whether this block has written all that each lane reads."""
    oldest, shift = times.started << clock.time_shift, shadow.granule_shift
    granule = written_until(log, times) >> shift
    while granule < region.size >> shift and newest_write(shadow, granule) >= oldest:
        granule += 1
    log.started, log.written_until = times.started, granule << shift
    lanes = pattern.lanes if offset + pattern.highest + pattern.size > log.written_until else 0
    while lanes:
        start = offset + words(pattern.offsets)[lowest_bit(lanes)]
        for part in range(start >> shift, (start + pattern.size) >> shift):
            if newest_write(shadow, part) < oldest:
                return False
        lanes &= lanes - 1
    return True


@compiled
def _grow(log: Log, launch: Launch) -> bool:
    capacity = max(_FIRST_CAPACITY, 4 * log.capacity)
    reads = allocate(launch, capacity * _READ_BYTES) if capacity <= _LAST_CAPACITY else 0
    if reads:
        copy_bytes(reads, log.reads, log.count * _READ_BYTES)
        log.reads, log.capacity = reads, capacity
    return reads != 0


@compiled
def flush(log: Log, shadow: Shadow, clock: Clock, times: BlockTimes, launch: Launch) -> None:
    """Reads from before the last barrier are dropped, since they come before all that follows."""
    for index in range(log.count if log.synchronised == times.synchronised else 0):
        read = _read_at(log.reads, index)
        frontier = frontier_at(clock, launch, read.synchronised, times.synchronised, times.started)
        pattern, shift = pattern_at(read.pattern, 0), shadow.granule_shift
        lanes, shadow.has_reads = pattern.lanes, 1
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            offset = read.offset + words(pattern.offsets)[lane]
            for granule in range(offset >> shift, (offset + pattern.size) >> shift):
                remember(shadow, READS, granule, read.epoch + (lane << clock.site_bits), frontier)
    log.count = 0
