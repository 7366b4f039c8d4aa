"""Which parts of an allocation each of several runs has read or written, as their shadow memory shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from labkit.vgpu.checks.shadows import READS, WRITE, Shadow
from labkit.vgpu.checks.stamps import EXPANDED, Stamp
from labkit.vgpu.isa.record import dtype_of
from labkit.vgpu.state.buffers import bytes_at

_READ, _WRITTEN = np.uint8(1), np.uint8(2)
_STAMP = dtype_of(Stamp)


def _tables(shadow: Shadow, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """The uses that its stamps and its cells hold, each with the log of the bytes that an item stands for."""
    if shadow.stamps:
        stamps = bytes_at(shadow.stamps, _STAMP.itemsize * (size >> shadow.stamp_shift)).view(_STAMP)
        uses = (stamps["read"] != 0) * _READ | (stamps["write"] != 0) * _WRITTEN
        yield shadow.stamp_shift, uses * (stamps["write"] != EXPANDED)
    for plane, use in ((WRITE, _WRITTEN), (READS, _READ))[: 1 + shadow.has_reads] if shadow.cells else ():
        start = shadow.cells + 8 * plane * shadow.pitch
        cells = bytes_at(start, 8 * (size >> shadow.granule_shift)).view(np.int64)
        yield shadow.granule_shift, (cells != 0) * use


def writers(shadows: Sequence[Shadow], size: int) -> tuple[int, np.ndarray] | None:
    """The bytes in a granule, and for each granule the index of the run that wrote it, or -1.

    None if one run wrote what another read or wrote. The shadows are of a kernel with no atomics.
    """
    shift = min(item.granule_shift if item.cells else item.stamp_shift for item in shadows if _is_used(item))
    seen, writer = np.zeros(size >> shift, np.uint8), np.full(size >> shift, -1, np.int8)
    for index, shadow in enumerate(shadows):
        own = np.zeros_like(seen)
        for coarse, uses in _tables(shadow, size):
            own[: len(uses) << (coarse - shift)] |= uses.repeat(1 << (coarse - shift))
        if ((seen != 0) & (own != 0) & ((seen | own) >= _WRITTEN)).any():
            return None
        seen |= own
        writer[own >= _WRITTEN] = index
    return 1 << shift, writer


def _is_used(shadow: Shadow) -> bool:
    return bool(shadow.cells or shadow.stamps)
