"""Dynamic shared arrays that are taken to be separate, though all of them start at one address.

The fault is to write a byte through one name, overwrite it through another, and read it through the first.
A kernel that reads through a name what only another has written knows that they are one, and is left alone.
"""

import numpy as np

from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import compiled, inlined, lowest_bit, words
from labkit.vgpu.state.records import Block, Launch, Region, Warp, require

#: A byte's cell holds a bit for each name that has written it, the bit of the last, and that write's site.
_NAMES = 16
_ALL_NAMES, _SITE_SHIFT = 2**_NAMES - 1, 2 * _NAMES


@record
class State(Record):
    #: The bit of each value of `MicroOp.base`, or 0 if the check is off.
    names: int
    #: The number of the dynamic shared array.
    region: int
    #: For each block's slot, the address of its cells and the number of the block that they are of, plus 1.
    slots: int


def set_up(state: State, launch: Launch, program: Program, buffers: Buffers) -> None:
    shared = [number for number, base in enumerate(program.bases, 1) if base.space == "shared"]
    if len(shared) < 2:
        return
    # A name that is only written or only read, as in clearing or copying out, holds no data of its own.
    ops, bases = program.code["op"], program.code["base"]
    both = sorted(set(shared) & set(bases[ops != Op.LOAD]) & set(bases[ops != Op.STORE]))[:_NAMES]
    if len(both) > 1:
        names = np.zeros(len(program.bases) + 1, np.int64)
        names[both] = 1 << np.arange(len(both))
        state.names, state.region = buffers.address(names), len(program.shared_arrays) - 1
        state.slots = buffers.zeros(16 * launch.schedule.resident_limit)


@inlined
def is_on(state: State) -> bool:
    return state.names != 0


@inlined
def on_access(
    state: State, launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int
) -> None:
    if is_on(state) and region.space == Space.SHARED and region.number == state.region:
        _check(state, launch, block, warp, uop, region, lanes)


@compiled
def _check(
    state: State, launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int
) -> None:
    slot, name = words(state.slots + 16 * block.slot), words(state.names)[uop.base]
    if slot[0] == 0:
        slot[0] = require(launch, 8 * region.size)
        if slot[0] == 0:
            return
    cells = words(slot[0])
    if slot[1] != block.number + 1:
        slot[1] = block.number + 1
        for byte in range(region.size):
            cells[byte] = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset = words(launch.addresses)[lane] - region.address
        last = (cells[offset] >> _NAMES) & _ALL_NAMES
        if uop.op != Op.STORE and name and last and last != name:
            if cells[offset] & name == 0:
                state.names = 0
                return
            site = cells[offset] >> _SITE_SHIFT
            example = report(launch, Problem.ALIASED, site, uop.site, region, warp.thread + lane, offset)
            example.length, example.detail = _base_with(state, last), uop.base
        if uop.op != Op.LOAD:
            for byte in range(offset, offset + uop.size * uop.count):
                writers = cells[byte] & _ALL_NAMES | name
                cells[byte] = uop.site << _SITE_SHIFT | name << _NAMES | writers


@inlined
def _base_with(state: State, name: int) -> int:
    base = 0
    while words(state.names)[base] != name:
        base += 1
    return base
