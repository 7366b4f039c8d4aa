"""Counting what one warp's request costs, as the hardware's counters do."""

from labkit.vgpu.engine.codes import ROW_BYTES, TALLIES, WARP_SIZE, Op, Space, Tally
from labkit.vgpu.engine.native import (
    Pointer,
    compiled,
    copy_bytes,
    count_ones,
    inlined,
    lowest_bit,
    words,
    wrapping_add,
)
from labkit.vgpu.engine.records import (
    ADDRESSES,
    BANKS,
    DISTINCT,
    Instruction,
    Launch,
    Region,
    Warp,
    request_at,
)

_SECTOR_SHIFT = 5
_BANK_SHIFT = 2
_BANKS = 32


@inlined
def tally(launch: Launch, pc: int, what: Tally, amount: int) -> None:
    words(launch.tallies)[pc * TALLIES + what.value] += amount


@compiled
def count_request(
    launch: Launch, warp: Warp, ins: Instruction, pc: int, region: Region, lanes: int, is_new: bool
) -> None:
    """`is_new` is false for the further parts of a request that spans several regions."""
    cost = 1
    if region.space == Space.SHARED:
        if ins.counted_size == 0:
            cost = 0
        else:
            cost = _wavefronts(launch, lanes, ins.counted_size, ins.op == Op.LOAD)
            tally(launch, pc, Tally.SHARED_REQUESTS, int(is_new))
            tally(launch, pc, Tally.SHARED_WAVEFRONTS, cost)
    elif region.space == Space.LOCAL:
        tally(launch, pc, Tally.LOCAL_REQUESTS, int(is_new))
    elif region.space == Space.CONSTANT or region.space == Space.PARAMETER:
        # The constant cache serves one address at a time, to all the lanes that want it.
        cost = _distinct(launch, lanes, lowest_bit(ins.counted_size))
        tally(launch, pc, Tally.CONSTANT_REQUESTS, int(is_new))
        tally(launch, pc, Tally.CONSTANT_REPLAYS, cost - int(is_new))
    else:
        cost = _distinct(launch, lanes, _SECTOR_SHIFT)
        tally(launch, pc, Tally.GLOBAL_REQUESTS, int(is_new))
        tally(launch, pc, Tally.GLOBAL_SECTORS, cost)
        tally(launch, pc, Tally.GLOBAL_BYTES, count_ones(lanes) * ins.counted_size)
        _add_to_region(launch, ins, region, lanes, cost)
    if ins.op == Op.ATOMIC:
        conflicts = count_ones(lanes) - _distinct(launch, lanes, lowest_bit(ins.size))
        tally(launch, pc, Tally.ATOMIC_CONFLICTS, conflicts)
    if launch.request_count < launch.request_capacity:
        _record(launch, warp, pc, region, lanes, cost)


@inlined
def _add_to_region(launch: Launch, ins: Instruction, region: Region, lanes: int, sectors: int) -> None:
    addresses = words(launch.scratch + ADDRESSES)
    first = lowest = highest = addresses[lowest_bit(lanes)]
    for lane in range(WARP_SIZE if lanes & (lanes - 1) else 0):
        address = addresses[lane] if (lanes >> lane) & 1 else first
        lowest, highest = min(lowest, address), max(highest, address)
    end = wrapping_add(highest, ins.size * ins.count)
    if ins.op == Op.LOAD:
        region.loaded_sectors += sectors
        region.loaded_start = min(region.loaded_start, lowest) if region.loaded_end else lowest
        region.loaded_end = max(region.loaded_end, end)
    else:
        region.stored_sectors += sectors
    if ins.op == Op.STORE:
        region.stored_start = min(region.stored_start, lowest) if region.stored_end else lowest
        region.stored_end = max(region.stored_end, end)


@inlined
def _record(launch: Launch, warp: Warp, pc: int, region: Region, lanes: int, cost: int) -> None:
    request = request_at(launch.requests, launch.request_count)
    request.pc, request.thread, request.lanes = pc, warp.thread, lanes
    request.space, request.region, request.cost = region.space, region.number, cost
    copy_bytes(
        launch.request_addresses + launch.request_count * ROW_BYTES, launch.scratch + ADDRESSES, ROW_BYTES
    )
    launch.request_count += 1


@compiled
def _distinct(launch: Launch, lanes: int, shift: int) -> int:
    """How many different units of 2**shift bytes the lanes address. Leaves them in DISTINCT."""
    addresses, seen = words(launch.scratch + ADDRESSES), words(launch.scratch + DISTINCT)
    highest = seen[0] = addresses[lowest_bit(lanes)] >> shift
    count = 1
    while lanes:
        unit = addresses[lowest_bit(lanes)] >> shift
        lanes &= lanes - 1
        if unit > highest or (unit != highest and not _contains(seen, count, unit)):
            seen[count] = unit
            count += 1
            highest = max(highest, unit)
    return count


@inlined
def _contains(values: Pointer, count: int, wanted: int) -> bool:
    while count > 0 and values[count - 1] != wanted:
        count -= 1
    return count > 0


@inlined
def _wavefronts(launch: Launch, lanes: int, size: int, is_load: bool) -> int:
    """The turns that shared memory needs. A turn delivers one word from each bank.

    8-byte accesses are served by half-warps and 16-byte ones by quarter-warps. A load takes groups twice as
    large when neighbouring lanes share their addresses.
    """
    shift = max(_BANK_SHIFT, lowest_bit(size))
    group = WARP_SIZE >> (shift - _BANK_SHIFT)
    if group < WARP_SIZE and is_load and (_paired(launch, lanes, 1) or _paired(launch, lanes, 2)):
        group *= 2
    total = 0
    for first in range(0, WARP_SIZE, group):
        members = lanes & (((1 << group) - 1) << first)
        if members:
            total += _busiest_bank(launch, members, shift)
    return total


@inlined
def _paired(launch: Launch, lanes: int, distance: int) -> bool:
    addresses = words(launch.scratch + ADDRESSES)
    for lane in range(WARP_SIZE):
        partner = lane ^ distance
        if (lanes >> lane) & (lanes >> partner) & 1 and addresses[lane] != addresses[partner]:
            return False
    return True


@inlined
def _busiest_bank(launch: Launch, lanes: int, shift: int) -> int:
    addresses, banks = words(launch.scratch + ADDRESSES), words(launch.scratch + BANKS)
    last_bank = (_BANKS >> (shift - _BANK_SHIFT)) - 1
    # Most requests have no conflict, and one quick pass proves it.
    used, rest = 0, lanes
    while rest:
        unit = addresses[lowest_bit(rest)] >> shift
        bank = unit & last_bank
        if (used >> bank) & 1 and banks[bank] != unit:
            break
        used |= 1 << bank
        banks[bank] = unit
        rest &= rest - 1
    if rest == 0:
        return 1
    for bank in range(_BANKS):
        banks[bank] = 0
    busiest = 0
    for index in range(_distinct(launch, lanes, shift)):
        bank = words(launch.scratch + DISTINCT)[index] & last_bank
        banks[bank] += 1
        busiest = max(busiest, banks[bank])
    return busiest
