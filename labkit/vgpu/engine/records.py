"""The engine's state. Every field is a 64-bit integer; a set of lanes is a bit mask."""

from labkit.vgpu.engine.codes import ROW_BYTES, WARP_SIZE
from labkit.vgpu.engine.native import (
    allocate_zeros,
    compiled,
    dtype_of,
    inlined,
    prefer_huge_pages,
    table_of,
    words,
)

_HUGE_PAGE = 2**21


class Instruction:
    op: int
    #: Operands are byte offsets: of a register if positive, of a constant if negative.
    guard: int
    guard_flip: int
    #: `d` is the result. A vector load or store keeps its elements in `d`, `b`, `c` and `e`.
    d: int
    a: int
    b: int
    c: int
    e: int
    second_result: int
    #: The bits of the result that its register keeps.
    keep: int
    #: The width of the inputs, and their sign bit (0 if unsigned).
    bits: int
    sign: int
    mode: int
    #: An address offset, a branch target, or the way a reduction combines.
    immediate: int
    format: int
    result_format: int
    rounding: int
    #: Whether subnormal float32 values become zero, and whether results are clamped to [0, 1].
    flush: int
    saturate: int
    #: An access has `count` elements of `size` bytes, and is counted as `counted_size` bytes.
    size: int
    count: int
    counted_size: int
    #: An address in a named space becomes a generic one as `(address & address_bits) + window`.
    address_bits: int
    window: int
    frame_size: int
    role: int
    acquires: int
    #: Whether other warps should run before this store, or at this backward branch.
    gives_way: int
    #: The source line and kind of access, as an index into Program.sites.
    site: int


class Region:
    """One allocation or shared array, as one launch sees it."""

    space: int
    number: int
    address: int
    size: int
    host: int
    freed: int
    #: The address of a flag for each byte that says it has been written; 0 if all have been.
    written: int
    #: Whether reads are remembered even before the first write.
    watched: int
    #: The race detector's cells, one for each 2**grain bytes. -1 if they did not fit.
    shadow: int
    grain: int
    changed: int
    loaded_sectors: int
    stored_sectors: int
    #: The span of addresses that loads, and plain stores, have reached. The end is 0 until one does.
    loaded_start: int
    loaded_end: int
    stored_start: int
    stored_end: int


class Warp:
    registers: int
    stacks: int
    #: Per-lane state, such as the program counters.
    rows: int
    #: The launch-wide number of lane 0's thread.
    thread: int
    index: int
    live: int
    at_barrier: int
    at_collective: int
    asleep: int
    #: Lanes that have given way before a store, and may now make it.
    gave_way: int
    idle_turns: int
    #: When all its lanes last synchronised, and when one of them last acquired.
    synchronised: int
    acquired: int
    #: Once a shuffle has read from an absent lane: its site, for each register the lanes whose value
    #: is undefined, and the lanes that offer such a value to a shuffle.
    has_undefined: int
    undefined_site: int
    undefined: int
    offers_undefined: int


class Block:
    number: int
    warps: int
    #: Its shared arrays, as Regions.
    shared: int
    next_warp: int
    gave_way: int
    started: int
    synchronised: int
    fenced: int
    acquired: int
    votes: int
    counted_votes: int
    at_grid_barrier: int


class Fault:
    """Every occurrence of one problem at one site, with the lowest thread as the example."""

    problem: int
    site: int
    space: int
    region: int
    other_site: int
    count: int
    thread: int
    last_thread: int
    value: int
    lowest: int
    highest: int
    #: The other thread of a race, or the length that an index was checked against.
    detail: int


class Launch:
    status: int
    # The program.
    code: int
    code_length: int
    entry: int
    constants_end: int
    register_bytes: int
    stack_bytes: int
    tallies: int
    # The grid.
    grid_x: int
    grid_y: int
    block_x: int
    block_y: int
    threads_per_block: int
    warps_per_block: int
    multiprocessors: int
    block_count: int
    #: Blocks start in the order of this permutation, repeated; the remainder has its own after it.
    order: int
    order_length: int
    # Scheduling.
    blocks: int
    started_blocks: int
    finished_blocks: int
    resident: int
    resident_target: int
    resident_limit: int
    current: int
    stalled: int
    at_grid_barrier: int
    atomic_changes: int
    executed: int
    pause_at: int
    # Memory.
    regions: int
    region_count: int
    #: The numbers of the regions that are addressed by their host address.
    host_regions: int
    host_region_count: int
    shared_layout: int
    shared_count: int
    scratch: int
    allocations: int
    memory_left: int
    #: A dry run only counts: it writes to copies, checks nothing and prints nothing.
    dry: int
    #: Whether requests are counted. The run that follows a dry one only checks.
    counts: int
    # Checking.
    clock: int
    grid_synchronised: int
    site_bits: int
    block_shift: int
    clock_shift: int
    cell_words: int
    #: For each thread, then each block: its accesses before this time are published. 0 with no fences.
    published: int
    faults: int
    fault_count: int
    fault_capacity: int
    # Recording.
    requests: int
    request_addresses: int
    request_count: int
    request_capacity: int
    steps: int
    step_count: int
    step_capacity: int
    # Where the engine stopped.
    silent: int
    stop_pc: int
    stop_lanes: int
    stop_thread: int
    stop_registers: int
    stop_stacks: int


class Request:
    """One warp's access to one region, kept for pictures."""

    pc: int
    thread: int
    lanes: int
    space: int
    region: int
    cost: int


class Step:
    """One instruction issued in the first block, kept for pictures."""

    pc: int
    warp: int
    lanes: int


# Offsets into Warp.rows. PAIRS holds, for every two lanes, when they last synchronised.
PCS, FENCED, OFFERED, MEMBERS, PAIRS = (ROW_BYTES * row for row in range(5))
WARP_ROWS_BYTES = PAIRS + WARP_SIZE * ROW_BYTES
# Offsets into Launch.scratch.
RESULT, ADDRESSES, DISTINCT, BANKS, NO_REGION, STACK_REGION = (ROW_BYTES * row for row in range(6))
SCRATCH_BYTES = STACK_REGION + ROW_BYTES

instruction_at = table_of(Instruction)
region_at = table_of(Region)
warp_at = table_of(Warp)
block_at = table_of(Block)
fault_at = table_of(Fault)
launch_at = table_of(Launch)
request_at = table_of(Request)
step_at = table_of(Step)

REGION_BYTES = dtype_of(Region).itemsize
WARP_BYTES = dtype_of(Warp).itemsize
BLOCK_BYTES = dtype_of(Block).itemsize


@inlined
def row(launch: Launch, warp: Warp, operand: int) -> int:
    """The address of an operand's 32 values."""
    return operand + (warp.registers if operand >= 0 else launch.constants_end)


@compiled
def allocate(launch: Launch, size: int) -> int:
    """Zeroed memory, aligned to a cache line, that lasts until the launch ends. 0 if there is none."""
    start = allocate_zeros(size + 128) if size <= launch.memory_left else 0
    if start == 0:
        return 0
    if size >= 2 * _HUGE_PAGE:
        # Faulting in small pages would cost a large launch more than running it.
        prefer_huge_pages((start + _HUGE_PAGE) & -_HUGE_PAGE, size - _HUGE_PAGE)
    launch.memory_left -= size
    words(start)[0] = launch.allocations
    launch.allocations = start
    return (start + 127) & ~63
