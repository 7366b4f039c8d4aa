"""The time model: a roofline for kernels, and a rate with a fixed cost for copies.

docs/memory-and-streams.md gives its error against a real card.
"""

from __future__ import annotations

from labkit.boards import Board
from labkit.vgpu.trace import Trace, Traffic

#: The host's time to issue a launch or a copy, and the GPU's least time to run one. In seconds.
ISSUE = 2e-6
KERNEL_LATENCY = 3e-6
COPY_LATENCY = 5e-6
#: The shares of the peak rates that real transfers reach.
_DRAM_EFFICIENCY = 0.85
_LINK_EFFICIENCY = 0.85
#: A copy from pageable memory is first copied by one CPU core, at this many bytes a second.
_STAGING_RATE = 12e9
_SECTOR_BYTES = 32
#: The L1 cache serves one 128-byte line, or one shared wavefront, in a cycle.
_SECTORS_PER_CYCLE = 4
#: Cycles that a multiprocessor needs to take on a new block.
_BLOCK_CYCLES = 160

#: The column of Board.caching for each kind of allocation.
_CACHING = {"mapped": "pinned", "write-combined": "pinned", "constant": "device"}


def dram_rate(board: Board) -> float:
    return board.bandwidth_gb_s * 1e9 * _DRAM_EFFICIENCY


def link_rate(board: Board) -> float:
    """On an integrated board a copy reads and writes the one DRAM."""
    return board.link_gb_s * 1e9 * _LINK_EFFICIENCY if board.link_gb_s else dram_rate(board) / 2


def is_cached(board: Board, memory: str) -> bool:
    """Whether the GPU's caches hold this kind of memory."""
    return board.caching[_CACHING.get(memory, memory)].gpu == "cached"


def copy_seconds(board: Board, size: int, direction: str, host_memory: str) -> float:
    if direction == "on device":
        return KERNEL_LATENCY + 2 * size / dram_rate(board)
    rate = min(link_rate(board), _STAGING_RATE) if host_memory == "pageable" else link_rate(board)
    return COPY_LATENCY + size / rate


def library_seconds(board: Board, size: int, operations: int = 0) -> float:
    """A well-tuned kernel that moves `size` bytes."""
    peak = 2 * board.multiprocessors * board.cores_per_multiprocessor * board.clock_mhz * 1e6
    return KERNEL_LATENCY + max(size / dram_rate(board), operations / peak)


def _moved_bytes(board: Board, traffic: Traffic) -> int:
    """A perfect cache, empty at the launch, moves each byte once each way. With none, every sector moves."""
    sizes = [_SECTOR_BYTES * traffic.loaded_sectors, _SECTOR_BYTES * traffic.stored_sectors]
    if is_cached(board, traffic.array.memory):
        return sum(min(size, traffic.allocated_bytes) for size in sizes)
    return sum(sizes)


def memory_traffic(trace: Trace) -> tuple[int, int]:
    """The bytes that a launch moves to and from memory that the GPU caches, and memory that it does not."""
    moved = {True: 0, False: 0}
    for traffic in trace.traffic:
        moved[is_cached(trace.board, traffic.array.memory)] += _moved_bytes(trace.board, traffic)
    return moved[True], moved[False]


def kernel_seconds(trace: Trace) -> float:
    """The slowest of the parts that work side by side: memory, arithmetic, and the L1 cache."""
    board, counts = trace.board, trace.totals
    memory_seconds = 0.0
    for traffic in trace.traffic:
        is_remote = not board.integrated and traffic.array.memory not in ("device", "managed")
        memory_seconds += _moved_bytes(board, traffic) / (link_rate(board) if is_remote else dram_rate(board))

    def total(*names: str) -> int:
        return sum(counts[name.format(kind)] for name in names for kind in ("load", "store", "atomic"))

    blocks = trace.grid[0] * trace.grid[1] * trace.grid[2]
    lanes = board.cores_per_multiprocessor
    cycles = max(
        counts["warp_instructions"] * 32 / lanes,
        counts["float64_operations"] / (2 * lanes * board.float64_ratio),
        total("global_{}_sectors") / _SECTORS_PER_CYCLE
        + total("shared_{}_wavefronts")
        + counts["constant_replays"],
        blocks * _BLOCK_CYCLES,
    )
    hertz = board.clock_mhz * 1e6
    # Atomics on one address take turns in the L2 cache, whichever multiprocessor they come from.
    queueing = counts["atomic_conflicts"] / hertz if counts["global_atomic_requests"] else 0.0
    return KERNEL_LATENCY + max(memory_seconds, queueing, cycles / min(blocks, board.multiprocessors) / hertz)
