"""What one launch did."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from labkit.boards import Board
from labkit.core import markup
from labkit.core.arrays import Array
from labkit.core.findings import Finding, Location, Triple
from labkit.core.image import Language
from labkit.core.profile import Profile
from labkit.core.registers import RegisterCount

WARP_SIZE = 32
#: The counters that a printed trace shows for each line.
_COLUMNS = {
    "global_load_requests": "load requests",
    "global_load_sectors": "load sectors",
    "global_store_requests": "store requests",
    "global_store_sectors": "store sectors",
    "shared_load_wavefronts": "shared load wavefronts",
    "shared_store_wavefronts": "shared store wavefronts",
    "constant_replays": "constant replays",
    "texture_requests": "texture fetches",
    "surface_load_requests": "surface reads",
    "surface_store_requests": "surface writes",
    "atomic_operations": "atomics",
}
#: How the names begin of the counters that a trace has only if the caches were modelled.
CACHE_COUNTERS = ("l1_", "l2_", "dram_")
_HIT_RATES = {
    "l1_hit_percent": ("l1_load_hit_sectors", "global_load_sectors"),
    "l2_hit_percent": ("l2_load_hit_sectors", "l2_load_sectors"),
}


class _Counters(dict[str, int]):
    def __missing__(self, name: str) -> int:
        if "l1_hit_percent" not in self and str(name).startswith(CACHE_COUNTERS):
            raise KeyError(
                f"{name}: this launch ran without the caches. Use labkit.trace, or call labkit.tic() first."
            )
        raise KeyError(name)


@dataclass(frozen=True, eq=False)
class Request:
    """One warp's access to one array."""

    #: "load", "store" or "atomic".
    kind: str
    location: Location
    #: None for an address that belongs to nothing.
    array: Array | None
    #: The block's number, counted along x first, and the warp's number within it.
    block: int
    warp: int
    #: The lanes that took part, the address of each, and the bytes that each moved.
    lanes: np.ndarray
    addresses: np.ndarray
    size: int
    #: Sectors in global memory, wavefronts in shared memory, turns in constant memory.
    #: 0 for a shared access that the assembler merges into a wider one.
    cost: int

    @property
    def threads(self) -> np.ndarray:
        """Each lane's thread number within the block, counted along x first."""
        return self.warp * WARP_SIZE + self.lanes


class Step(NamedTuple):
    """One instruction, issued by a warp of block 0."""

    warp: int
    location: Location
    #: Without its operands, but for the count of a `cp.async.wait_group`.
    instruction: str
    #: A bit for each lane that was on this path.
    lanes: int


class Traffic(NamedTuple):
    """The global memory traffic of one allocation."""

    array: Array
    allocated_bytes: int
    loaded_sectors: int
    stored_sectors: int
    #: From the lowest address to just past the highest. Atomics are in neither.
    loaded: range
    stored: range


@dataclass(frozen=True, eq=False)
class RequestTable:
    """Requests in a compact form. Making an object of each would cost more than the launch did."""

    #: What many requests have in common: kind, location, array and size.
    sites: list[tuple[str, Location, Array | None, int]] = field(default_factory=list)
    #: For each request: its site's index, block, warp, lane mask and cost.
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 5), np.int64))
    #: For each request, an address for every lane, whether or not it took part.
    addresses: np.ndarray = field(default_factory=lambda: np.zeros((0, WARP_SIZE), np.int64))

    def expand(self) -> list[Request]:
        requests = []
        for (site, block, warp, mask, cost), addresses in zip(
            self.rows.tolist(), self.addresses, strict=True
        ):
            kind, location, array, size = self.sites[site]
            lanes = np.flatnonzero(mask >> np.arange(WARP_SIZE) & 1)
            requests.append(Request(kind, location, array, block, warp, lanes, addresses[lanes], size, cost))
        return requests


@dataclass(frozen=True, eq=False)
class StepTable:
    """Steps in a compact form."""

    #: The location and the text of each instruction.
    instructions: list[tuple[Location, str]] = field(default_factory=list)
    #: For each step: its instruction's index, warp and lane mask.
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int64))

    def expand(self) -> list[Step]:
        rows = ((self.instructions[index], warp, lanes) for index, warp, lanes in self.rows.tolist())
        return [Step(warp, location, text, lanes) for (location, text), warp, lanes in rows]


@dataclass(eq=False, repr=False)
class Trace:
    """One launch on the virtual GPU: its counters, its findings and, if they were kept, its accesses."""

    kernel: str
    grid: Triple
    block: Triple
    board: Board
    #: Static plus dynamic, for each block.
    shared_bytes: int
    #: The lines that define the kernel.
    source: tuple[Location, ...]
    language: Language
    findings: list[Finding]
    #: What it printed.
    output: str
    #: False if the launch was stopped.
    completed: bool
    #: The counters without the register count, which takes the assembler a moment.
    totals: dict[str, int]
    #: The counters of each source line that ran.
    lines: dict[Location, dict[str, int]]
    #: Global memory traffic by allocation. Atomics count as stores.
    traffic: list[Traffic]
    register_count: RegisterCount
    request_table: RequestTable
    step_table: StepTable
    #: Whether `requests` lacks some. The counters and the findings always cover everything.
    truncated: bool
    #: For the time model. Only a launch that is being timed has one.
    profile: Profile | None = None

    @cached_property
    def counters(self) -> dict[str, int]:
        return _Counters(self._with_rates() | {"registers_per_thread": self.register_count.get()})

    def _with_rates(self) -> dict[str, int]:
        rates = {
            name: round(100 * self.totals[hits] / max(self.totals[asked], 1))
            for name, (hits, asked) in _HIT_RATES.items()
            if hits in self.totals
        }
        return self.totals | rates

    @cached_property
    def requests(self) -> list[Request]:
        """Accesses in the order in which they ran. Only `labkit.trace` keeps them."""
        return self.request_table.expand()

    @cached_property
    def steps(self) -> list[Step]:
        """Block 0's instructions, in the order in which they ran. Only `labkit.trace` keeps them."""
        return self.step_table.expand()

    def as_json(self) -> dict[str, Any]:
        counters = self.counters if isinstance(self.register_count.outcome(), int) else self._with_rates()
        return {"kernel": self.kernel, "grid": self.grid, "block": self.block, "counters": counters}

    def __repr__(self) -> str:
        kinds = ", ".join(sorted({finding.kind for finding in self.findings})) or "no findings"
        return f"<Trace of {self.kernel}: grid {self.grid}, block {self.block}, {kinds}>"

    def _table(self) -> tuple[str, list[str], list[tuple[int, str, list[int]]]]:
        """A title, the counters that are not zero, and the lines that add to them."""
        launch = f"{_counted(self.grid, 'block')} of {_counted(self.block, 'thread')}"
        names = [name for name in _COLUMNS if self.totals[name]]
        rows = [
            (line.line, line.text.strip(), [counts[name] for name in names])
            for line, counts in self.lines.items()
        ]
        title = f"{self.kernel}: {launch}, on a virtual {self.board.title}"
        return title, [_COLUMNS[name] for name in names], [row for row in rows if any(row[2])]

    def __str__(self) -> str:
        title, headings, rows = self._table()
        lines = [title]
        for number, text, counts in rows:
            counted = (f"{name} {count:,}" for name, count in zip(headings, counts, strict=True) if count)
            lines += [f"  {number:>4} | {text}", " " * 9 + ", ".join(counted)]
        return "\n".join([*lines, *(map(str, self.findings) if self.findings else ["No findings."])])

    def _repr_html_(self) -> str:
        findings = "".join(finding._repr_html_() for finding in self.findings) or "<div>No findings.</div>"
        return f'<div class="tex2jax_ignore">{markup.counter_table(*self._table())}{findings}</div>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def _counted(shape: Triple, noun: str) -> str:
    """Such as "2 x 3 blocks"."""
    axes = max((axis for axis, length in enumerate(shape) if length > 1), default=0) + 1
    return f"{' x '.join(f'{length:,}' for length in shape[:axes])} {noun}{'s' * (math.prod(shape) != 1)}"
