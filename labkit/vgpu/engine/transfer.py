"""Moving data between registers and memory, for accesses that are known to be legal."""

import numpy as np

from labkit.vgpu.engine import floats
from labkit.vgpu.engine.codes import Combine, Format, Op, Problem, Space
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.integers import combine, extend, low_bits
from labkit.vgpu.engine.native import bytes_at, compiled, inlined, lowest_bit, uint16s, uint32s, words
from labkit.vgpu.engine.records import ADDRESSES, Instruction, Launch, Region, Warp, row

_ALL_WRITTEN = 0x0101010101010101


@inlined
def element(ins: Instruction, index: int) -> int:
    if index < 2:
        return ins.b if index else ins.d
    return ins.c if index == 2 else ins.e


@inlined
def _read(address: int, size: int) -> int:
    if size == 4:
        return np.int64(uint32s(address)[0])  # type: ignore[return-value]
    if size == 8:
        return words(address)[0]
    return np.int64(uint16s(address)[0] if size == 2 else bytes_at(address)[0])  # type: ignore[return-value]


@inlined
def _write(address: int, size: int, value: int) -> None:
    if size == 4:
        uint32s(address)[0] = value
    elif size == 8:
        words(address)[0] = value
    elif size == 2:
        uint16s(address)[0] = value
    else:
        bytes_at(address)[0] = value


@inlined
def load(launch: Launch, warp: Warp, ins: Instruction, lanes: int, shift: int, lane_step: int) -> None:
    addresses, size, sign, keep = words(launch.scratch + ADDRESSES), ins.size, ins.sign, ins.keep
    for index in range(ins.count):
        out, rest = words(warp.registers + element(ins, index)), lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            out[lane] = (
                extend(_read(addresses[lane] + shift + lane * lane_step + index * size, size), sign) & keep
            )


@inlined
def store(launch: Launch, warp: Warp, ins: Instruction, lanes: int, shift: int, lane_step: int) -> int:
    """Returns the lanes that changed what was there."""
    addresses, size, width = words(launch.scratch + ADDRESSES), ins.size, low_bits(8 * ins.size)
    changed = 0
    for index in range(ins.count):
        values, rest = words(row(launch, warp, element(ins, index))), lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            address = addresses[lane] + shift + lane * lane_step + index * size
            changed |= int(_read(address, size) != values[lane] & width) << lane
            _write(address, size, values[lane])
    return changed


@compiled
def update(
    launch: Launch, warp: Warp, ins: Instruction, lanes: int, shift: int, lane_step: int, space: int
) -> int:
    """An atomic: the lanes take turns. Returns those that changed what was there."""
    addresses, out = words(launch.scratch + ADDRESSES), words(warp.registers + ins.d)
    values, replacements = words(row(launch, warp, ins.b)), words(row(launch, warp, ins.c))
    # The adder in the L2 cache has no subnormal float32 values.
    flush = int(space == Space.GLOBAL and ins.format == Format.F32)
    changed = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = addresses[lane] + shift + lane * lane_step
        old = _read(address, ins.size)
        if ins.mode == Combine.FLOAT_ADD:
            total = floats.unpack(old, ins.format, flush) + floats.unpack(values[lane], ins.format, flush)
            new = floats.pack(total, ins.format, ins.rounding, flush)
        else:
            new = combine(ins.mode, old, values[lane], replacements[lane], ins.sign)
        _write(address, ins.size, new)
        changed |= int(_read(address, ins.size) != old) << lane
        out[lane] = old
    return changed


@compiled
def track_written(
    launch: Launch, warp: Warp, ins: Instruction, region: Region, lanes: int, reads: bool
) -> None:
    """Note reads of fresh device memory. One written byte will do, since structs have padding."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset = words(launch.scratch + ADDRESSES)[lane] - region.address
        written = 0
        for index in range(ins.count):
            flags = region.written + offset + index * ins.size
            written |= _read(flags, ins.size)
            if ins.op != Op.LOAD:
                _write(flags, ins.size, _ALL_WRITTEN)
        if reads and not written:
            note(launch, Problem.UNWRITTEN.value, ins.site, region, warp.thread + lane, offset, 0, 0)
