"""Moving data between registers and memory, for accesses that are known to be legal."""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.engine import floats
from labkit.vgpu.engine.integers import combine, extend, low_bits
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.isa.micro_op import Combine, Format, MicroOp
from labkit.vgpu.state.native import (
    Pointer,
    assuming,
    compiled,
    elements,
    inlined,
    lowest_bit,
    read_unsigned,
    side_by_side,
    words,
    write_low_bytes,
)
from labkit.vgpu.state.patterns import GROUP, IRREGULAR, Pattern, is_contiguous, pattern_at
from labkit.vgpu.state.records import Launch, Warp, element, row

_SIZES, _GROUPS = (4, 8, 1, 2), tuple(range(0, WARP_SIZE, GROUP))
_UNSIGNED = (("sign", 0),)


@inlined
def _stride(launch: Launch, uop: MicroOp, lane_step: int) -> int:
    is_plain = launch.pattern != 0 and lane_step == 0 and uop.count == 1
    return pattern_at(launch.pattern, 0).stride if is_plain else IRREGULAR


@inlined
def load(launch: Launch, warp: Warp, uop: MicroOp, lanes: int, shift: int, lane_step: int) -> None:
    for size in _SIZES:
        if uop.size == size:
            _load(launch, warp, uop, size, lanes, shift, lane_step)


@inlined
def _load(
    launch: Launch, warp: Warp, uop: MicroOp, size: int, lanes: int, shift: int, lane_step: int
) -> None:
    addresses, sign, mask = words(launch.addresses), uop.sign, uop.result_mask
    stride = _stride(launch, uop, lane_step)
    if stride == size or stride == 0:
        _load_groups(uop, size, addresses, shift, stride, words(warp.registers + uop.v0))
        return
    for index in range(uop.count):
        out, rest, start = words(warp.registers + element(uop, index)), lanes, shift + index * size
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            out[lane] = extend(elements(addresses[lane] + start + lane * lane_step, size)[0], sign) & mask


@inlined
def load_pattern(uop: MicroOp, pattern: Pattern, data: int, target: int) -> None:
    """One element of 4 or 8 bytes for every lane, into that row. `data` is where the first lane's is."""
    offsets, out = words(pattern.offsets), words(target)
    for size in (4, 8):
        if uop.size != size:
            continue
        if pattern.stride != size and pattern.stride != 0:
            for lane in range(WARP_SIZE):
                out[lane] = extend(elements(data + offsets[lane], size)[0], uop.sign) & uop.result_mask
        elif uop.sign:
            _load_groups(uop, size, offsets, data, pattern.stride, out)
        else:
            _load_groups(assuming(uop, _UNSIGNED), size, offsets, data, pattern.stride, out)
        return


@inlined
def _load_groups(uop: MicroOp, size: int, addresses: Pointer, shift: int, stride: int, out: Pointer) -> None:
    """The lanes of each group read neighbours, or with a `stride` of 0 all the same."""
    sign, mask = uop.sign, uop.result_mask
    for first in _GROUPS:
        source = elements(addresses[first] + shift, size)
        if stride:
            for lane in side_by_side(GROUP):
                out[first + lane] = extend(source[lane], sign) & mask
        else:
            value = extend(source[0], sign) & mask
            for lane in side_by_side(GROUP):
                out[first + lane] = value


@inlined
def store(launch: Launch, warp: Warp, uop: MicroOp, lanes: int, shift: int, lane_step: int) -> int:
    """Returns the lanes that changed what was there."""
    for size in _SIZES:
        if uop.size == size:
            return _store(launch, warp, uop, size, lanes, shift, lane_step)
    return 0


@inlined
def _store(
    launch: Launch, warp: Warp, uop: MicroOp, size: int, lanes: int, shift: int, lane_step: int
) -> int:
    addresses, mask, changed = words(launch.addresses), low_bits(8 * size), 0
    if _stride(launch, uop, lane_step) == size and is_contiguous(launch):
        values, target = words(row(launch, warp, uop.v0)), elements(addresses[0] + shift, size)
        for lane in side_by_side(WARP_SIZE):
            changed |= (target[lane] != values[lane] & mask) << lane
            target[lane] = values[lane]
        return changed
    for index in range(uop.count):
        values, rest = words(row(launch, warp, element(uop, index))), lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            target = elements(addresses[lane] + shift + lane * lane_step + index * size, size)
            changed |= (target[0] != values[lane] & mask) << lane
            target[0] = values[lane]
    return changed


@compiled
def read_modify_write(
    launch: Launch, warp: Warp, uop: MicroOp, lanes: int, shift: int, lane_step: int, space: int
) -> int:
    """An atomic: the lanes take turns. Returns those that changed what was there."""
    addresses, out = words(launch.addresses), words(warp.registers + uop.d)
    values, replacements = words(row(launch, warp, uop.b)), words(row(launch, warp, uop.c))
    # The adder in the L2 cache has no subnormal float32 values.
    flush = int(space == Space.GLOBAL and uop.format == Format.F32)
    changed = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = addresses[lane] + shift + lane * lane_step
        old = read_unsigned(address, uop.size)
        if uop.combine == Combine.FLOAT_ADD:
            total = floats.unpack(old, uop.format, flush) + floats.unpack(values[lane], uop.format, flush)
            new = floats.pack(total, uop.format, uop.rounding, flush)
        else:
            new = combine(uop.combine, old, values[lane], replacements[lane], uop.sign)
        write_low_bytes(address, uop.size, new)
        changed |= int(read_unsigned(address, uop.size) != old) << lane
        out[lane] = old
    return changed
