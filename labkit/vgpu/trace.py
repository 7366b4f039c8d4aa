"""What one launch did."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from labkit.vgpu import counters
from labkit.vgpu.arrays import Array
from labkit.vgpu.engine.codes import WARP_SIZE
from labkit.vgpu.findings import Finding, Location
from labkit.vgpu.machine import Machine
from labkit.vgpu.naming import Names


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


class Trace:
    """One launch on the virtual GPU: its counters, its findings and, if they were kept, its accesses."""

    def __init__(
        self, counted: Machine, names: Names, findings: list[Finding], output: str, completed: bool
    ) -> None:
        request = self._request = counted.request
        self._program, self._tallies, self._names = counted.program, counted.tallies, names
        self._kept_requests, self._kept_addresses, self._kept_steps = counted.recording
        self._touched = counted.regions[
            (counted.regions["loaded_sectors"] | counted.regions["stored_sectors"]) != 0
        ]
        self.kernel = request.kernel.name
        self.grid, self.block, self.board = request.grid, request.block, request.board
        #: Static plus dynamic, for each block.
        self.shared_bytes = request.shared_bytes
        #: The lines that define the kernel, and their language: "python" or "cuda".
        self.source, self.language = request.kernel.source, request.kernel.language
        self.findings = findings
        #: What it printed.
        self.output = output
        #: False if the launch was stopped.
        self.completed = completed
        #: Whether `requests` lacks some. The counters and the findings always cover everything.
        self.truncated = len(self._kept_requests) == request.keep

    @cached_property
    def totals(self) -> dict[str, int]:
        """The counters without the register count, which takes the assembler a moment."""
        return counters.count(self._program, self._tallies)

    @cached_property
    def counters(self) -> dict[str, int]:
        return self.totals | {"registers_per_thread": self._request.kernel.registers}

    @cached_property
    def _locations(self) -> list[Location]:
        by_site = [self._request.kernel.location(site.origin) for site in self._program.sites]
        return [by_site[site] for site in self._program.code["site"]]

    @cached_property
    def lines(self) -> dict[Location, dict[str, int]]:
        """The counters of each source line that ran."""
        instructions = defaultdict(list)
        for pc in np.flatnonzero(self._tallies.any(axis=1)):
            instructions[self._locations[pc]].append(pc)
        return {
            line: counters.count(self._program, self._tallies, np.array(pcs))
            for line, pcs in sorted(instructions.items())
        }

    @cached_property
    def requests(self) -> list[Request]:
        """Accesses in the order in which they ran. Only `labkit.trace` keeps them."""
        result, arrays = [], {}
        code, sites = self._program.code, self._program.sites
        for (pc, thread, lanes, space, region, cost), row in zip(
            self._kept_requests.tolist(), self._kept_addresses, strict=True
        ):
            active = np.flatnonzero(lanes >> np.arange(WARP_SIZE) & 1)
            if (pc, space, region) not in arrays:
                arrays[pc, space, region] = self._names.array(
                    space, region, int(row[active[0]]), int(code["size"][pc])
                )
            block, within = divmod(thread, 1 << self._request.block_shift)
            kind, size = sites[code["site"][pc]].kind, int(code["size"][pc] * code["count"][pc])
            array = arrays[pc, space, region]
            result.append(
                Request(
                    kind,
                    self._locations[pc],
                    array,
                    block,
                    within // WARP_SIZE,
                    active,
                    row[active],
                    size,
                    cost,
                )
            )
        return result

    @cached_property
    def steps(self) -> list[Step]:
        """Block 0's instructions, in the order in which they ran. Only `labkit.trace` keeps them."""
        notes = self._program.notes
        kept = self._kept_steps.tolist()
        return [
            Step(warp, self._locations[pc], notes[pc].ptx, lanes) for pc, warp, lanes in kept if notes[pc].ptx
        ]

    @cached_property
    def traffic(self) -> list[Traffic]:
        """Global memory traffic by allocation. Atomics count as stores."""
        result = []
        for region in self._touched:
            array = self._names.array(region["space"], region["number"], int(region["address"]))
            assert array
            size, loads, stores = (int(region[name]) for name in ("size", "loaded_sectors", "stored_sectors"))
            loaded, stored = (
                range(region[f"{way}_start"], region[f"{way}_end"]) for way in ("loaded", "stored")
            )
            result.append(Traffic(array, size, loads, stores, loaded, stored))
        return result

    def as_json(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "grid": self.grid, "block": self.block, "counters": self.counters}

    def __repr__(self) -> str:
        kinds = ", ".join(sorted({finding.kind for finding in self.findings})) or "no findings"
        return f"<Trace of {self.kernel}: grid {self.grid}, block {self.block}, {kinds}>"
