"""Loads, stores and atomics: find each lane's region, ask the checks, then move the data."""

from itertools import product

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks import hooks
from labkit.vgpu.engine import heap
from labkit.vgpu.engine.transfer import load, read_modify_write, store
from labkit.vgpu.isa.addresses import (
    DEVICE_RESERVATION_BITS,
    DEVICE_WINDOW,
    LOCAL_WINDOW,
    SHARED_RESERVATION_BITS,
    SHARED_WINDOW,
    STACK_START,
    Space,
)
from labkit.vgpu.isa.micro_op import MicroOp, Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.state import patterns
from labkit.vgpu.state.native import (
    assuming,
    compiled,
    copy_bytes,
    fill_lanes,
    inlined,
    lanes_matching,
    lanes_within,
    lowest_bit,
    prefetch,
    side_by_side,
    words,
)
from labkit.vgpu.state.records import (
    REGION_BYTES,
    Block,
    Launch,
    Region,
    Warp,
    element,
    region_at,
    require,
    row,
)

#: The accesses for which `_repeat` is compiled, numbered from 1. The last two items are for `assuming`.
FORMS = tuple(
    (
        number,
        op,
        size,
        space,
        (("op", op), ("size", size), ("count", 1), ("role", Role.DATA)),
        (("space", space), ("freed", 0)),
    )
    for number, (size, op, space) in enumerate(
        product((4, 8), (Op.LOAD, Op.STORE), (Space.SHARED, Space.GLOBAL)), 1
    )
)
LOAD_FORMS = tuple(form for form in FORMS if form[1] == Op.LOAD)


@inlined
def may_repeat(launch: Launch, pc: int) -> bool:
    return patterns.recent_at(launch.recent_patterns, pc).form != 0


@inlined
def last_region(launch: Launch, block: Block, recent: patterns.Recent) -> int:
    """The address of the Region in which a micro-op that may repeat was last."""
    table = launch.memory.regions
    for number, _op, _size, space, _fixed, _placed in FORMS:
        if space == Space.SHARED and recent.form == number:
            table = block.shared_arrays
    return table + recent.region * REGION_BYTES


@inlined
def repeat(launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, lanes: int, forms: tuple) -> bool:
    """The usual case: the same pattern as last time, in the same region, and plainly legal. False if not."""
    recent = patterns.recent_at(launch.recent_patterns, pc)
    for number, _op, _size, space, fixed, placed in forms:
        if recent.form == number:
            is_shared = space == Space.SHARED
            region = region_at(block.shared_arrays if is_shared else launch.memory.regions, recent.region)
            return region.freed == 0 and _repeat(
                launch, block, warp, assuming(uop, fixed), pc, assuming(region, placed), lanes
            )
    return False


@inlined
def _repeat(
    launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, region: Region, lanes: int
) -> bool:
    recent, base = patterns.recent_at(launch.recent_patterns, pc), row(launch, warp, uop.a)
    pattern, leader = patterns.pattern_at(recent.last, 0), words(base)[lowest_bit(lanes)]
    first = ((leader + uop.offset) & uop.address_mask) + uop.window
    if pattern.lanes != lanes or lanes & ~lanes_matching(base, pattern.offsets, leader):
        return False
    if not hooks.is_plainly_legal(region, pattern, first):
        return False
    for lane in side_by_side(WARP_SIZE):
        words(launch.addresses)[lane] = first + words(pattern.offsets)[lane]
    if region.space == Space.GLOBAL:
        prefetch_next(recent, region, pattern, first)
    launch.pattern = recent.last
    hooks.count_request(launch, warp, uop, pc, region, lanes, True)
    _perform(launch, block, warp, uop, region, lanes)
    return True


@inlined
def prefetch_next(recent: patterns.Recent, region: Region, pattern: patterns.Pattern, first: int) -> None:
    """The CPU cannot tell one micro-op's stride from another's."""
    following = region.data + 2 * first - recent.address - region.address
    prefetch(following + pattern.lowest)
    prefetch(following + pattern.highest)
    recent.address = first


@inlined
def _expect_repeat(launch: Launch, uop: MicroOp, pc: int, region: Region) -> None:
    recent = patterns.recent_at(launch.recent_patterns, pc)
    recent.form, recent.region = 0, region.number
    is_simple = uop.count == 1 and uop.role == Role.DATA and uop.guard | uop.is_update == 0
    if recent.last and launch.pattern and is_simple and not hooks.sees_each_request(launch, uop):
        for number, op, size, space, _fixed, _placed in FORMS:
            if uop.op == op and uop.size == size and region.space == space:
                recent.form = number


@compiled
def execute(launch: Launch, block: Block, warp: Warp, uop: MicroOp, pc: int, lanes: int) -> None:
    base, addresses = words(row(launch, warp, uop.a)), words(launch.addresses)
    offset, address_mask, window = uop.offset, uop.address_mask, uop.window
    for lane in side_by_side(WARP_SIZE):
        addresses[lane] = ((base[lane] + offset) & address_mask) + window
    if launch.memory.heap_block_count:
        heap.translate(launch, lanes, uop.size * uop.count)

    spaces_seen, rest = 0, lanes
    while rest:
        region = _region_for(launch, block, addresses[lowest_bit(rest)])
        start, length = _reservation(region, addresses[lowest_bit(rest)])
        group = rest & lanes_within(launch.addresses, start, length)
        rest ^= group
        is_new = (spaces_seen >> region.space) & 1 == 0
        spaces_seen |= 1 << region.space
        launch.pattern = patterns.find(launch, uop, pc, region.space, group)
        _expect_repeat(launch, uop, pc, region)
        legal = hooks.on_request(launch, warp, uop, pc, region, group, is_new)
        if legal != group:
            launch.pattern = 0
        if legal:
            _perform(launch, block, warp, uop, region, legal)
        # A read that is refused gives 0.
        if legal != group and uop.op != Op.STORE:
            for index in range(uop.count):
                result = element(uop, index) if uop.op == Op.LOAD else uop.d
                fill_lanes(warp.registers + result, 0, group ^ legal)
    hooks.after_access(launch, block, warp, uop, lanes)


@inlined
def _region_for(launch: Launch, block: Block, address: int) -> Region:
    """The region in whose reservation an address lies."""
    memory = launch.memory
    if address >= DEVICE_WINDOW:
        number = (address - DEVICE_WINDOW) >> DEVICE_RESERVATION_BITS
        if number < memory.region_count and region_at(memory.regions, number).address >= DEVICE_WINDOW:
            return region_at(memory.regions, number)
    elif address >= SHARED_WINDOW:
        # Reservation 0 stays empty, for null pointers.
        number = ((address - SHARED_WINDOW) >> SHARED_RESERVATION_BITS) - 1
        if 0 <= number < memory.shared_count:
            return region_at(block.shared_arrays, number)
    elif address >= LOCAL_WINDOW:
        return memory.stack
    else:
        for index in range(memory.host_region_count):
            region = region_at(memory.regions, words(memory.host_regions)[index])
            if region.address <= address < region.address + region.size:
                return region
    return memory.nowhere


@inlined
def _reservation(region: Region, address: int) -> tuple[int, int]:
    """The start and length of the range of addresses that lead to the same region as this one."""
    if region.space == Space.NOWHERE:
        return address, 1
    if region.space == Space.LOCAL:
        return LOCAL_WINDOW, SHARED_WINDOW - LOCAL_WINDOW
    if region.address < LOCAL_WINDOW:
        return region.address, region.size
    length = 1 << (SHARED_RESERVATION_BITS if region.space == Space.SHARED else DEVICE_RESERVATION_BITS)
    return address & -length, length


@compiled
def _copy(launch: Launch, region: Region) -> bool:
    """Give the run bytes and flags of its own. False if there is no memory."""
    has_flags = hooks.sets_flags(launch, region)
    copy = require(launch, region.size * (1 + has_flags))
    if copy:
        copy_bytes(copy, region.data, region.size)
        region.data = copy
        if has_flags:
            copy_bytes(copy + region.size, region.written, region.size)
            region.written = copy + region.size
    return copy != 0


@inlined
def _perform(launch: Launch, block: Block, warp: Warp, uop: MicroOp, region: Region, lanes: int) -> None:
    if uop.op != Op.LOAD and not region.changed:
        if launch.memory.copies_on_write and region.space == Space.GLOBAL and not _copy(launch, region):
            return
        region.changed = 1

    # Adding `shift + lane * lane_step` to a lane's address gives the address of its data.
    shift, lane_step = region.data - region.address, 0
    if region.space == Space.LOCAL:
        shift, lane_step = warp.stacks - LOCAL_WINDOW - STACK_START, launch.stack_bytes
    changed = 0
    if uop.op == Op.LOAD:
        load(launch, warp, uop, lanes, shift, lane_step)
    elif uop.op == Op.STORE:
        changed = store(launch, warp, uop, lanes, shift, lane_step)
    else:
        changed = read_modify_write(launch, warp, uop, lanes, shift, lane_step, region.space)
    if changed and (uop.op == Op.ATOMIC or uop.role == Role.SIGNAL):
        launch.signal_changes += 1
        warp.spins = 0
    hooks.on_access(launch, block, warp, uop, region, lanes, changed)
