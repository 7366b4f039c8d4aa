"""One stamp for 32 shadow cells of global memory, for as long as only whole warps use them in order.

Each lane's epoch then follows from the first lane's, and all lanes are ordered if that one is. So a kernel
that goes through an array element by element needs no cells. Any other access expands its row into them.
"""

import ctypes

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.shadows import READS, WRITE, Frontier, Shadow, epochs_at, ordered
from labkit.vgpu.isa.micro_op import ALL_LANES
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import compiled, inlined, lowest_bit, table_of, words
from labkit.vgpu.state.patterns import is_contiguous
from labkit.vgpu.state.records import Launch, Region, allocate

EXPANDED = -1


@record
class Stamp(Record):
    """The first lane's epochs, or 0."""

    #: EXPANDED once the row's cells count instead.
    write: int
    read: int


_stamp_at = table_of(Stamp)
_STAMP_BYTES = ctypes.sizeof(Stamp)


@inlined
def take(
    shadow: Shadow,
    launch: Launch,
    region: Region,
    size: int,
    lanes: int,
    is_load: bool,
    epoch: int,
    frontier: Frontier,
) -> bool:
    """Check and remember the plain access that is being served. False if that needs the cells."""
    offset = words(launch.addresses)[0] - region.address
    if lanes != ALL_LANES or not is_contiguous(launch) or offset & (WARP_SIZE * size - 1):
        return False
    if shadow.stamps == 0 and shadow.cells == 0:
        shadow.stamp_shift = lowest_bit(WARP_SIZE * size)
        shadow.stamps = allocate(launch, _STAMP_BYTES * ((region.size >> shadow.stamp_shift) + 1))
    if shadow.stamps == 0 or size != stamped_size(shadow):
        return False
    stamp = _stamp_at(shadow.stamps, offset >> shadow.stamp_shift)
    if stamp.write == EXPANDED or not (
        ordered(stamp.write, epoch, frontier) and ordered(stamp.read, epoch, frontier)
    ):
        return False
    if is_load:
        stamp.read, shadow.has_reads = epoch, 1
    else:
        stamp.write = epoch
    return True


@inlined
def stamped_size(shadow: Shadow) -> int:
    """The bytes of each lane. No granule may be wider."""
    return (1 << shadow.stamp_shift) // WARP_SIZE


@inlined
def expand(shadow: Shadow, launch: Launch, region: Region, size: int, lanes: int, site_bits: int) -> None:
    """Fill in the cells that the access reaches."""
    addresses, shift = words(launch.addresses), shadow.stamp_shift
    step = 1
    if lanes == ALL_LANES and is_contiguous(launch):
        lanes, step = 1, WARP_SIZE
    while lanes:
        offset = addresses[lowest_bit(lanes)] - region.address
        lanes &= lanes - 1
        for number in range(offset >> shift, ((offset + step * size - 1) >> shift) + 1):
            if _stamp_at(shadow.stamps, number).write != EXPANDED:
                _expand_row(shadow, number, site_bits)


@compiled
def _expand_row(shadow: Shadow, number: int, site_bits: int) -> None:
    stamp, row_shift = _stamp_at(shadow.stamps, number), shadow.stamp_shift - shadow.granule_shift
    lane_shift = row_shift - lowest_bit(WARP_SIZE)
    for plane, epoch in ((WRITE, stamp.write), (READS, stamp.read)):
        cells = epochs_at(shadow, plane, number << row_shift)
        for granule in range(1 << row_shift if epoch else 0):
            cells[granule] = epoch + (granule >> lane_shift << site_bits)
    stamp.write = EXPANDED
