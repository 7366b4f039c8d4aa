"""The state of a running launch. A set of lanes is a bit mask, and a table is the address of its start."""

import ctypes
from enum import IntEnum, auto

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.isa.micro_op import ROW_BYTES, Fixed, MicroOp
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import (
    allocate_zeros,
    compiled,
    inlined,
    prefer_huge_pages,
    table_of,
    words,
)

_HUGE_PAGE = 2**21


class Status(IntEnum):
    RUNNING = 0
    FINISHED = auto()
    #: Python gets a turn, for Ctrl-C, progress and the budget.
    SLICE_ENDED = auto()
    BREAKPOINT = auto()
    HOST_CALL = auto()
    CRASHED = auto()
    OUT_OF_MEMORY = auto()


@record
class Region(Record):
    """One allocation or shared array, as one launch sees it."""

    space: int
    number: int
    #: Where the kernel finds it, and where its bytes are in this process.
    address: int
    data: int
    size: int
    freed: int
    #: The address of the allocation's flags for which bytes have been written; 0 if all have been.
    written: int
    #: Whether this launch has stored to it.
    changed: int


@record
class Warp(Record):
    registers: int
    stacks: int
    #: Rows: each lane's program counter, and its operand and member mask at a collective.
    pcs: int
    offered: int
    members: int
    #: Its number within the block, and its index into a check's table of warps.
    index: int
    slot: int
    #: The launch-wide number of lane 0's thread.
    thread: int
    live: int
    at_barrier: int
    at_collective: int
    #: Lanes that have reached the spin limit, and wait for the block's next round.
    sleeping: int
    #: Lanes that have yielded before an update, and may now store.
    yielded: int
    #: Trips round a spin loop since it last changed a flag or a lock.
    spins: int


@record
class Block(Record):
    """A resident block. The next one to start takes over the slot of one that has finished."""

    number: int
    #: Its index into a check's table of blocks.
    slot: int
    warps: int
    #: A table of Regions.
    shared_arrays: int
    next_warp: int
    yielded: int
    #: `Launch.signal_changes` when its warps began this round, or -1 between rounds.
    changes_before: int
    #: Votes at the barrier that it is reaching, and at the last one that it passed.
    votes: int
    counted_votes: int
    at_grid_barrier: int
    #: A table of NamedBarriers, or 0 until a warp comes to one.
    named_barriers: int


@record
class Schedule(Record):
    """Which blocks are resident, and whose turn it is."""

    #: Blocks start in the order of this permutation, repeated; the remainder has its own after it.
    order: int
    order_length: int
    #: If `order` is 0, it is made from these words of 32 bits.
    seed: int
    seed_length: int
    blocks: int
    #: How many have started, and the count at which no more do.
    started: int
    end: int
    finished: int
    resident: int
    #: How many are kept resident, and how many may be while those wait for others.
    resident_target: int
    resident_limit: int
    current: int
    #: Turns in a row in which a block only waited.
    stalled: int
    at_grid_barrier: int


@record
class AddressSpace(Record):
    regions: int
    region_count: int
    #: The numbers of the regions that are addressed by a host address.
    host_regions: int
    host_region_count: int
    #: The Regions that each block's shared arrays start from.
    shared_arrays: int
    shared_count: int
    stack: Region
    #: Stands for every address that belongs to nothing.
    nowhere: Region
    #: Tables of HeapBlocks and of Textures.
    heap_blocks: int
    heap_block_count: int
    textures: int
    texture_count: int
    #: Whether stores to global memory go to a copy, as in a dry run.
    copies_on_write: int


@record
class Pause(Record):
    """Where a warp was when the engine returned to Python."""

    pc: int
    lanes: int
    #: The launch-wide number of lane 0's thread.
    thread: int


@record
class Share(Record):
    """For a worker, which runs some of the blocks in a thread of its own."""

    #: The address of a flag that stops all the launch's workers.
    given_up: int
    #: In micro-ops: how often it looks at that flag, and the most that a block may take.
    slice: int
    longest_block: int
    has_ended: int


@record
class Launch(Record):
    status: int
    #: Micro-ops issued so far, and the count at which Python next gets a turn.
    executed: int
    slice_end: int
    #: The addresses of the checks' `States`, and of the `FaultLog`.
    checks: int
    faults: int
    # The program.
    code: int
    code_length: int
    entry: int
    constants_end: int
    register_bytes: int
    stack_bytes: int
    #: Rows for the micro-op being executed: its results, and the addresses that it accesses.
    results: int
    addresses: int
    #: The Pattern of those addresses or 0, and the tables in which patterns are found.
    pattern: int
    patterns: int
    recent_patterns: int
    # The grid.
    grid_x: int
    grid_y: int
    block_x: int
    block_y: int
    threads_per_block: int
    warps_per_block: int
    block_count: int
    #: A thread's launch-wide number is `block << block_shift | thread`.
    block_shift: int
    multiprocessors: int
    schedule: Schedule
    memory: AddressSpace
    #: How often an atomic or a flag has changed memory. While it rises, a spin loop may yet end.
    signal_changes: int
    #: A linked list of what `allocate` has taken, and how many more bytes it may take.
    heap: int
    heap_left: int
    skips_printf: int
    #: A table with a Run for each micro-op.
    runs: int
    has_breakpoints: int
    #: The only block that stops at breakpoints, or -1 for all.
    breakpoint_block: int
    #: Whether the next micro-op is the one at whose breakpoint the engine stopped.
    resumes: int
    #: The address of a Lockstep, if the warps of `breakpoint_block` move together. Otherwise 0.
    lockstep: int
    #: Where a warp's matrices are put together, or 0 until one is.
    tiles: int
    #: Where a warp's texels are put together, or 0 until one is.
    sampler: int
    pause: Pause
    share: Share


micro_op_at = table_of(MicroOp)
region_at = table_of(Region)
warp_at = table_of(Warp)
block_at = table_of(Block)
launch_at = table_of(Launch)

REGION_BYTES, WARP_BYTES, BLOCK_BYTES = map(ctypes.sizeof, (Region, Warp, Block))


@inlined
def row(launch: Launch, warp: Warp, operand: int) -> int:
    """The address of an operand's 32 values."""
    return operand + (warp.registers if operand >= 0 else launch.constants_end)


@inlined
def fixed_row(warp: Warp, register: Fixed) -> int:
    return warp.registers + register * ROW_BYTES


@inlined
def element(uop: MicroOp, index: int) -> int:
    """The operand for one element of a load or store."""
    if index < 2:
        return uop.v1 if index else uop.v0
    return uop.v2 if index == 2 else uop.v3


@inlined
def waiting_at(launch: Launch, warp: Warp, lane: int) -> MicroOp:
    """The barrier or collective at which a lane waits. Its program counter is already past it."""
    return micro_op_at(launch.code, words(warp.pcs)[lane] - 1)


@inlined
def existing_lanes(launch: Launch, warp: Warp) -> int:
    """A block's last warp may have fewer than 32 threads."""
    return (1 << min(WARP_SIZE, launch.threads_per_block - warp.index * WARP_SIZE)) - 1


@compiled
def allocate(launch: Launch, size: int) -> int:
    """Zeroed memory, aligned to a cache line, that lasts until the launch ends. 0 if there is none."""
    start = allocate_zeros(size + 128) if size <= launch.heap_left else 0
    if start == 0:
        return 0
    if size >= 2 * _HUGE_PAGE:
        # Faulting in small pages would cost a large launch more than running it.
        prefer_huge_pages((start + _HUGE_PAGE) & -_HUGE_PAGE, size - _HUGE_PAGE)
    launch.heap_left -= size
    words(start)[0] = launch.heap
    launch.heap = start
    return (start + 127) & ~63


@inlined
def require(launch: Launch, size: int) -> int:
    """`allocate`, for what the launch cannot be run or checked without. If there is none, it stops."""
    start = allocate(launch, size)
    if start == 0:
        launch.status = Status.OUT_OF_MEMORY
    return start
