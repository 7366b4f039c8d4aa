"""Loads, stores and atomics: find the region, count, refuse what is out of bounds, then move the data."""

from labkit.vgpu.engine.codes import (
    DEVICE_TERRITORY_BITS,
    DEVICE_WINDOW,
    LOCAL_WINDOW,
    ROW_BYTES,
    SHARED_TERRITORY_BITS,
    SHARED_WINDOW,
    STACK_START,
    WARP_SIZE,
    Combine,
    Fixed,
    Op,
    Problem,
    Role,
    Space,
    Status,
)
from labkit.vgpu.engine.faults import note
from labkit.vgpu.engine.native import (
    bit_length,
    compiled,
    copy_bytes,
    fill_lanes,
    inlined,
    lanes_with,
    lanes_within,
    lowest_bit,
    words,
    wrapping_add,
    wrapping_subtract,
)
from labkit.vgpu.engine.ordering import publish, tick
from labkit.vgpu.engine.races import check_races
from labkit.vgpu.engine.records import (
    ADDRESSES,
    NO_REGION,
    STACK_REGION,
    Block,
    Instruction,
    Launch,
    Region,
    Warp,
    allocate,
    region_at,
    row,
)
from labkit.vgpu.engine.traffic import count_request
from labkit.vgpu.engine.transfer import element, load, store, track_written, update


@compiled
def access(launch: Launch, block: Block, warp: Warp, ins: Instruction, pc: int, lanes: int) -> None:
    base, addresses = words(row(launch, warp, ins.a)), words(launch.scratch + ADDRESSES)
    offset, address_bits, window = ins.immediate, ins.address_bits, ins.window
    for lane in range(bit_length(lanes)):
        addresses[lane] = wrapping_add(wrapping_add(base[lane], offset) & address_bits, window)

    spaces_seen, rest = 0, lanes
    while rest:
        region = _region_for(launch, block, addresses[lowest_bit(rest)])
        start, length = _territory(region, addresses[lowest_bit(rest)])
        group = rest & lanes_within(launch.scratch + ADDRESSES, start, length)
        rest ^= group
        if launch.counts and ins.role != Role.FRAME:
            count_request(launch, warp, ins, pc, region, group, (spaces_seen >> region.space) & 1 == 0)
            spaces_seen |= 1 << region.space
        allowed = _allowed(launch, warp, ins, region, group)
        if allowed:
            _perform(launch, block, warp, ins, region, allowed)
        if allowed != group and ins.op != Op.STORE:
            for index in range(ins.count):
                fill_lanes(warp.registers + element(ins, index), 0, group ^ allowed)

    if launch.published and (ins.op == Op.ATOMIC or ins.role == Role.SIGNAL):
        if ins.op != Op.LOAD and block.fenced > block.started:
            publish(launch, block, warp, lanes)
        if ins.acquires:
            warp.acquired = tick(launch)


@inlined
def _region_for(launch: Launch, block: Block, address: int) -> Region:
    """The region in whose territory an address lies."""
    if address >= DEVICE_WINDOW:
        number = (address - DEVICE_WINDOW) >> DEVICE_TERRITORY_BITS
        if number < launch.region_count and region_at(launch.regions, number).address >= DEVICE_WINDOW:
            return region_at(launch.regions, number)
    elif address >= SHARED_WINDOW:
        # Territory 0 stays empty, for null pointers.
        number = ((address - SHARED_WINDOW) >> SHARED_TERRITORY_BITS) - 1
        if 0 <= number < launch.shared_count:
            return region_at(block.shared, number)
    elif address >= LOCAL_WINDOW:
        return region_at(launch.scratch + STACK_REGION, 0)
    else:
        for index in range(launch.host_region_count):
            region = region_at(launch.regions, words(launch.host_regions)[index])
            if region.address <= address < region.address + region.size:
                return region
    return region_at(launch.scratch + NO_REGION, 0)


@inlined
def _territory(region: Region, address: int) -> tuple[int, int]:
    """The start and length of the range of addresses that lead to the same region as this one."""
    if region.space == Space.NOWHERE:
        return address, 1
    if region.space == Space.LOCAL:
        return LOCAL_WINDOW, SHARED_WINDOW - LOCAL_WINDOW
    if region.address < LOCAL_WINDOW:
        return region.address, region.size
    length = 1 << (SHARED_TERRITORY_BITS if region.space == Space.SHARED else DEVICE_TERRITORY_BITS)
    return address & -length, length


@inlined
def _allowed(launch: Launch, warp: Warp, ins: Instruction, region: Region, lanes: int) -> int:
    """The lanes whose access is legal. The others are noted as faults."""
    addresses, size = launch.scratch + ADDRESSES, ins.size * ins.count
    if region.freed:
        _refuse(launch, warp, ins, region, lanes, Problem.FREED.value)
        return 0
    if ins.op != Op.LOAD and region.space >= Space.CONSTANT:
        _refuse(launch, warp, ins, region, lanes, Problem.READ_ONLY.value)
        return 0
    inside = lanes & lanes_within(addresses, region.address, max(0, region.size - size + 1))
    if region.space == Space.LOCAL:
        if ins.role != Role.FRAME:
            inside &= _within_frames(launch, warp, ins)
        elif inside != lanes:
            _refuse(launch, warp, ins, region, lanes ^ inside, Problem.STACK_OVERFLOW.value)
            launch.status = Status.CRASHED.value
            return 0
    if inside != lanes:
        _refuse(launch, warp, ins, region, lanes ^ inside, Problem.OUTSIDE.value)
    misaligned = inside & lanes_with(addresses, size - 1)
    if misaligned:
        _refuse(launch, warp, ins, region, misaligned, Problem.MISALIGNED.value)
    return inside ^ misaligned


@inlined
def _within_frames(launch: Launch, warp: Warp, ins: Instruction) -> int:
    addresses = words(launch.scratch + ADDRESSES)
    frames = words(warp.registers + Fixed.STACK_POINTER.value * ROW_BYTES)
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= int(wrapping_subtract(addresses[lane], LOCAL_WINDOW) < frames[lane] + ins.frame_size) << lane
    return lanes


@compiled
def _refuse(launch: Launch, warp: Warp, ins: Instruction, region: Region, lanes: int, problem: int) -> None:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset = wrapping_subtract(words(launch.scratch + ADDRESSES)[lane], region.address)
        note(launch, problem, ins.site, region, warp.thread + lane, offset, ins.size * ins.count, 0)


@inlined
def _perform(launch: Launch, block: Block, warp: Warp, ins: Instruction, region: Region, lanes: int) -> None:
    if ins.op != Op.LOAD and not region.changed:
        if launch.dry and region.space == Space.GLOBAL:
            copy = allocate(launch, region.size)
            if copy == 0:
                launch.status = Status.OUT_OF_MEMORY.value
                return
            copy_bytes(copy, region.host, region.size)
            region.host = copy
        region.changed = 1

    # Adding `shift + lane * lane_step` to a lane's address gives the host's address.
    shift, lane_step = region.host - region.address, 0
    if region.space == Space.LOCAL:
        shift, lane_step = warp.stacks - LOCAL_WINDOW - STACK_START, launch.stack_bytes
    changed = 0
    if ins.op == Op.LOAD:
        load(launch, warp, ins, lanes, shift, lane_step)
    elif ins.op == Op.STORE:
        changed = store(launch, warp, ins, lanes, shift, lane_step)
    else:
        changed = update(launch, warp, ins, lanes, shift, lane_step, region.space)
    if changed and (ins.op == Op.ATOMIC or ins.role == Role.SIGNAL):
        launch.atomic_changes += 1
        warp.idle_turns = 0

    if not launch.dry and region.space <= Space.SHARED:
        if region.written:
            reads = ins.op != Op.STORE and ins.mode != Combine.EXCH
            track_written(launch, warp, ins, region, lanes, reads)
        if region.watched or region.changed:
            check_races(launch, block, warp, ins, region, lanes, changed)
