"""Shuffles, votes and `__syncwarp`: instructions that wait for the lanes named in their mask."""

from labkit.vgpu.engine.codes import WARP_SIZE, Collective, Problem
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.integers import combine
from labkit.vgpu.engine.native import Pointer, compiled, copy_lanes, inlined, lowest_bit, words
from labkit.vgpu.engine.ordering import synchronise_lanes
from labkit.vgpu.engine.records import (
    MEMBERS,
    NO_REGION,
    OFFERED,
    PCS,
    Instruction,
    Launch,
    Warp,
    instruction_at,
    region_at,
    row,
)
from labkit.vgpu.engine.undefined import set_undefined, start_following


@compiled
def arrive(launch: Launch, warp: Warp, ins: Instruction, lanes: int) -> None:
    copy_lanes(warp.rows + OFFERED, row(launch, warp, ins.a), -1, lanes)
    copy_lanes(warp.rows + MEMBERS, row(launch, warp, ins.e), -1, lanes)
    warp.at_collective |= lanes
    members, nowhere = words(warp.rows + MEMBERS), region_at(launch.scratch + NO_REGION, 0)
    for lane in range(WARP_SIZE):
        if ((lanes & ~members[lane]) >> lane) & 1:
            note(
                launch, Problem.NOT_IN_MASK.value, ins.site, nowhere, warp.thread + lane, members[lane], 0, 0
            )


@compiled
def complete(launch: Launch, warp: Warp, expected: int) -> None:
    """Finish the instruction of each waiting lane whose partners among `expected` have all arrived."""
    arrived, members = warp.at_collective, words(warp.rows + MEMBERS)
    synchronised, rest = 0, arrived
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        if members[lane] & expected & ~arrived:
            continue
        warp.at_collective ^= 1 << lane
        ins = instruction_at(launch.code, words(warp.rows + PCS)[lane] - 1)
        present = (members[lane] & arrived) | 1 << lane
        if ins.mode != Collective.SYNC:
            if warp.has_undefined:
                set_undefined(warp, ins.d, 1 << lane, 0)
                set_undefined(warp, ins.second_result, 1 << lane, 0)
            result, flag = _result(launch, warp, ins, lane, present)
            words(warp.registers + ins.d)[lane] = result & ins.keep
            words(warp.registers + ins.second_result)[lane] = flag
        elif not (synchronised >> lane) & 1:
            synchronise_lanes(launch, warp, present)
            synchronised |= present


@inlined
def _result(launch: Launch, warp: Warp, ins: Instruction, lane: int, present: int) -> tuple[int, bool]:
    offered, mode = words(warp.rows + OFFERED), ins.mode
    if mode <= Collective.IDX:
        distance, limits = words(row(launch, warp, ins.b))[lane], words(row(launch, warp, ins.c))[lane]
        source, in_range = _shuffle_source(mode, lane, distance & 31, limits)
        source = source if in_range else lane
        is_absent = (present >> source) & 1 == 0
        if is_absent:
            start_following(launch, warp, ins.site)
        if is_absent or (warp.has_undefined and (warp.offers_undefined >> source) & 1):
            set_undefined(warp, ins.d, 1 << lane, -1)
        return 0 if is_absent else offered[source], in_range
    if mode == Collective.REDUCE:
        total = offered[lane]
        for other in range(WARP_SIZE):
            if (present >> other) & 1 and other != lane:
                total = combine(ins.immediate, total, offered[other], total, ins.sign)
        return total, False
    if mode >= Collective.MATCH_ANY:
        same = _offering(offered, offered[lane]) & present
        return same if mode == Collective.MATCH_ANY or same == present else 0, same == present
    ayes = present & ~_offering(offered, 0)
    if mode == Collective.BALLOT:
        return ayes, False
    if mode == Collective.ANY:
        return int(ayes != 0), False
    return int(ayes == present or (mode == Collective.UNI and ayes == 0)), False


@inlined
def _offering(offered: Pointer, value: int) -> int:
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= int(offered[lane] == value) << lane
    return lanes


@inlined
def _shuffle_source(mode: int, lane: int, distance: int, limits: int) -> tuple[int, bool]:
    """`limits` packs the mask that cuts the warp into segments, and the bound within a segment."""
    segment_bits = (limits >> 8) & 31
    segment = lane & segment_bits
    bound = segment | (limits & 31 & ~segment_bits)
    if mode == Collective.UP:
        return lane - distance, lane - distance >= bound
    if mode == Collective.DOWN:
        source = lane + distance
    elif mode == Collective.BFLY:
        source = lane ^ distance
    else:
        source = segment | (distance & ~segment_bits)
    return source, source <= bound
