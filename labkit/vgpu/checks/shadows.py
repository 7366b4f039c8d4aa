"""Shadow memory: what the race detector remembers of each granule of a region, and how it compares epochs.

A cell holds the epochs of the last write, of two reads and of two atomics. Of several reads it keeps the
latest and the one from the furthest thread, which is the last that any barrier would order. Each of the five
has a plane of its own, so a kernel that only writes an array never touches the pages of the other four.
"""

from typing import NamedTuple

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.happens_before import Clock
from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import Pointer, compiled, inlined, words
from labkit.vgpu.state.records import Launch, Region, require

WRITE, READS, ATOMICS = 0, 1, 3
PLANES, PLANES_WITH_ATOMICS = 3, 5
TOO_LARGE = -1


@record
class Shadow(Record):
    """The shadow memory of one region."""

    #: Whether reads are remembered even before the first write.
    watched: int
    #: A cell for each 2**granule_shift bytes. 0 before the first access, or TOO_LARGE.
    cells: int
    granule_shift: int
    #: The words from one plane to the next.
    pitch: int
    #: Whether those planes have been used.
    has_reads: int
    has_atomics: int
    #: The time of the last write or atomic.
    written_at: int
    #: A table with a Stamp for each 2**stamp_shift bytes, or 0: see stamps.py.
    stamps: int
    stamp_shift: int


class Frontier(NamedTuple):
    """An earlier epoch happens before this warp's access if it is below the limit for its thread."""

    limit_in_warp: int
    limit_in_block: int
    limit_elsewhere: int
    #: An epoch's thread bits, and the lowest of them that tell warps and blocks apart.
    thread_mask: int
    warp_bit: int
    block_bit: int


@inlined
def frontier_at(clock: Clock, launch: Launch, in_warp: int, in_block: int, elsewhere: int) -> Frontier:
    """From the times at which the warp last synchronised with each of those."""
    shift, site_bits = clock.time_shift, clock.site_bits
    return Frontier(
        in_warp << shift,
        in_block << shift,
        elsewhere << shift,
        ((1 << shift) - 1) & (-1 << site_bits),
        WARP_SIZE << site_bits,
        1 << (launch.block_shift + site_bits),
    )


@inlined
def ordered(earlier: int, epoch: int, frontier: Frontier) -> bool:
    """Whether it is this thread's own epoch, or older than a barrier that both threads passed."""
    distance = (earlier ^ epoch) & frontier.thread_mask
    beyond_warp = frontier.limit_in_block if distance < frontier.block_bit else frontier.limit_elsewhere
    limit = frontier.limit_in_warp if distance < frontier.warp_bit else beyond_warp
    return (distance == 0) | (earlier < limit)


@inlined
def epochs_at(shadow: Shadow, plane: int, granule: int) -> Pointer:
    return words(shadow.cells + 8 * (plane * shadow.pitch + granule))


@inlined
def remember(shadow: Shadow, plane: int, granule: int, epoch: int, frontier: Frontier) -> None:
    """A read or an atomic."""
    latest, furthest = epochs_at(shadow, plane, granule), epochs_at(shadow, plane + 1, granule)
    if not ordered(latest[0], epoch, frontier):
        is_further = (latest[0] ^ epoch) & frontier.thread_mask >= (
            furthest[0] ^ epoch
        ) & frontier.thread_mask
        if is_further or ordered(furthest[0], epoch, frontier):
            furthest[0] = latest[0]
    latest[0] = epoch


@inlined
def newest_write(shadow: Shadow, granule: int) -> int:
    plain = epochs_at(shadow, WRITE, granule)[0]
    return max(plain, epochs_at(shadow, ATOMICS, granule)[0]) if shadow.has_atomics else plain


@compiled
def make_cells(launch: Launch, region: Region, shadow: Shadow, planes: int, granule_shift: int) -> None:
    """Granules start as wide as the first access, and are split when a narrower one comes."""
    # A row's worth of cells before and after each plane lets a warp's be read as one.
    pitch = (region.size >> granule_shift) + WARP_SIZE
    start = require(launch, 8 * (planes * pitch + WARP_SIZE))
    cells = start + 8 * WARP_SIZE
    for plane in range(planes if start and shadow.cells else 0):
        split = shadow.granule_shift - granule_shift
        for granule in range((region.size >> shadow.granule_shift) << split):
            epoch = epochs_at(shadow, plane, granule >> split)[0]
            if epoch:
                words(cells)[plane * pitch + granule] = epoch
    shadow.cells, shadow.granule_shift, shadow.pitch = cells if start else TOO_LARGE, granule_shift, pitch
