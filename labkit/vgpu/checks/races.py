"""The race detector: each access is compared with what shadow memory holds of the earlier ones."""

import ctypes
from collections.abc import Callable
from enum import IntEnum, auto

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import read_log, stamps
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.checks.happens_before import (
    Clock,
    block_times_at,
    fits_in_epoch,
    is_published,
    ordered_indirectly,
    thread_of,
    warp_times_at,
)
from labkit.vgpu.checks.shadows import (
    ATOMICS,
    PLANES,
    PLANES_WITH_ATOMICS,
    READS,
    TOO_LARGE,
    WRITE,
    Frontier,
    Shadow,
    epochs_at,
    frontier_at,
    make_cells,
    newest_write,
    ordered,
    remember,
)
from labkit.vgpu.checks.unwritten import uses_old_value
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import MicroOp, Role
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.isa.program import Program, Relocation
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.memory import Allocation
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import (
    address_of,
    compiled,
    copy_lanes,
    fill_bytes,
    inlined,
    lowest_bit,
    side_by_side,
    table_of,
    words,
)
from labkit.vgpu.state.patterns import Pattern, is_contiguous
from labkit.vgpu.state.records import Block, Launch, Region, Status, Warp


class Narrow(IntEnum):
    """What would have prevented a race between blocks, had its scope been the device."""

    NOTHING = 0
    FENCE = auto()
    ATOMIC = auto()


@record
class State(Record):
    enabled: int
    planes: int
    #: Tables of Shadows: one for each allocation, and one for each shared array of each block's slot.
    global_shadows: int
    shared_shadows: int
    #: A Log for each of the latter.
    logs: int
    #: For each site, whether its atomics are only for the block. 0 if none are.
    narrow_sites: int
    #: Not where `forget` may be called, which clears only cells.
    uses_stamps: int
    #: Whether a read of shared memory, such as of a struct with padding, was unwritten only in part.
    has_read_leftovers: int


@record
class Permit(Record):
    """For reads that can race with nothing yet."""

    #: The Log that they go to, or 0 if they need not be remembered.
    log: int
    #: As in a `Read`, but with no site.
    epoch: int
    synchronised: int


_shadow_at, _log_at = table_of(Shadow), table_of(read_log.Log)
_SHADOW_BYTES, _LOG_BYTES = ctypes.sizeof(Shadow), ctypes.sizeof(read_log.Log)


def set_up(state: State, launch: Launch, program: Program, buffers: Buffers) -> None:
    state.enabled, state.planes = True, PLANES_WITH_ATOMICS if program.has_atomics else PLANES
    state.uses_stamps = not program.uses_heap
    if shared := launch.schedule.resident_limit * launch.memory.shared_count:
        state.shared_shadows, state.logs = buffers.table(Shadow, shared), buffers.table(read_log.Log, shared)
    if program.has_atomics and program.code["is_block_scoped"][program.code["unit"] == Unit.MEMORY].any():
        accesses = program.code[program.code["unit"] == Unit.MEMORY]
        narrow = np.ones(len(program.sites), np.int64)
        narrow[accesses["site"][accesses["is_block_scoped"] == 0]] = 0
        state.narrow_sites = buffers.address(narrow)


def begin(
    state: State,
    launch: Launch,
    program: Program,
    buffers: Buffers,
    pointee: Callable[[Relocation], Allocation | None],
) -> None:
    state.global_shadows = buffers.table(Shadow, count := launch.memory.region_count)
    # A read can race only in memory that the kernel writes. A store of unknown origin may go anywhere.
    found = [[item.number for item in map(pointee, bases) if item] for bases in program.store_bases]
    for number in {number for numbers in found for number in numbers or range(count)}:
        shadow_of(state, number).watched = 1


def shadow_of(state: State, region: int) -> Shadow:
    return Shadow.from_address(state.global_shadows + region * _SHADOW_BYTES)


def forget(state: State, region: int, offset: int, size: int) -> None:
    if state.enabled:
        shadow = shadow_of(state, region)
        if shadow.cells not in (0, TOO_LARGE):
            first, end = offset >> shadow.granule_shift, -(-(offset + size) >> shadow.granule_shift)
            for plane in range(state.planes):
                ctypes.memset(shadow.cells + 8 * (plane * shadow.pitch + first), 0, 8 * (end - first))


@inlined
def rewind(state: State, launch: Launch) -> None:
    """No block is resident, so nothing that is known of shared memory matters."""
    count = launch.schedule.resident_limit * launch.memory.shared_count if state.enabled else 0
    fill_bytes(state.shared_shadows, 0, count * _SHADOW_BYTES)
    fill_bytes(state.logs, 0, count * _LOG_BYTES)


@inlined
def on_access(
    state: State,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    lanes: int,
    changed: int,
) -> None:
    if not state.enabled:
        return
    if region.space == Space.GLOBAL:
        shadow = _shadow_at(state.global_shadows, region.number)
        if _may_be_written(shadow, region) and not _stamp(
            state, shadow, clock, launch, block, warp, uop, region, lanes
        ):
            _check(state, shadow, clock, launch, block, warp, uop, region, lanes, changed)
    elif region.space == Space.SHARED:
        index, times = _shared_index(launch, block, region), block_times_at(clock.blocks, block.slot)
        shadow, log = _shadow_at(state.shared_shadows, index), _log_at(state.logs, index)
        if uop.op == Op.LOAD and uop.role != Role.SIGNAL and _is_ready(shadow, clock, uop):
            epoch, in_warp = _first_epoch(clock, warp, uop), _warp_synchronised(clock, block, warp)
            if read_log.defer(log, shadow, clock, times, launch, region, epoch, in_warp):
                return
        if log.count:
            read_log.flush(log, shadow, clock, times, launch)
        _check(state, shadow, clock, launch, block, warp, uop, region, lanes, changed)


@inlined
def grant(
    state: State,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    permit: Permit,
) -> int:
    """How many of the region's first bytes this warp may read with only `on_permitted`."""
    permit.log = 0
    if not state.enabled:
        return region.size
    if region.space == Space.GLOBAL:
        return 0 if _may_be_written(_shadow_at(state.global_shadows, region.number), region) else region.size
    index, times = _shared_index(launch, block, region), block_times_at(clock.blocks, block.slot)
    shadow, log = _shadow_at(state.shared_shadows, index), _log_at(state.logs, index)
    if not (_is_ready(shadow, clock, uop) and read_log.is_open(shadow, times)):
        return 0
    read_log.drop_stale(log, times)
    permit.log, permit.epoch = address_of(log), _first_epoch(clock, warp, uop) - uop.site
    permit.synchronised = _warp_synchronised(clock, block, warp)
    return read_log.written_until(log, times)


@inlined
def has_room(permit: Permit, region: Region) -> bool:
    log = _log_at(permit.log, 0)
    return region.space == Space.GLOBAL or permit.log == 0 or log.count < log.capacity


@inlined
def on_permitted(permit: Permit, uop: MicroOp, region: Region, pattern: Pattern, first: int) -> None:
    if region.space == Space.SHARED and permit.log:
        log, offset = _log_at(permit.log, 0), first - region.address
        read_log.append(log, address_of(pattern), offset, permit.epoch + uop.site, permit.synchronised)


@inlined
def _may_be_written(shadow: Shadow, region: Region) -> bool:
    return region.changed | shadow.watched != 0


@inlined
def _shared_index(launch: Launch, block: Block, region: Region) -> int:
    return block.slot * launch.memory.shared_count + region.number


@inlined
def _is_ready(shadow: Shadow, clock: Clock, uop: MicroOp) -> bool:
    """Whether there are cells as narrow as the access, and an epoch can still hold the time."""
    has_cells = shadow.cells > 0 and 1 << shadow.granule_shift <= uop.size * uop.count
    return has_cells and fits_in_epoch(clock)


@inlined
def _first_epoch(clock: Clock, warp: Warp, uop: MicroOp) -> int:
    return clock.now << clock.time_shift | warp.thread << clock.site_bits | uop.site


@inlined
def _warp_synchronised(clock: Clock, block: Block, warp: Warp) -> int:
    own = warp_times_at(clock.warps, warp.slot).synchronised
    return max(own, block_times_at(clock.blocks, block.slot).synchronised)


@inlined
def _frontier(clock: Clock, launch: Launch, block: Block, warp: Warp, region: Region) -> Frontier:
    times = block_times_at(clock.blocks, block.slot)
    elsewhere = times.started if region.space == Space.SHARED else clock.grid_synchronised
    return frontier_at(clock, launch, _warp_synchronised(clock, block, warp), times.synchronised, elsewhere)


@inlined
def _stamp(
    state: State,
    shadow: Shadow,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    lanes: int,
) -> bool:
    """Whether a stamp can stand for `_check`."""
    if not state.uses_stamps or uop.op == Op.ATOMIC or uop.role == Role.SIGNAL or not fits_in_epoch(clock):
        return False
    epoch, frontier = _first_epoch(clock, warp, uop), _frontier(clock, launch, block, warp, region)
    return stamps.take(
        shadow, launch, region, uop.size * uop.count, lanes, uop.op == Op.LOAD, epoch, frontier
    )


@compiled
def _check(
    state: State,
    shadow: Shadow,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    region: Region,
    lanes: int,
    changed: int,
) -> None:
    """Check and remember an access. `changed` holds the lanes that stored a new value."""
    size, is_shared = uop.size * uop.count, region.space == Space.SHARED
    if (shadow.cells == 0 or 1 << shadow.granule_shift > size) and shadow.cells != TOO_LARGE:
        granule_size = min(size, stamps.stamped_size(shadow)) if shadow.stamps else size
        make_cells(launch, region, shadow, state.planes, lowest_bit(granule_size))
    if not _is_ready(shadow, clock, uop):
        if shadow.cells != TOO_LARGE:
            report(launch, Problem.OUT_OF_TIME, 0, 0, region, warp.thread, 0)
            launch.status = Status.CRASHED
        return

    site_bits, times = clock.site_bits, block_times_at(clock.blocks, block.slot)
    frontier = _frontier(clock, launch, block, warp, region)
    if shadow.stamps:
        stamps.expand(shadow, launch, region, size, lanes, site_bits)
    first_epoch, is_load = _first_epoch(clock, warp, uop), uop.op == Op.LOAD
    # Shared memory needs no other record of what has been written.
    oldest_write = times.started << clock.time_shift if is_shared and uses_old_value(uop) else 0
    shadow.has_reads |= is_load
    shadow.has_atomics |= uop.op == Op.ATOMIC or uop.role == Role.SIGNAL
    if not is_load or uop.role == Role.SIGNAL:
        shadow.written_at = clock.now
    if not shadow.has_atomics and size == 1 << shadow.granule_shift:
        if is_contiguous(launch):
            lanes = _whole_row(
                clock, launch, region, shadow, lanes, is_load, first_epoch, oldest_write, frontier
            )
        if state.planes == PLANES:
            lanes = _fast_path(
                clock, launch, region, shadow, lanes, is_load, first_epoch, oldest_write, frontier
            )

    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        epoch, is_change = first_epoch + (lane << site_bits), (changed >> lane) & 1 != 0
        offset = words(launch.addresses)[lane] - region.address
        rival = newest = 0
        for granule in range(offset >> shadow.granule_shift, (offset + size) >> shadow.granule_shift):
            newest = max(newest, newest_write(shadow, granule))
            state.has_read_leftovers |= newest_write(shadow, granule) < oldest_write
            found = _check_cell(
                state, shadow, clock, launch, block, warp, uop, granule, lane, epoch, is_change, frontier
            )
            rival = found or rival
        thread = warp.thread + lane
        if rival:
            other_site = abs(rival) & ((1 << site_bits) - 1)
            example = report(launch, Problem.RACE, uop.site, other_site, region, thread, offset)
            example.other_thread = thread_of(clock, abs(rival))
            example.detail = _too_narrow(clock, launch, block, rival)
        elif newest < oldest_write:
            report(launch, Problem.UNWRITTEN, uop.site, 0, region, thread, offset)


@inlined
def _too_narrow(clock: Clock, launch: Launch, block: Block, rival: int) -> int:
    if rival < 0:
        return Narrow.ATOMIC
    is_far = thread_of(clock, rival) >> launch.block_shift != block.number
    if is_far and is_published(clock, launch, rival, True) and not is_published(clock, launch, rival, False):
        return Narrow.FENCE
    return Narrow.NOTHING


@inlined
def _whole_row(
    clock: Clock,
    launch: Launch,
    region: Region,
    shadow: Shadow,
    lanes: int,
    is_load: bool,
    first_epoch: int,
    oldest_write: int,
    frontier: Frontier,
) -> int:
    """`_fast_path` for neighbouring cells, all at once. Returns the other lanes."""
    first, site_bits = lowest_bit(lanes), clock.site_bits
    granule = ((words(launch.addresses)[first] - region.address) >> shadow.granule_shift) - first
    writes, epochs, doubtful = epochs_at(shadow, WRITE, granule), words(launch.results), 0
    for lane in side_by_side(WARP_SIZE):
        epoch = epochs[lane] = first_epoch + (lane << site_bits)
        doubtful |= ((writes[lane] < oldest_write) | (not ordered(writes[lane], epoch, frontier))) << lane
    for plane in range(READS, READS + (0 if not shadow.has_reads else 1 if is_load else 2)):
        reads = epochs_at(shadow, plane, granule)
        for lane in side_by_side(WARP_SIZE):
            doubtful |= (not ordered(reads[lane], epochs[lane], frontier)) << lane
    target = shadow.cells + 8 * ((READS if is_load else WRITE) * shadow.pitch + granule)
    copy_lanes(target, launch.results, -1, lanes & ~doubtful)
    return lanes & doubtful


@inlined
def _fast_path(
    clock: Clock,
    launch: Launch,
    region: Region,
    shadow: Shadow,
    lanes: int,
    is_load: bool,
    first_epoch: int,
    oldest_write: int,
    frontier: Frontier,
) -> int:
    """The usual case: one cell, no atomics, and nothing in doubt. Returns the other lanes."""
    addresses, site_bits = words(launch.addresses), clock.site_bits
    doubtful = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        epoch = first_epoch + (lane << site_bits)
        granule = (addresses[lane] - region.address) >> shadow.granule_shift
        write = epochs_at(shadow, WRITE, granule)
        if write[0] < oldest_write or not ordered(write[0], epoch, frontier):
            doubtful |= 1 << lane
        elif is_load:
            remember(shadow, READS, granule, epoch, frontier)
        elif not shadow.has_reads or (
            ordered(epochs_at(shadow, READS, granule)[0], epoch, frontier)
            and ordered(epochs_at(shadow, READS + 1, granule)[0], epoch, frontier)
        ):
            write[0] = epoch
        else:
            doubtful |= 1 << lane
    return doubtful


@inlined
def _check_cell(
    state: State,
    shadow: Shadow,
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    uop: MicroOp,
    granule: int,
    lane: int,
    epoch: int,
    is_change: bool,
    frontier: Frontier,
) -> int:
    """Remember one lane's access to one cell. Returns the epoch of an access that it races with, or 0.

    The epoch is negated if both are atomics.
    """
    is_atomic, is_load = uop.op == Op.ATOMIC or uop.role == Role.SIGNAL, uop.op == Op.LOAD
    rival = 0
    if shadow.has_atomics and (state.narrow_sites or not is_atomic):
        for plane in range(ATOMICS, ATOMICS + 2):
            earlier = epochs_at(shadow, plane, granule)[0]
            if is_atomic:
                # Two atomics race only if they are in different blocks, and one is only for its own.
                is_narrow = (
                    uop.is_block_scoped | words(state.narrow_sites)[earlier & ~(-1 << clock.site_bits)]
                )
                if not is_narrow or (earlier ^ epoch) & frontier.thread_mask < frontier.block_bit:
                    continue
            if _races(clock, launch, block, warp, lane, earlier, epoch, frontier, not is_atomic):
                rival = -earlier if is_atomic else earlier
    # Two threads that store the same value do not race.
    could_differ = is_load or is_atomic or is_change
    write = epochs_at(shadow, WRITE, granule)
    if could_differ and _races(clock, launch, block, warp, lane, write[0], epoch, frontier, False):
        rival = write[0]
    if shadow.has_reads and not is_load:
        for plane in range(READS, READS + 2):
            earlier = epochs_at(shadow, plane, granule)[0]
            if _races(clock, launch, block, warp, lane, earlier, epoch, frontier, False):
                rival = earlier
    if is_load != is_atomic:
        remember(shadow, ATOMICS if is_atomic else READS, granule, epoch, frontier)
    elif not is_load:
        write[0] = epoch
    return rival


@inlined
def _races(
    clock: Clock,
    launch: Launch,
    block: Block,
    warp: Warp,
    lane: int,
    earlier: int,
    epoch: int,
    frontier: Frontier,
    was_atomic: bool,
) -> bool:
    if earlier < frontier.limit_elsewhere or ordered(earlier, epoch, frontier):
        return False
    return not ordered_indirectly(clock, launch, block, warp, lane, earlier, was_atomic)
