"""Checks of texture and surface objects, and of reads through their cache.

That cache does not see what a running kernel writes, so no barrier makes such a read safe.
"""

from collections.abc import Callable

import numpy as np

from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import Format, MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, inlined, lowest_bit, uint16s, words
from labkit.vgpu.state.records import Launch, Region, Warp, require
from labkit.vgpu.state.resources import ChannelKind, texture_at

#: In place of a region's marks, until its first write.
_WATCHED = 1
_LAST_SITE = 2**16 - 2


@record
class State(Record):
    #: For each region that an object reads, the address of a mark for each byte: the site that wrote it,
    #: plus 1. The table is absent if the kernel reads no object.
    marks: int


def begin(
    state: State, launch: Launch, program: Program, buffers: Buffers, sampled: Callable[[], list[int]]
) -> None:
    if program.reads_textures:
        marks = np.zeros(launch.memory.region_count, np.int64)
        marks[sampled()] = _WATCHED
        state.marks = buffers.address(marks)


@compiled
def is_usable(launch: Launch, warp: Warp, uop: MicroOp, handle: int, lanes: int) -> bool:
    """Whether the micro-op may go on with this object. One of the wrong type of value gives its bits."""
    memory = launch.memory
    texture = texture_at(memory.textures, handle if 0 <= handle < memory.texture_count else 0)
    if uop.op == Op.QUERY:
        fits = is_right = texture.geometries != 0
    else:
        fits = (texture.geometries >> uop.geometry) & 1 != 0 and texture.is_surface == (uop.op == Op.LOCATE)
        gives_floats = texture.normalises_values != 0 or texture.channel_kind == ChannelKind.FLOAT
        is_right = fits and (uop.op == Op.LOCATE or gives_floats == (uop.format == Format.F32))
    while lanes and not is_right:
        thread = warp.thread + lowest_bit(lanes)
        lanes &= lanes - 1
        report(launch, Problem.WRONG_OBJECT, uop.site, 0, memory.nowhere, thread, 0).handle = handle
    return fits


@compiled
def on_stray_texel(launch: Launch, uop: MicroOp, thread: int, handle: int, x: int, y: int, z: int) -> None:
    example = report(launch, Problem.STRAY_TEXEL, uop.site, 0, launch.memory.nowhere, thread, x)
    example.handle, example.size, example.y, example.z = handle, uop.size, y, z


@inlined
def is_on(state: State) -> bool:
    return state.marks != 0


@inlined
def on_access(
    state: State, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int, changed: int
) -> None:
    if is_on(state) and region.changed:
        _check(state, launch, warp, uop, region, lanes, changed)


@compiled
def _check(
    state: State, launch: Launch, warp: Warp, uop: MicroOp, region: Region, lanes: int, changed: int
) -> None:
    if region.space != Space.GLOBAL:
        return
    table, is_load = words(state.marks), uop.op == Op.LOAD
    if table[region.number] == _WATCHED and changed:
        table[region.number] = require(launch, 2 * region.size)
    if table[region.number] == 0 or table[region.number] == _WATCHED:
        return
    rest = changed
    if is_load and (uop.role == Role.TEXTURE or uop.role == Role.SURFACE):
        rest = lanes
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        marks, offset = uint16s(table[region.number]), words(launch.addresses)[lane] - region.address
        for at in range(offset, offset + uop.size * uop.count):
            if not is_load:
                marks[at] = min(uop.site, _LAST_SITE) + 1
            elif marks[at]:
                writer = int(marks[at]) - 1
                report(launch, Problem.STALE_TEXEL, uop.site, writer, region, warp.thread + lane, offset)
                break
