"""Bounds checks. They need no state, and always run: they are what keeps a kernel from the host's memory."""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, Space
from labkit.vgpu.isa.micro_op import Fixed, MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state.native import (
    compiled,
    inlined,
    lanes_below,
    lanes_with,
    lanes_within,
    lowest_bit,
    side_by_side,
    words,
)
from labkit.vgpu.state.patterns import Pattern
from labkit.vgpu.state.records import Launch, Region, Status, Warp, fixed_row, row


@inlined
def legal_lanes(launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> int:
    """The lanes whose access is legal. The others are reported."""
    size = uop.size * uop.count
    if region.freed:
        _refuse(launch, warp, uop, region, lanes, Problem.FREED)
        return 0
    if uop.op != Op.LOAD and (region.space == Space.CONSTANT or region.space == Space.PARAMETER):
        _refuse(launch, warp, uop, region, lanes, Problem.READ_ONLY)
        return 0
    inside = lanes & lanes_within(launch.addresses, region.address, max(0, region.size - size + 1))
    if region.space == Space.LOCAL:
        if uop.role != Role.FRAME:
            inside &= _within_frames(launch, warp, uop)
        elif inside != lanes:
            _refuse(launch, warp, uop, region, lanes ^ inside, Problem.STACK_OVERFLOW)
            launch.status = Status.CRASHED
            return 0
    if inside != lanes:
        _refuse(launch, warp, uop, region, lanes ^ inside, Problem.OUTSIDE)
    misaligned = inside & lanes_with(launch.addresses, size - 1)
    if misaligned:
        _refuse(launch, warp, uop, region, misaligned, Problem.MISALIGNED)
    return inside ^ misaligned


@inlined
def contains(region: Region, pattern: Pattern, first: int) -> bool:
    """For global or shared memory: whether every lane is legal, if the first has that address."""
    offset = first - region.address
    is_inside = -pattern.lowest <= offset <= region.size - pattern.size - pattern.highest
    return is_inside and not region.freed and (first | pattern.bits) & (pattern.size - 1) == 0


@inlined
def legal_starts(region: Region, pattern: Pattern, size: int) -> tuple[int, int, int]:
    """The first addresses for which it `contains` them in its first `size` bytes.

    They are the least, the greatest, and the bits that have to be 0.
    """
    lowest = region.address - pattern.lowest
    is_possible = not region.freed and pattern.bits & (pattern.size - 1) == 0
    highest = region.address + size - pattern.size - pattern.highest if is_possible else lowest - 1
    return lowest, highest, pattern.size - 1


@inlined
def _within_frames(launch: Launch, warp: Warp, uop: MicroOp) -> int:
    addresses, frames = words(launch.addresses), words(fixed_row(warp, Fixed.STACK_POINTER))
    lanes = 0
    for lane in side_by_side(WARP_SIZE):
        lanes |= int(addresses[lane] - LOCAL_WINDOW < frames[lane] + uop.frame_size) << lane
    return lanes


@compiled
def _refuse(launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int, problem: int) -> None:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset = words(launch.addresses)[lane] - region.address
        report(launch, problem, uop.site, 0, region, warp.thread + lane, offset).size = uop.size * uop.count


@inlined
def check_index(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    """Check a Numba index against the length of its axis."""
    doubtful = lanes & ~lanes_below(row(launch, warp, uop.a), row(launch, warp, uop.b))
    if doubtful:
        _report_indices(launch, warp, uop, doubtful)


@compiled
def _report_indices(launch: Launch, warp: Warp, uop: MicroOp, doubtful: int) -> None:
    indices, lengths = row(launch, warp, uop.a), row(launch, warp, uop.b)
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        index, length = words(indices)[lane], words(lengths)[lane]
        is_outside = index >= length or index < -length
        if is_outside or (index < 0 and not uop.allows_negative):
            problem = Problem.INDEX_OUTSIDE if is_outside else Problem.INDEX_NEGATIVE
            example = report(launch, problem, uop.site, 0, launch.memory.nowhere, warp.thread + lane, index)
            example.length = length
