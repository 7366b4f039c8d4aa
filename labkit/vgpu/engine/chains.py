"""Executing a compiled chain: its addresses, then its loads in order, then the rest of its arithmetic.

Loads whose addresses differ by the same amount in every lane are a series. Their pattern is matched once, and
the checks are asked once for a permit that covers them all. A load with no permit goes the long way.
"""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import access
from labkit.vgpu.engine.transfer import load_pattern
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import ALL_LANES, MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import (
    assuming,
    call_address,
    compiled,
    copy_lanes,
    inlined,
    lanes_matching,
    side_by_side,
    table_of,
    words,
)
from labkit.vgpu.state.patterns import pattern_at, recent_at
from labkit.vgpu.state.records import Block, Launch, Warp, micro_op_at, region_at

#: The fields in which the loads of a series agree, besides their row.
IN_COMMON = "size", "counted_size", "is_uncounted", "address_mask", "window", "base"
_PLAIN = ("op", Op.LOAD), ("count", 1), ("role", Role.DATA)
_SHARED, _GLOBAL = ((("space", space),) for space in (Space.SHARED, Space.GLOBAL))


@record
class Series(Record):
    #: The row of the part of its addresses that varies.
    row: int
    #: The pass for which the rest holds. It is negated if there is no permit in that pass.
    asked_in: int
    pattern: int
    region: int
    permit: hooks.Permit


@record
class Load(Record):
    pc: int
    #: A copy of its micro-op, with the discarded register for the address and for the result.
    uop: int
    series: int
    #: Its address register would hold the series' row plus this.
    offset: int
    #: The row for the result.
    target: int


@record
class Chain(Record):
    end: int
    #: Its compiled functions for before and after the loads, and their table of rows.
    before: int
    after: int
    rows: int
    #: A table of Loads.
    loads: int
    load_count: int
    #: How often it has been executed.
    passes: int


_chain_at, _load_at, _series_at = table_of(Chain), table_of(Load), table_of(Series)


@compiled
def execute(launch: Launch, block: Block, warp: Warp, address: int, start: int) -> int:
    """For a whole warp. Returns the micro-op that comes next, which is `start` if it has done nothing."""
    chain = _chain_at(address, 0)
    if not call_address(chain.before, warp.registers, launch.constants_end, ALL_LANES, chain.rows):
        return start
    chain.passes += 1
    for index in range(chain.load_count):
        item = _load_at(chain.loads, index)
        series, uop = _series_at(item.series, 0), micro_op_at(item.uop, 0)
        first = ((words(series.row)[0] + item.offset + uop.offset) & uop.address_mask) + uop.window
        has_permit = series.asked_in == chain.passes and hooks.covers(series.permit, first)
        if not has_permit and series.asked_in != -chain.passes:
            has_permit = _renew(launch, block, warp, uop, item.pc, series, first)
            series.asked_in = chain.passes if has_permit else -chain.passes
        if not (has_permit and _load_permitted(launch, assuming(uop, _PLAIN), item, series, first)):
            _load_in_full(launch, block, warp, item)
    call_address(chain.after, warp.registers, launch.constants_end, ALL_LANES, chain.rows)
    return chain.end


@compiled
def _renew(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, series: Series, first: int
) -> bool:
    """Get a permit for the pattern and the region that this load had last time. False if none covers it."""
    recent = recent_at(launch.recent_patterns, pc)
    if recent.form == 0:
        return False
    series.pattern, series.region = recent.last, access.last_region(launch, block, recent)
    pattern, region = pattern_at(series.pattern, 0), region_at(series.region, 0)
    return (
        pattern.lanes == ALL_LANES
        and lanes_matching(series.row, pattern.offsets, words(series.row)[0]) == ALL_LANES
        and hooks.grant(launch, block, warp, uop, region, pattern, series.permit)
        and hooks.covers(series.permit, first)
    )


@inlined
def _load_permitted(launch: Launch, uop: MicroOp, item: Load, series: Series, first: int) -> bool:
    pattern, region = pattern_at(series.pattern, 0), region_at(series.region, 0)
    if region.space == Space.SHARED:
        is_noted = hooks.on_permitted(
            launch, uop, item.pc, assuming(region, _SHARED), pattern, series.permit, first
        )
    else:
        access.prefetch_next(recent_at(launch.recent_patterns, item.pc), region, pattern, first)
        is_noted = hooks.on_permitted(
            launch, uop, item.pc, assuming(region, _GLOBAL), pattern, series.permit, first
        )
    if is_noted:
        load_pattern(uop, pattern, first + region.data - region.address, item.target)
    return is_noted


@compiled
def _load_in_full(launch: Launch, block: Block, warp: Warp, item: Load) -> None:
    uop, varying = micro_op_at(item.uop, 0), words(_series_at(item.series, 0).row)
    for lane in side_by_side(WARP_SIZE):
        words(warp.registers)[lane] = varying[lane] + item.offset
    if not access.repeat(launch, block, warp, uop, item.pc, ALL_LANES, access.LOAD_FORMS):
        access.execute(launch, block, warp, uop, item.pc, ALL_LANES)
    copy_lanes(item.target, warp.registers, -1, ALL_LANES)
