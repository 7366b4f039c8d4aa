"""The race detector.

Each unit of memory has a shadow cell that holds the stamps of its last write, two reads and two atomics.
Of several reads it keeps the latest and the one from the furthest thread, which is the last that any
barrier would order.
"""

from labkit.vgpu.engine.codes import Combine, Op, Problem, Role, Space
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.native import Pointer, compiled, copy_bytes, inlined, lowest_bit, words
from labkit.vgpu.engine.ordering import ordered_indirectly, thread_of
from labkit.vgpu.engine.records import ADDRESSES, Block, Instruction, Launch, Region, Warp, allocate

_WRITE, _READS, _ATOMICS = 0, 1, 3
CELL_WORDS, CELL_WORDS_WITH_ATOMICS = 3, 5

#: A stamp is ordered if it is below the limit for its thread: in this warp, this block, or elsewhere.
#: Then come a stamp's thread bits, and the lowest of them that tell warps and blocks apart.
_Horizon = tuple[int, int, int, int, int, int]


@compiled
def check_races(
    launch: Launch, block: Block, warp: Warp, ins: Instruction, region: Region, lanes: int, changed: int
) -> None:
    """Check and remember an access. `changed` holds the lanes that stored a new value."""
    size = ins.size * ins.count
    if (region.shadow == 0 or 1 << region.grain > size) and region.shadow != -1:
        _make_shadow(launch, region, lowest_bit(size))
    if region.shadow == -1 or launch.clock >> (63 - launch.clock_shift):
        note(launch, Problem.RACES_UNCHECKED.value, 0, region, warp.thread, 0, 0, 0)
        return

    is_shared = region.space == Space.SHARED
    shift, site_bits = launch.clock_shift, launch.site_bits
    horizon = (
        max(warp.synchronised, block.synchronised) << shift,
        block.synchronised << shift,
        (block.started if is_shared else launch.grid_synchronised) << shift,
        ((1 << shift) - 1) & (-1 << site_bits),
        32 << site_bits,
        1 << (launch.block_shift + site_bits),
    )
    first_stamp = launch.clock << shift | warp.thread << site_bits | ins.site
    # Shared memory needs no other record of what has been written.
    needs_a_write = is_shared and ins.op != Op.STORE and ins.mode != Combine.EXCH
    oldest_write = block.started << shift if needs_a_write else 0
    if launch.cell_words == CELL_WORDS and ins.role != Role.SIGNAL and size == 1 << region.grain:
        lanes = _settle_plain_lanes(
            launch, region, lanes, ins.op == Op.LOAD, first_stamp, oldest_write, horizon
        )

    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        stamp = first_stamp + (lane << site_bits)
        offset = words(launch.scratch + ADDRESSES)[lane] - region.address
        rival = newest_write = 0
        for unit in range(offset >> region.grain, (offset + size) >> region.grain):
            cell = words(region.shadow + 8 * unit * launch.cell_words)
            newest_write = max(newest_write, cell[_WRITE])
            if launch.cell_words > CELL_WORDS:
                newest_write = max(newest_write, cell[_ATOMICS])
            is_change = (changed >> lane) & 1 != 0
            rival = _check_cell(launch, block, warp, ins, cell, lane, stamp, is_change, horizon) or rival
        thread = warp.thread + lane
        if rival:
            other_thread, other_site = thread_of(launch, rival), rival & ((1 << site_bits) - 1)
            note(launch, Problem.RACE.value, ins.site, region, thread, offset, other_thread, other_site)
        elif newest_write < oldest_write:
            note(launch, Problem.UNWRITTEN.value, ins.site, region, thread, offset, 0, 0)


@inlined
def _settle_plain_lanes(
    launch: Launch,
    region: Region,
    lanes: int,
    is_load: bool,
    first_stamp: int,
    oldest_write: int,
    horizon: _Horizon,
) -> int:
    """The usual case, done quickly: one cell, no atomics, and nothing in doubt. Returns the other lanes."""
    addresses, site_bits = words(launch.scratch + ADDRESSES), launch.site_bits
    start, shadow, grain = region.address, region.shadow, region.grain
    doubtful = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        stamp = first_stamp + (lane << site_bits)
        cell = words(shadow + ((addresses[lane] - start) >> grain) * 8 * CELL_WORDS)
        if cell[_WRITE] < oldest_write or not _plainly_ordered(cell[_WRITE], stamp, horizon):
            doubtful |= 1 << lane
        elif is_load:
            _remember(cell, _READS, stamp, horizon)
        elif _plainly_ordered(cell[_READS], stamp, horizon) and _plainly_ordered(
            cell[_READS + 1], stamp, horizon
        ):
            cell[_WRITE] = stamp
        else:
            doubtful |= 1 << lane
    return doubtful


@inlined
def _check_cell(
    launch: Launch,
    block: Block,
    warp: Warp,
    ins: Instruction,
    cell: Pointer,
    lane: int,
    stamp: int,
    is_change: bool,
    horizon: _Horizon,
) -> int:
    """Remember one lane's access to one cell. Returns the stamp of an access that it races with, or 0."""
    is_atomic, is_load = ins.op == Op.ATOMIC or ins.role == Role.SIGNAL, ins.op == Op.LOAD
    rival = 0
    if launch.cell_words > CELL_WORDS and not is_atomic:
        for slot in range(_ATOMICS, _ATOMICS + 2):
            if _races(launch, block, warp, lane, cell[slot], stamp, horizon, True):
                rival = cell[slot]
    # Two threads that store the same value do not race.
    could_differ = is_load or is_atomic or is_change
    if could_differ and _races(launch, block, warp, lane, cell[_WRITE], stamp, horizon, False):
        rival = cell[_WRITE]
    if not is_load:
        for slot in range(_READS, _READS + 2):
            if _races(launch, block, warp, lane, cell[slot], stamp, horizon, False):
                rival = cell[slot]
    if is_load != is_atomic:
        _remember(cell, _ATOMICS if is_atomic else _READS, stamp, horizon)
    elif not is_load:
        cell[_WRITE] = stamp
    return rival


@inlined
def _remember(cell: Pointer, slot: int, stamp: int, horizon: _Horizon) -> None:
    last = cell[slot]
    if not _plainly_ordered(last, stamp, horizon):
        other = cell[slot + 1]
        further = (last ^ stamp) & horizon[3] >= (other ^ stamp) & horizon[3]
        if further or _plainly_ordered(other, stamp, horizon):
            cell[slot + 1] = last
    cell[slot] = stamp


@inlined
def _plainly_ordered(earlier: int, stamp: int, horizon: _Horizon) -> bool:
    """Whether it is this thread's own stamp, or older than a barrier that both threads passed."""
    in_warp, in_block, elsewhere, thread_bits, next_warp, next_block = horizon
    distance = (earlier ^ stamp) & thread_bits
    limit = in_warp if distance < next_warp else (in_block if distance < next_block else elsewhere)
    return (distance == 0) | (earlier < limit)


@inlined
def _races(
    launch: Launch,
    block: Block,
    warp: Warp,
    lane: int,
    earlier: int,
    stamp: int,
    horizon: _Horizon,
    atomic: bool,
) -> bool:
    if earlier < horizon[2] or _plainly_ordered(earlier, stamp, horizon):
        return False
    return not ordered_indirectly(launch, block, warp, lane, earlier, atomic)


@compiled
def _make_shadow(launch: Launch, region: Region, grain: int) -> None:
    """Cells start as wide as the first access, and are split when a narrower one comes."""
    cell_bytes, cells = 8 * launch.cell_words, region.size >> grain
    shadow = allocate(launch, cells * cell_bytes)
    if shadow and region.shadow:
        split = region.grain - grain
        for cell in range((region.size >> region.grain) << split):
            copy_bytes(shadow + cell * cell_bytes, region.shadow + (cell >> split) * cell_bytes, cell_bytes)
    region.shadow, region.grain = shadow if shadow else -1, grain
