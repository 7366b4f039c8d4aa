"""Texture fetches, and the addresses of surfaces' texels. Either reads memory through ordinary loads."""

import ctypes

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import access, filtering
from labkit.vgpu.engine.footprints import MOST_TAPS, TAP_BYTES, find_taps, tap_at
from labkit.vgpu.isa.micro_op import Boundary, Geometry, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state.native import (
    compiled,
    copy_bytes,
    fill_lanes,
    inlined,
    lanes_within,
    lowest_bit,
    words,
)
from labkit.vgpu.state.records import (
    Block,
    Launch,
    Warp,
    element,
    micro_op_at,
    require,
    row,
)
from labkit.vgpu.state.resources import Texture, texture_at

_MICRO_OP_BYTES = ctypes.sizeof(MicroOp)
_LANE_BYTES = MOST_TAPS * TAP_BYTES
_SIGN = 2**31


@compiled
def execute(launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, lanes: int) -> None:
    handles = row(launch, warp, uop.a)
    while lanes:
        handle = words(handles)[lowest_bit(lanes)]
        group = lanes & lanes_within(handles, handle, 1)
        lanes ^= group
        if not hooks.on_object(launch, warp, uop, handle, group):
            # Results that the operation lacks are the discarded register.
            fill_lanes(warp.registers + uop.d, 0, group)
            fill_lanes(warp.registers + uop.p, 0, group)
            for index in range(uop.count):
                fill_lanes(warp.registers + element(uop, index), 0, group)
            continue
        texture = texture_at(launch.memory.textures, handle)
        if uop.op == Op.FETCH:
            _fetch(launch, block, warp, uop, pc, texture, group)
        elif uop.op == Op.LOCATE:
            _locate(launch, warp, uop, texture, handle, group)
        elif uop.op == Op.QUERY:
            axis = texture.x if uop.axis == 0 else texture.y if uop.axis == 1 else texture.z
            fill_lanes(warp.registers + uop.d, axis.length, group)


@inlined
def _fetch(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, texture: Texture, lanes: int
) -> None:
    """Find each lane's taps, load one tap of every lane at a time, and blend them."""
    if launch.sampler == 0:
        launch.sampler = require(launch, _MICRO_OP_BYTES + WARP_SIZE * _LANE_BYTES)
        if launch.sampler == 0:
            return
    taps, count, rest = launch.sampler + _MICRO_OP_BYTES, 0, lanes
    x, y = words(row(launch, warp, uop.b)), words(row(launch, warp, uop.c))
    z, layer = words(row(launch, warp, uop.e)), words(row(launch, warp, uop.layer))
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        count = find_taps(taps + lane * _LANE_BYTES, texture, uop, x[lane], y[lane], z[lane], layer[lane])

    # The load goes from the fetch's spare row to its results.
    copy_bytes(launch.sampler, launch.code + pc * _MICRO_OP_BYTES, _MICRO_OP_BYTES)
    load = micro_op_at(launch.sampler, 0)
    load.op, load.a, load.address_mask, load.breakpoint = Op.LOAD, uop.d, -1, 0
    load.size, load.count, load.counted_size = texture.channel_bytes, texture.channels, texture.x.step
    for index in range(count):
        loading, rest = 0, lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            tap = tap_at(taps + lane * _LANE_BYTES, index)
            words(warp.registers + uop.d)[lane] = tap.address
            loading |= int(tap.address > 0) << lane
        if loading:
            access.execute(launch, block, warp, load, pc, loading)
        for channel in range(texture.channels):
            loaded, rest = words(warp.registers + element(uop, channel)), lanes
            while rest:
                lane = lowest_bit(rest)
                rest &= rest - 1
                bits = loaded[lane] if (loading >> lane) & 1 else words(texture.border)[channel]
                words(taps + lane * _LANE_BYTES + index * TAP_BYTES)[channel] = bits

    for index in range(uop.count):
        out, rest = words(warp.registers + element(uop, index)), lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            first = taps + lane * _LANE_BYTES
            if uop.gathered:
                # Anticlockwise, from the first texel of the second row.
                corner = (0b00_01_11_10 >> 2 * index) & 3
                out[lane] = filtering.texel(texture, first, corner, uop.gathered - 1)
            elif count == 1 or index >= texture.channels:
                out[lane] = filtering.texel(texture, first, 0, index)
            else:
                out[lane] = filtering.blend(texture, first, count, index)


@inlined
def _signed(bits: int) -> int:
    return ((bits & (2 * _SIGN - 1)) ^ _SIGN) - _SIGN


@inlined
def _locate(launch: Launch, warp: Warp, uop: MicroOp, texture: Texture, handle: int, lanes: int) -> None:
    xs, ys = words(row(launch, warp, uop.b)), words(row(launch, warp, uop.c))
    zs = words(row(launch, warp, uop.e if uop.geometry == Geometry.VOLUME else uop.layer))
    last_x = (texture.x.length * texture.x.step - uop.size) & -uop.size
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        x, y, z = _signed(xs[lane]), _signed(ys[lane]), _signed(zs[lane])
        near_x, near_y = min(max(x, 0), last_x), min(max(y, 0), texture.y.length - 1)
        # A layer has no sign.
        near_z = min(max(z, 0) if uop.geometry == Geometry.VOLUME else z % (2 * _SIGN), texture.z.length - 1)
        is_inside = last_x >= 0 and (
            uop.boundary == Boundary.CLAMP or (near_x == x and near_y == y and near_z == z)
        )
        if x & (uop.size - 1) or (uop.boundary == Boundary.TRAP and not is_inside):
            hooks.on_stray_texel(launch, uop, warp.thread + lane, handle, x, y, z)
            is_inside = False
        address = texture.address + near_x + near_y * texture.y.step + near_z * texture.z.step
        words(warp.registers + uop.d)[lane], words(warp.registers + uop.p)[lane] = address, int(is_inside)
