"""Counting instructions, and what each warp's request costs, as the hardware's counters do."""

import ctypes
from enum import IntEnum, auto

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import ALL_LANES, ROW_BYTES, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.record import Record, dtype_of, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import (
    Pointer,
    bytes_at,
    compiled,
    count_ones,
    inlined,
    lowest_bit,
    side_by_side,
    table_of,
    words,
)
from labkit.vgpu.state.patterns import PERIOD, Pattern, pattern_at
from labkit.vgpu.state.records import Launch, Region

_SECTOR_SHIFT = 5
_BANK_SHIFT = 2
_BANKS = 32


class Tally(IntEnum):
    """What is counted for each micro-op: the columns of `Counters.tallies`."""

    ISSUED = 0
    LANES = auto()
    DIVERGED = auto()
    GLOBAL_REQUESTS = auto()
    GLOBAL_SECTORS = auto()
    GLOBAL_BYTES = auto()
    SHARED_REQUESTS = auto()
    SHARED_WAVEFRONTS = auto()
    LOCAL_REQUESTS = auto()
    CONSTANT_REQUESTS = auto()
    CONSTANT_REPLAYS = auto()
    ATOMIC_CONFLICTS = auto()


_TALLIES = len(Tally)
#: Stretches are counted in two more columns, as how much ISSUED and LANES rise from the micro-op before.
_COLUMNS = _TALLIES + 2


@record
class RegionTraffic(Record):
    loaded_sectors: int
    stored_sectors: int
    #: The span of addresses that loads, and plain stores, have reached. The end is 0 until one does.
    loaded_start: int
    loaded_end: int
    stored_start: int
    stored_end: int


@record
class State(Record):
    enabled: int
    tallies: int
    #: A RegionTraffic for each region.
    traffic: int
    #: Two rows of working space.
    distinct: int
    banks: int


_traffic_at, _TRAFFIC_BYTES = table_of(RegionTraffic), ctypes.sizeof(RegionTraffic)


class Counters:
    def __init__(self, state: State, launch: Launch, buffers: Buffers, enabled: bool) -> None:
        self._state, self.is_enabled = state, enabled
        state.tallies, self.raw = buffers.words(launch.code_length * enabled + 1, _COLUMNS)
        state.distinct = buffers.zeros(2 * ROW_BYTES)
        state.banks, state.enabled = state.distinct + ROW_BYTES, enabled

    def begin(self, launch: Launch, buffers: Buffers) -> None:
        regions = launch.memory.region_count * self.is_enabled
        self._first, self._traffic = buffers.words(regions, _TRAFFIC_BYTES // 8)
        self._state.traffic = self._first

    @property
    def tallies(self) -> np.ndarray:
        tallies = self.raw[:-1, :_TALLIES].copy()
        tallies[:, [Tally.ISSUED, Tally.LANES]] += self.raw[:-1, _TALLIES:].cumsum(axis=0)
        return tallies

    @property
    def traffic(self) -> np.ndarray:
        return self._traffic.view(dtype_of(RegionTraffic))[:, 0]

    def add(self, other: "Counters") -> None:
        """Those of a run of other blocks of the same launch."""
        self.raw += other.raw
        own, more = self.traffic, other.traffic
        for kind in ("loaded", "stored"):
            sectors, start, end = (f"{kind}_{field}" for field in ("sectors", "start", "end"))
            is_lower = (more[end] != 0) & ((own[end] == 0) | (more[start] < own[start]))
            own[start][is_lower] = more[start][is_lower]
            own[end] = np.maximum(own[end], more[end])
            own[sectors] += more[sectors]

    def touched(self) -> list[tuple[int, RegionTraffic]]:
        """The regions with any traffic, by number. They last as long as these counters do."""
        numbers = (self._traffic[:, 0] | self._traffic[:, 1]).nonzero()[0].tolist()
        return [
            (number, RegionTraffic.from_address(self._first + number * _TRAFFIC_BYTES)) for number in numbers
        ]


@inlined
def _tally(state: State, pc: int, what: Tally, amount: int) -> None:
    words(state.tallies)[pc * _COLUMNS + what] += amount


@inlined
def on_guard(state: State, pc: int, left_out: int) -> None:
    _tally(state, pc, Tally.LANES, -count_ones(left_out))


@inlined
def on_stretch(state: State, start: int, end: int, lanes: int) -> None:
    for pc, change in ((start, 1), (end, -1)):
        words(state.tallies)[pc * _COLUMNS + _TALLIES] += change
        words(state.tallies)[pc * _COLUMNS + _TALLIES + 1] += change * count_ones(lanes)


@inlined
def on_divergence(state: State, pc: int) -> None:
    if state.enabled:
        _tally(state, pc, Tally.DIVERGED, 1)


@inlined
def on_request(
    state: State, launch: Launch, uop: MicroOp, pc: int, region: Region, lanes: int, is_new: bool
) -> int:
    """Returns its cost, as `Request.cost` defines it."""
    if _is_merged(uop, region):
        return 0
    addresses, cost = words(launch.addresses), 1
    if launch.pattern:
        known, phase = bytes_at(pattern_at(launch.pattern, 0).costs), addresses[lowest_bit(lanes)] % PERIOD
        cost = known[phase] = known[phase] or _cost(state, addresses, uop, region, lanes)
    elif lanes & (lanes - 1):
        cost = _cost(state, addresses, uop, region, lanes)
    _add_request(state, uop, pc, region, lanes, is_new, cost)
    if region.space == Space.GLOBAL:
        lowest, highest = _span(launch, lanes)
        _add_traffic(_traffic_at(state.traffic, region.number), uop, lowest, highest, cost)
    if uop.op == Op.ATOMIC:
        conflicts = count_ones(lanes) - distinct(state, addresses, lanes, lowest_bit(uop.size))
        _tally(state, pc, Tally.ATOMIC_CONFLICTS, conflicts)
    return cost


@inlined
def on_permitted(state: State, uop: MicroOp, pc: int, region: Region, pattern: Pattern, first: int) -> bool:
    """`on_request`, for a whole warp's load. False, with nothing counted, if its cost is not yet known."""
    if _is_merged(uop, region):
        return True
    cost = bytes_at(pattern.costs)[first % PERIOD]
    if cost:
        _add_request(state, uop, pc, region, ALL_LANES, True, cost)
        if region.space == Space.GLOBAL:
            traffic = _traffic_at(state.traffic, region.number)
            _add_traffic(traffic, uop, first + pattern.lowest, first + pattern.highest, cost)
    return cost != 0


@inlined
def _is_merged(uop: MicroOp, region: Region) -> bool:
    """Whether a neighbour's request stands for it too."""
    return uop.counted_size == 0 and region.space == Space.SHARED


@inlined
def _add_request(
    state: State, uop: MicroOp, pc: int, region: Region, lanes: int, is_new: bool, cost: int
) -> None:
    if region.space == Space.SHARED:
        _tally(state, pc, Tally.SHARED_REQUESTS, int(is_new))
        _tally(state, pc, Tally.SHARED_WAVEFRONTS, cost)
    elif region.space == Space.LOCAL:
        _tally(state, pc, Tally.LOCAL_REQUESTS, int(is_new))
    elif region.space == Space.CONSTANT or region.space == Space.PARAMETER:
        _tally(state, pc, Tally.CONSTANT_REQUESTS, int(is_new))
        _tally(state, pc, Tally.CONSTANT_REPLAYS, cost - int(is_new))
    else:
        _tally(state, pc, Tally.GLOBAL_REQUESTS, int(is_new))
        _tally(state, pc, Tally.GLOBAL_SECTORS, cost)
        _tally(state, pc, Tally.GLOBAL_BYTES, count_ones(lanes) * uop.counted_size)


@compiled
def _cost(state: State, addresses: Pointer, uop: MicroOp, region: Region, lanes: int) -> int:
    if region.space == Space.SHARED:
        return wavefronts(state, addresses, lanes, uop.counted_size, uop.op == Op.LOAD)
    if region.space == Space.CONSTANT or region.space == Space.PARAMETER:
        # The constant cache serves one address at a time, to all the lanes that want it.
        return distinct(state, addresses, lanes, lowest_bit(uop.counted_size))
    return 1 if region.space == Space.LOCAL else distinct(state, addresses, lanes, _SECTOR_SHIFT)


@inlined
def _span(launch: Launch, lanes: int) -> tuple[int, int]:
    """The lowest of the lanes' addresses, and the highest."""
    addresses = words(launch.addresses)
    first = lowest = highest = addresses[lowest_bit(lanes)]
    if launch.pattern:
        pattern = pattern_at(launch.pattern, 0)
        lowest, highest = first + pattern.lowest, first + pattern.highest
    elif lanes & (lanes - 1):
        for lane in side_by_side(WARP_SIZE):
            address = addresses[lane]
            lowest = min(lowest, address if (lanes >> lane) & 1 else first)
            highest = max(highest, address if (lanes >> lane) & 1 else first)
    return lowest, highest


@inlined
def _add_traffic(traffic: RegionTraffic, uop: MicroOp, lowest: int, highest: int, sectors: int) -> None:
    end = highest + uop.size * uop.count
    if uop.op == Op.LOAD:
        traffic.loaded_sectors += sectors
        traffic.loaded_start = min(traffic.loaded_start, lowest) if traffic.loaded_end else lowest
        traffic.loaded_end = max(traffic.loaded_end, end)
    else:
        traffic.stored_sectors += sectors
    if uop.op == Op.STORE:
        traffic.stored_start = min(traffic.stored_start, lowest) if traffic.stored_end else lowest
        traffic.stored_end = max(traffic.stored_end, end)


@compiled
def distinct(state: State, addresses: Pointer, lanes: int, shift: int) -> int:
    """How many different units of 2**shift bytes the lanes address. Leaves them in `state.distinct`."""
    seen = words(state.distinct)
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


@compiled
def wavefronts(state: State, addresses: Pointer, lanes: int, size: int, is_load: bool) -> int:
    """The wavefronts that shared memory needs. Each delivers one word from each bank.

    8-byte accesses are served by half-warps and 16-byte ones by quarter-warps. A load takes groups twice as
    large when neighbouring lanes share their addresses.
    """
    shift = max(_BANK_SHIFT, lowest_bit(size))
    group = WARP_SIZE >> (shift - _BANK_SHIFT)
    if group < WARP_SIZE and is_load and (_paired(addresses, lanes, 1) or _paired(addresses, lanes, 2)):
        group *= 2
    total = 0
    for first in range(0, WARP_SIZE, group):
        members = lanes & (((1 << group) - 1) << first)
        if members:
            total += _busiest_bank(state, addresses, members, shift)
    return total


@inlined
def _paired(addresses: Pointer, lanes: int, distance: int) -> bool:
    for lane in range(WARP_SIZE):
        partner = lane ^ distance
        if (lanes >> lane) & (lanes >> partner) & 1 and addresses[lane] != addresses[partner]:
            return False
    return True


@inlined
def _busiest_bank(state: State, addresses: Pointer, lanes: int, shift: int) -> int:
    banks, last_bank = words(state.banks), (_BANKS >> (shift - _BANK_SHIFT)) - 1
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
    for index in range(distinct(state, addresses, lanes, shift)):
        bank = words(state.distinct)[index] & last_bank
        banks[bank] += 1
        busiest = max(busiest, banks[bank])
    return busiest
