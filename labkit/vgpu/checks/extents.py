"""Holding an access to the array that its pointer came from, where others share the allocation.

A thread's local arrays lie side by side on its stack, and a view lies inside its parent.
"""

from collections.abc import Callable, Sequence

import numpy as np

from labkit.core.arrays import Array
from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, Space
from labkit.vgpu.isa.micro_op import Fixed, MicroOp
from labkit.vgpu.isa.program import Program, Relocation
from labkit.vgpu.isa.record import Record, dtype_of, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, inlined, table_of, words
from labkit.vgpu.state.records import Launch, Region, Warp, fixed_row


@record
class Extent(Record):
    #: An address, or for a local array an offset from the stack pointer.
    start: int
    #: 0 if there is nothing to check.
    size: int


@record
class State(Record):
    #: An Extent for each value of `MicroOp.base`, or 0 if there is nothing to check.
    extents: int


_extent_at = table_of(Extent)


def begin(
    state: State,
    program: Program,
    buffers: Buffers,
    arrays: Sequence[Array],
    resolve: Callable[[Relocation], int],
) -> None:
    has_views = any(array.is_view for array in arrays)
    if not has_views and not program.stack_bytes:
        return
    extents = np.zeros(len(program.bases) + 1, dtype_of(Extent))
    for number, base in enumerate(program.bases, 1):
        if base.space == "local":
            extents[number] = base.offset, base.size
        elif base.space == "param" and has_views:
            address = resolve(Relocation("parameter", offset=base.offset))
            given = [array for array in arrays if array.address == address]
            if given and all(array.is_view for array in given):
                starts, ends = zip(*(array.extent for array in given), strict=True)
                extents[number] = min(starts), max(ends) - min(starts)
    if extents["size"].any():
        state.extents = buffers.address(extents)


@inlined
def holds(state: State, uop: MicroOp) -> bool:
    return state.extents != 0 and _extent_at(state.extents, uop.base).size != 0


@inlined
def on_request(state: State, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> int:
    """Returns the lanes that may go ahead."""
    if holds(state, uop):
        return _check(_extent_at(state.extents, uop.base), launch, warp, uop, region, lanes)
    return lanes


@compiled
def _check(extent: Extent, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> int:
    """An access beside a view goes ahead, since its parent has room and the author may mean it."""
    is_local, size = region.space == Space.LOCAL, uop.size * uop.count
    addresses, frames = words(launch.addresses), words(fixed_row(warp, Fixed.STACK_POINTER))
    for lane in range(WARP_SIZE):
        start = extent.start + (LOCAL_WINDOW + frames[lane] if is_local else 0)
        offset, thread = addresses[lane] - start, warp.thread + lane
        if (lanes >> lane) & 1 == 0 or 0 <= offset <= extent.size - (1 if is_local else size):
            continue
        if is_local:
            lanes ^= 1 << lane
        else:
            offset = addresses[lane] - region.address
            if offset < 0 or offset > region.size - size:
                continue
        problem = Problem.OUTSIDE_LOCAL_ARRAY if is_local else Problem.OUTSIDE_VIEW
        example = report(launch, problem, uop.site, 0, region, thread, offset)
        example.size, example.length, example.detail = uop.size, extent.size, extent.start
    return lanes
