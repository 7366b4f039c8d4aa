"""Occupancy: how many blocks one multiprocessor holds at a time, by the rules of cuda_occupancy.h."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Literal

from labkit.boards.profile import Board

WARP = 32
_REGISTER_UNIT = 256  # a warp's registers come in multiples of this
_PARTITIONS = 4  # each has a quarter of the register file, and holds whole warps

Resource = Literal["threads", "blocks", "registers", "shared"]


@dataclass(frozen=True)
class Occupancy:
    """What one multiprocessor holds. All zero when not even one block fits."""

    blocks_per_multiprocessor: int
    warps: int
    fraction: float  # of the most warps that it can hold
    limited_by: Resource  # on a tie, the first in the order of Resource


def occupancy(
    board: Board, threads_per_block: int, registers_per_thread: int, shared_bytes: int = 0
) -> Occupancy:
    """Return the theoretical occupancy of a kernel.

    `shared_bytes` is static plus dynamic, per block. Above 48 KiB the kernel is taken to have opted in.
    """
    threads = _count("threads_per_block", threads_per_block, least=1)
    registers = _count("registers_per_thread", registers_per_thread, least=0)
    shared = _count("shared_bytes", shared_bytes, least=0)
    block_warps = _round_up(threads, WARP) // WARP
    most_warps = board.max_threads_per_multiprocessor // WARP

    blocks: dict[Resource, int] = {
        "threads": most_warps // block_warps if threads <= board.max_threads_per_block else 0,
        "blocks": board.max_blocks_per_multiprocessor,
    }
    if registers:
        warps_per_partition = board.registers_per_multiprocessor // _PARTITIONS // _warp_registers(registers)
        fits = threads <= most_threads(board, registers)
        blocks["registers"] = warps_per_partition * _PARTITIONS // block_warps if fits else 0
    if allocated := _round_up(shared + board.shared_reserved_per_block, board.shared_allocation_unit):
        fits = shared <= board.shared_per_block_optin
        blocks["shared"] = board.shared_per_multiprocessor // allocated if fits else 0

    scarcest = min(blocks, key=blocks.__getitem__)
    warps = blocks[scarcest] * block_warps
    return Occupancy(blocks[scarcest], warps, warps / most_warps, scarcest)


def most_threads(board: Board, registers_per_thread: int) -> int:
    """Return the largest block that can launch with that many registers a thread."""
    if registers_per_thread > board.max_registers_per_thread:
        return 0
    if registers_per_thread <= 0:
        return board.max_threads_per_block
    # The hardware checks a block as if it filled every partition equally.
    warps = board.registers_per_block // _warp_registers(registers_per_thread) // _PARTITIONS * _PARTITIONS
    return min(warps * WARP, board.max_threads_per_block)


def most_registers(board: Board, threads_per_block: int) -> int:
    """Return the most registers a thread may use in a block of that size."""
    warps = _round_up(threads_per_block, WARP * _PARTITIONS) // WARP
    per_warp = board.registers_per_block // warps // _REGISTER_UNIT * _REGISTER_UNIT
    return min(per_warp // WARP, board.max_registers_per_thread)


def _warp_registers(registers_per_thread: int) -> int:
    return _round_up(registers_per_thread * WARP, _REGISTER_UNIT)


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def _count(name: str, value: int, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number
