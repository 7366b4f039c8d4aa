"""Tensor cores. A warp's fragments are put together in three tiles, a word for each element.

One warp runs at a time, and no instruction leaves anything in the tiles, so a launch needs only one set.
"""

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import floats
from labkit.vgpu.engine.integers import extend, low_bits
from labkit.vgpu.isa.micro_op import TILE_PITCH, Format, MicroOp, Rounding, Tile
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state.native import (
    Pointer,
    as_float64,
    compiled,
    float64_bits,
    fma64,
    inlined,
    set_rounding,
    side_by_side,
    words,
)
from labkit.vgpu.state.records import Launch, Warp, require, row

_A, _B, _C = Tile.A, Tile.B, Tile.C
#: After the tiles comes the exponent of each of their elements.
_EXPONENTS = _C + TILE_PITCH**2
#: Working space for `_sum_columns`.
_SCALES = 2 * _EXPONENTS
#: The bits that each term of a sum keeps, after the point of the largest.
_FRACTION_BITS = 25
_LOWEST_EXPONENT, _NO_EXPONENT = -133, -1000
#: Every shape has a multiple of this many.
_COLUMNS = 8


@compiled
def execute(launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    launch.tiles = launch.tiles or require(launch, 8 * (_SCALES + _COLUMNS))
    if launch.tiles == 0:
        return
    tiles, a = words(launch.tiles), words(row(launch, warp, uop.a))
    b, c = words(row(launch, warp, uop.b))[0], words(row(launch, warp, uop.c))[0]
    if uop.op == Op.SCATTER or uop.op == Op.GATHER:
        out, step = words(warp.registers + uop.d), words(row(launch, warp, uop.e))[0]
        bits, count, sign, mask = uop.bits, uop.count, uop.sign, low_bits(uop.bits)
        for lane in range(WARP_SIZE):
            first, packed = uop.offset + (lane >> 2) * b + (lane & 3) * c, 0
            for index in range(count):
                if uop.op == Op.SCATTER:
                    tiles[first + index * step] = extend((a[lane] >> index * bits) & mask, sign)
                packed |= (tiles[first + index * step] & mask) << index * bits
            out[lane] = packed & uop.result_mask
    elif uop.op == Op.CHECK_WHOLE_WARP:
        hooks.on_whole_warp(launch, warp, uop, lanes)
    elif uop.op == Op.CHECK_TILE:
        hooks.on_tile(launch, warp, uop)
    elif uop.op == Op.MULTIPLY_INTEGER_TILES or uop.format == Format.F64:
        _multiply_in_order(uop, tiles, a[0], b, c)
    elif uop.op == Op.MULTIPLY_TILES:
        _multiply_fused(uop, tiles, a[0], b, c)


@inlined
def _multiply_in_order(uop: MicroOp, tiles: Pointer, rows: int, columns: int, depth: int) -> None:
    """Integers are exact, and float64 is a chain of ordinary multiply-adds."""
    is_float = uop.format == Format.F64
    set_rounding(uop.rounding)
    for start in range(0, rows * TILE_PITCH, TILE_PITCH):
        for k in range(depth):
            a = tiles[_A + start + k]
            for column in range(columns):
                b, c = tiles[_B + k * TILE_PITCH + column], tiles[_C + start + column]
                fused = float64_bits(fma64(as_float64(a), as_float64(b), as_float64(c)))
                tiles[_C + start + column] = fused if is_float else a * b + c
    set_rounding(Rounding.NEAREST)


@inlined
def _multiply_fused(uop: MicroOp, tiles: Pointer, rows: int, columns: int, depth: int) -> None:
    """As an H100 sums: it aligns the exact products and C to the largest exponent, and cuts each short.

    It adds those exactly, and rounds once: towards zero for float32, and to the nearest for float16.
    """
    _unpack(tiles, _A, rows, depth, uop.format)
    _unpack(tiles, _B, depth, columns, uop.format)
    _unpack(tiles, _C, rows, columns, uop.result_format)
    for start in range(0, rows * TILE_PITCH, TILE_PITCH):
        for first in range(0, columns, _COLUMNS):
            _sum_columns(tiles, _A + start, _B + first, _C + start + first, depth)
        for at in range(_C + start, _C + start + columns):
            total = as_float64(tiles[at]) + 0.0
            if uop.result_format == Format.F32:
                last_place = max(_exponent(total), -126) - 23
                total = np.trunc(total * floats.power_of_two(-last_place)) * floats.power_of_two(last_place)
            tiles[at] = floats.pack(total, uop.result_format, Rounding.NEAREST, 0)


@inlined
def _sum_columns(tiles: Pointer, a: int, b: int, c: int, depth: int) -> None:
    """A row of A times eight columns of B, plus C. The sums replace C."""
    for column in side_by_side(_COLUMNS):
        tiles[_SCALES + column] = max(tiles[_EXPONENTS + c + column], _LOWEST_EXPONENT)
    for k in range(depth):
        exponent = tiles[_EXPONENTS + a + k]
        for column in side_by_side(_COLUMNS):
            term = exponent + tiles[_EXPONENTS + b + k * TILE_PITCH + column]
            tiles[_SCALES + column] = max(tiles[_SCALES + column], term)
    for column in side_by_side(_COLUMNS):
        scale = floats.power_of_two(_FRACTION_BITS - tiles[_SCALES + column])
        tiles[_SCALES + column] = float64_bits(scale)
        tiles[c + column] = float64_bits(np.trunc(as_float64(tiles[c + column]) * scale))
    for k in range(depth):
        left = as_float64(tiles[a + k])
        for column in side_by_side(_COLUMNS):
            product = left * as_float64(tiles[b + k * TILE_PITCH + column])
            cut = np.trunc(product * as_float64(tiles[_SCALES + column]))
            tiles[c + column] = float64_bits(as_float64(tiles[c + column]) + cut)
    for column in side_by_side(_COLUMNS):
        tiles[c + column] = float64_bits(as_float64(tiles[c + column]) / as_float64(tiles[_SCALES + column]))


@compiled
def _unpack(tiles: Pointer, tile: int, rows: int, columns: int, form: int) -> None:
    """To float64, with the exponent that each had in its own format."""
    lowest = -14 if form == Format.F16 else -126
    for start in range(tile, tile + rows * TILE_PITCH, TILE_PITCH):
        for at in range(start, start + columns):
            value = floats.unpack(tiles[at], form, 0)
            tiles[at] = float64_bits(value)
            tiles[_EXPONENTS + at] = max(_exponent(value), lowest) if value != 0 else _NO_EXPONENT


@inlined
def _exponent(value: float) -> int:
    """0 for an infinity or a NaN, which any scale leaves as it is."""
    field = (float64_bits(value) >> 52) & 2047
    return 0 if field == 2047 else field - 1023
