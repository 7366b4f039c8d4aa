"""Whether a board would refuse a launch, and what to do about it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from labkit.boards.profile import Board
from labkit.boards.residency import most_registers, most_threads

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Refusal:
    """Why a launch cannot start."""

    limit: Literal["grid", "block", "shared", "registers"]
    message: str
    fix: str


def refusal(
    board: Board,
    grid: Shape,
    block: Shape,
    registers_per_thread: int,
    shared_bytes: int,
    shared_limit: int | None = None,
) -> Refusal | None:
    """Return the first limit that the launch breaks, or None if the board accepts it.

    `shared_bytes` and `shared_limit`, the amount that the kernel has opted in to, both count static
    plus dynamic shared memory.
    """
    return (
        _block_refusal(board, block)
        or _grid_refusal(board, grid)
        or _shared_refusal(board, shared_bytes, shared_limit)
        or _register_refusal(board, math.prod(block), registers_per_thread)
    )


def _block_refusal(board: Board, block: Shape) -> Refusal | None:
    for axis, size in zip("xyz", block, strict=True):
        if size < 1:
            return Refusal(
                "block",
                f"The block has {size} threads along {axis}, and every axis needs at least 1.",
                "Use a positive block size, such as 256 or (16, 16).",
            )
    threads = math.prod(block)
    if threads > board.max_threads_per_block:
        sizes = [str(size) for size in block if size > 1]
        product = f"{' x '.join(sizes)} = " if len(sizes) > 1 else ""
        return Refusal(
            "block",
            f"The block has {product}{threads:,} threads, "
            f"and the {board.title} allows {board.max_threads_per_block:,}.",
            "Use smaller blocks and more of them, and check that the grid comes first and the block second.",
        )
    for axis, size, most in zip("xyz", block, board.max_block, strict=True):
        if size > most:
            return Refusal(
                "block",
                f"The block has {size:,} threads along {axis}, and the {board.title} allows {most:,}.",
                "Put the long side of the block along x, or cover it with more blocks.",
            )
    return None


def _grid_refusal(board: Board, grid: Shape) -> Refusal | None:
    for axis, size, most in zip("xyz", grid, board.max_grid, strict=True):
        if size < 1:
            return Refusal(
                "grid",
                f"The grid has {size} blocks along {axis}, and every axis needs at least 1.",
                "Round the number of blocks up, as in (n + threads - 1) // threads, "
                "and skip the launch when n is 0.",
            )
        if size > most:
            along_x = "" if axis == "x" else "put the long side of the grid along x, or "
            return Refusal(
                "grid",
                f"The grid has {size:,} blocks along {axis}, and the {board.title} allows {most:,}.",
                f"Use fewer blocks along {axis}: {along_x}give each thread several elements "
                "with a grid-stride loop.",
            )
    return None


def _shared_refusal(board: Board, shared_bytes: int, shared_limit: int | None) -> Refusal | None:
    asked = f"Each block asks for {shared_bytes:,} bytes of shared memory"
    if shared_bytes < 0:
        return Refusal("shared", f"{asked}, which is negative.", "Pass a size in bytes of 0 or more.")
    if shared_bytes > board.shared_per_block_optin:
        return Refusal(
            "shared",
            f"{asked}, and the {board.title} allows {board.shared_per_block_optin:,} at most.",
            "Use a smaller tile or a narrower type, or work through the data in several passes.",
        )
    if shared_limit is None and shared_bytes > board.shared_per_block:
        return Refusal(
            "shared",
            f"{asked}, and a kernel gets {board.shared_per_block:,} unless it opts in to more.",
            "Use a smaller tile, or make the memory dynamic and raise the kernel's "
            f"max_dynamic_shared_size_bytes (up to {board.shared_per_block_optin:,} on the {board.title}).",
        )
    if shared_limit is not None and shared_bytes > shared_limit:
        return Refusal(
            "shared",
            f"{asked}, and this kernel's limit is {shared_limit:,}.",
            "Ask for less, or raise the kernel's max_dynamic_shared_size_bytes "
            f"(up to {board.shared_per_block_optin:,} on the {board.title}).",
        )
    return None


def _register_refusal(board: Board, threads: int, registers: int) -> Refusal | None:
    largest = most_threads(board, registers)
    if threads <= largest:
        return None
    allowed = most_registers(board, threads)
    cap = f"max_registers={allowed} in @cuda.jit, or the option --maxrregcount={allowed} in CUDA C"
    smaller = f"Use at most {largest:,} threads a block, or cap" if largest else "Cap"
    return Refusal(
        "registers",
        f"The kernel uses {registers} registers a thread, and in a block of {threads:,} threads "
        f"the {board.title} allows {allowed}.",
        f"{smaller} the registers with {cap}.",
    )
