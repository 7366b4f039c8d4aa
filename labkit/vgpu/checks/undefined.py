"""Taint tracking for undefined values: from a shuffle's absent lane, or from a variable that was never set.

Correct kernels read such values and throw them away, and so do compilers. So one is a fault only when it
reaches global memory or makes an address. A shuffle's is also one in shared memory, and a variable's when it
decides a branch.

A checked build keeps each variable that starts with no value on the stack, and declares it there.
"""

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem, report
from labkit.vgpu.isa.addresses import LOCAL_WINDOW, STACK_START, Space
from labkit.vgpu.isa.micro_op import ROW_BYTES, MicroOp, Role, Tile
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.isa.program import Program
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.buffers import Buffers
from labkit.vgpu.state.native import (
    bytes_at,
    compiled,
    inlined,
    lanes_with,
    lanes_within,
    lowest_bit,
    table_of,
    words,
)
from labkit.vgpu.state.records import (
    Block,
    Launch,
    Region,
    Warp,
    allocate,
    element,
    micro_op_at,
    require,
    row,
    warp_at,
)

# A source says where an undefined value came from. Its low bits are the site of the shuffle or declaration.
_SITE_BITS = 24
_SITE_MASK = 2**_SITE_BITS - 1
#: The value has been loaded from its variable, at the site in the next bits.
_LOADED = 1 << 2 * _SITE_BITS
_VARIABLE = _LOADED << 1
#: Without this it is part of a struct, which may be copied with its padding and its spare fields.
_MATTERS = _VARIABLE << 1
#: A byte of the stack or of shared memory has a flag of one byte, which is 0 or numbers a source.
_MOST_SOURCES = 255
_ACCUMULATOR = Tile.C


@record
class Taint(Record):
    """One warp's undefined values."""

    #: Whether a register has had one.
    is_tracking: int
    #: For each register, the lanes whose value is undefined, and its source.
    registers: int
    #: The lanes that offer an undefined value to a shuffle, and its source.
    offered: int
    offered_source: int
    #: The flags of its lanes' stacks, or 0.
    stacks: int


@record
class State(Record):
    #: Whether any warp has been tracked. Most launches never look further.
    is_tracking: int
    warps: int
    #: The sources that flags number, from 1. It is 0 if the kernel declares no variable.
    sources: int
    #: For each shared array of each block's slot, its flags, or 0 until it is given an undefined value.
    shared: int


_taint_at = table_of(Taint)


def is_in_memory(program: Program) -> bool:
    """Whether memory can hold an undefined value."""
    return program.has_declarations


def set_up(state: State, launch: Launch, program: Program, buffers: Buffers) -> None:
    state.warps = buffers.table(Taint, launch.schedule.resident_limit * launch.warps_per_block)
    if is_in_memory(program):
        state.sources = buffers.zeros(8 * (1 + _MOST_SOURCES))
        shared = launch.schedule.resident_limit * launch.memory.shared_count
        state.shared = buffers.zeros(8 * shared)


@inlined
def on_new_slot(state: State, launch: Launch, block: Block) -> bool:
    registers = 16 * (launch.register_bytes // ROW_BYTES)
    size = registers + (WARP_SIZE * launch.stack_bytes if state.sources else 0)
    tables = allocate(launch, launch.warps_per_block * size)
    for index in range(launch.warps_per_block):
        taint = _taint_at(state.warps, warp_at(block.warps, index).slot)
        taint.registers = tables + index * size
        taint.stacks = taint.registers + registers if state.sources else 0
    return tables != 0


@inlined
def on_block_start(state: State, launch: Launch, block: Block) -> None:
    for index in range(launch.warps_per_block):
        _taint_at(state.warps, warp_at(block.warps, index).slot).is_tracking = 0


@inlined
def _tainted(taint: Taint, operand: int) -> int:
    return words(taint.registers)[2 * (operand // ROW_BYTES)] if operand > 0 else 0


@inlined
def _source(taint: Taint, operand: int, lanes: int) -> int:
    """0 if it is defined in all these lanes. Of two sources, the greater is the one to report."""
    return words(taint.registers)[2 * (operand // ROW_BYTES) + 1] if _tainted(taint, operand) & lanes else 0


@inlined
def _set(taint: Taint, register: int, lanes: int, tainted: int, source: int) -> None:
    """Of the `lanes` that write a register, those in `tainted` now hold an undefined value."""
    entry = words(taint.registers + 16 * (register // ROW_BYTES))
    entry[0] = (entry[0] & ~lanes) | (tainted & lanes)
    if tainted & lanes:
        entry[1] = source


@compiled
def _track(state: State, launch: Launch, taint: Taint) -> None:
    if not taint.is_tracking:
        state.is_tracking = taint.is_tracking = 1
        taint.offered = 0
        for register in range(launch.register_bytes // ROW_BYTES):
            words(taint.registers)[2 * register] = 0


@compiled
def _use(taint: Taint, launch: Launch, warp: Warp, uop: MicroOp, operand: int, lanes: int) -> None:
    """Something lasting depends on the operand."""
    source, used = _source(taint, operand, lanes), _tainted(taint, operand) & lanes
    if source & _MATTERS == 0:
        return
    thread, nowhere, site = warp.thread + lowest_bit(used), launch.memory.nowhere, source & _SITE_MASK
    if source & _VARIABLE:
        loaded_at = (source >> _SITE_BITS) & _SITE_MASK
        report(launch, Problem.UNSET, loaded_at, site, nowhere, thread, 0).detail = uop.site
    elif uop.unit == Unit.MEMORY:
        report(launch, Problem.ABSENT_LANE, site, uop.site, nowhere, thread, 0)


# Shuffles.


@inlined
def on_collective_result(state: State, warp: Warp, uop: MicroOp, lane: int) -> None:
    taint = _taint_at(state.warps, warp.slot)
    if taint.is_tracking:
        _set(taint, uop.d, 1 << lane, 0, 0)
        _set(taint, uop.p, 1 << lane, 0, 0)


@inlined
def on_shuffle(
    state: State, launch: Launch, warp: Warp, uop: MicroOp, lane: int, source: int, is_absent: bool
) -> None:
    taint = _taint_at(state.warps, warp.slot)
    if is_absent:
        _track(state, launch, taint)
        _set(taint, uop.d, 1 << lane, -1, _MATTERS | uop.site)
    elif taint.is_tracking and (taint.offered >> source) & 1:
        _set(taint, uop.d, 1 << lane, -1, taint.offered_source)


# Registers.


@inlined
def is_tracking(state: State, warp: Warp) -> bool:
    return state.is_tracking != 0 and _taint_at(state.warps, warp.slot).is_tracking != 0


@inlined
def on_issue(state: State, launch: Launch, warp: Warp, pc: int, lanes: int, active: int) -> None:
    if is_tracking(state, warp):
        _propagate(
            _taint_at(state.warps, warp.slot), launch, warp, micro_op_at(launch.code, pc), lanes, active
        )


@compiled
def _propagate(taint: Taint, launch: Launch, warp: Warp, uop: MicroOp, present: int, lanes: int) -> None:
    """An operand that the operation lacks is 0: the discarded register, which is never tainted."""
    _use(taint, launch, warp, uop, uop.guard, present if uop.unit == Unit.BRANCH else 0)
    op, a, b, c = uop.op, _tainted(taint, uop.a), _tainted(taint, uop.b), _tainted(taint, uop.c)
    if uop.unit == Unit.COLLECTIVE:
        taint.offered = (taint.offered & ~lanes) | (a & lanes)
        taint.offered_source = _source(taint, uop.a, lanes) or taint.offered_source
        return
    if uop.unit == Unit.MEMORY:
        for operand in (uop.a, uop.b, uop.c):
            _use(taint, launch, warp, uop, operand, lanes)
        _set(taint, uop.d, lanes, 0, 0)
        for index in range(uop.count if op != Op.STORE else 0):
            _set(taint, element(uop, index), lanes, 0, 0)
        return
    if op == Op.SCATTER and uop.offset >= _ACCUMULATOR:
        # A fragment is a struct, and a product adds to all of it.
        _set(taint, uop.a, lanes, a, _source(taint, uop.a, lanes) | _MATTERS)
        _use(taint, launch, warp, uop, uop.a, lanes)
    tainted = a | b | c | _tainted(taint, uop.e)
    if tainted & lanes and op == Op.SELECT:
        chosen = lanes_with(row(launch, warp, uop.c), 1)
        a, b = a & chosen, b & ~chosen
        tainted = a | b | c
    elif tainted & lanes and (op == Op.AND or op == Op.OR):
        # One operand settles it, as in `is_first || x > best`.
        settles = 0 if op == Op.AND else uop.result_mask
        tainted &= a | ~lanes_within(row(launch, warp, uop.a), settles, 1)
        tainted &= b | ~lanes_within(row(launch, warp, uop.b), settles, 1)
    source = 0
    for operand, undefined in ((uop.a, a), (uop.b, b), (uop.c, c), (uop.e, -1)):
        source = max(source, _source(taint, operand, lanes & tainted & undefined))
    if source & _MATTERS == 0 and op != Op.EXTEND and op != Op.SELECT:
        # A struct's fields are packed into words, and taken out again, with operations on bits.
        shifts = op == Op.SHIFT_LEFT or op == Op.SHIFT_RIGHT or op == Op.PERMUTE_BYTES
        if shifts or op == Op.AND or op == Op.OR or op == Op.INSERT_BITS or op == Op.EXTRACT_BITS:
            tainted = 0
        source |= _MATTERS
    _set(taint, uop.d, lanes, tainted, source)
    for index in range(uop.count if op == Op.FETCH else 0):
        _set(taint, element(uop, index), lanes, tainted, source)


# Memory.


@compiled
def _flag_of(state: State, source: int) -> int:
    """0 once there are too many, which leaves the bytes unchecked."""
    sources = words(state.sources)
    for flag in range(1, 1 + _MOST_SOURCES):
        if sources[flag] == 0 or sources[flag] == source:
            sources[flag] = source
            return flag
    return 0


@compiled
def on_declare(state: State, launch: Launch, warp: Warp, uop: MicroOp, lanes: int) -> None:
    flags, addresses = bytes_at(_taint_at(state.warps, warp.slot).stacks), words(row(launch, warp, uop.a))
    size, is_struct = words(row(launch, warp, uop.b))[lowest_bit(lanes)], words(row(launch, warp, uop.c))[0]
    flag = _flag_of(state, _VARIABLE | (0 if is_struct else _MATTERS) | uop.site)
    for lane in range(WARP_SIZE):
        start = addresses[lane] - LOCAL_WINDOW - STACK_START
        if (
            (lanes >> lane) & 1
            and 0 <= size <= launch.stack_bytes
            and 0 <= start <= launch.stack_bytes - size
        ):
            for byte in range(size):
                flags[lane * launch.stack_bytes + start + byte] = flag


@inlined
def is_on(state: State) -> bool:
    return state.is_tracking | state.sources != 0


@inlined
def on_access(
    state: State, launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int
) -> None:
    if is_on(state):
        _move(state, launch, block, warp, uop, region, lanes)


@compiled
def _move(
    state: State, launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int
) -> None:
    """Memory with flags keeps a value undefined, and any other is where it does harm."""
    taint, is_store = _taint_at(state.warps, warp.slot), uop.op == Op.STORE
    addresses, size = words(launch.addresses), uop.size
    for index in range(uop.count):
        register, rest = element(uop, index), lanes
        tainted = _tainted(taint, register) & lanes if is_store and taint.is_tracking else 0
        source = _source(taint, register, lanes) if tainted else 0
        table, lane_step = taint.stacks if region.space == Space.LOCAL else 0, launch.stack_bytes
        if region.space == Space.SHARED and state.sources:
            entry = words(state.shared + 8 * (block.slot * launch.memory.shared_count + region.number))
            if entry[0] == 0 and source & _VARIABLE:
                entry[0] = require(launch, region.size)
            table, lane_step = entry[0], 0
        is_kept = table != 0 and (region.space == Space.LOCAL or source & _VARIABLE != 0)
        if tainted and not is_kept and uop.role != Role.FRAME:
            _use(taint, launch, warp, uop, register, lanes)
        flag = _flag_of(state, source) if tainted and is_kept else 0
        while table and rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            flags = bytes_at(table + lane * lane_step + addresses[lane] - region.address + index * size)
            if uop.op != Op.LOAD:
                for byte in range(size):
                    flags[byte] = flag if (tainted >> lane) & 1 else 0
            # One written byte will do, since structs have padding.
            elif flags[0] and flags[size - 1] and flags[size // 2]:
                source = words(state.sources)[flags[0]]
                if source & _VARIABLE and not source & _LOADED:
                    source |= _LOADED | uop.site << _SITE_BITS
                _track(state, launch, taint)
                _set(taint, register, 1 << lane, -1, source)
