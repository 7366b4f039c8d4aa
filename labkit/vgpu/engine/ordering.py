"""Which accesses happen before which.

One clock ticks at every synchronisation. An access leaves a stamp: the time, the thread and the site,
packed into a word. A later access is ordered after it if the two threads have synchronised since.
"""

from labkit.vgpu.engine.codes import WARP_SIZE
from labkit.vgpu.engine.native import compiled, fill_lanes, inlined, words
from labkit.vgpu.engine.records import FENCED, PAIRS, Block, Launch, Warp


@inlined
def tick(launch: Launch) -> int:
    launch.clock += 1
    return launch.clock


@inlined
def thread_of(launch: Launch, stamp: int) -> int:
    return (stamp & ((1 << launch.clock_shift) - 1)) >> launch.site_bits


@compiled
def synchronise_lanes(launch: Launch, warp: Warp, lanes: int) -> None:
    """`__syncwarp`: each of the lanes now comes after whatever any of them came after."""
    now = tick(launch)
    if lanes == warp.live:
        warp.synchronised = now
        return
    pairs = words(warp.rows + PAIRS)
    for earlier in range(WARP_SIZE):
        latest = now if (lanes >> earlier) & 1 else 0
        for lane in range(WARP_SIZE):
            if (lanes >> lane) & 1:
                latest = max(latest, pairs[earlier * WARP_SIZE + lane])
        fill_lanes(warp.rows + PAIRS + 8 * earlier * WARP_SIZE, latest, lanes)


@compiled
def fence(launch: Launch, block: Block, warp: Warp, lanes: int) -> None:
    block.fenced = tick(launch)
    fill_lanes(warp.rows + FENCED, block.fenced, lanes)


@compiled
def publish(launch: Launch, block: Block, warp: Warp, lanes: int) -> None:
    """An atomic or a flag makes known all that came before a fence which came before it."""
    threads, fenced = words(launch.published), words(warp.rows + FENCED)
    latest = 0
    for lane in range(WARP_SIZE):
        latest = max(latest, fenced[lane])
    for lane in range(WARP_SIZE):
        own = fenced[lane] if (lanes >> lane) & 1 else 0
        threads[warp.thread + lane] = max(threads[warp.thread + lane], own, min(latest, warp.synchronised))
    whole_block = (launch.block_count << launch.block_shift) + block.number
    threads[whole_block] = min(block.fenced, block.synchronised)


@compiled
def ordered_indirectly(
    launch: Launch, block: Block, warp: Warp, lane: int, stamp: int, was_atomic: bool
) -> bool:
    """Whether a `__syncwarp` of some lanes, or a fence and a flag, put the stamp before this lane."""
    time, thread = stamp >> launch.clock_shift, thread_of(launch, stamp)
    earlier = thread - warp.thread
    if 0 <= earlier < WARP_SIZE and time < words(warp.rows + PAIRS)[earlier * WARP_SIZE + lane]:
        return True
    if launch.published == 0 or time >= max(warp.acquired, block.acquired):
        return False
    published = words(launch.published)
    whole_block = (launch.block_count << launch.block_shift) + (thread >> launch.block_shift)
    return was_atomic or time < max(published[thread], published[whole_block])
