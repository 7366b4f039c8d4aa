"""Making a Trace of what the checks have counted and recorded."""

from __future__ import annotations

import numpy as np

from labkit.core.findings import Finding, Location
from labkit.core.trace import WARP_SIZE, RequestTable, StepTable, Trace, Traffic
from labkit.vgpu.explain.counters import line_counter
from labkit.vgpu.explain.names import Names
from labkit.vgpu.explain.profile import profile_of
from labkit.vgpu.host.run import EngineRun
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.lower.counterparts import Counterpart
from labkit.vgpu.state.records import REGION_BYTES, Region

_NO_REQUESTS, _NO_STEPS = RequestTable(), StepTable()


def summarise(
    counted: EngineRun, counterpart: Counterpart | None, findings: list[Finding], output: str, completed: bool
) -> Trace:
    """With a `counterpart`, the run was of that, and its tallies stand for the plain build's."""
    plan, image, recording = counted.plan, counted.plan.kernel.image, counted.checks.recording
    names, counter = (
        Names(counted),
        line_counter(plan.kernel.program if counterpart else counted.program, image),
    )
    totals, lines = counter.count(counted.checks.counters, counterpart, counted.checks.caches)
    return Trace(
        kernel=image.name,
        grid=plan.grid,
        block=plan.block,
        board=plan.board,
        shared_bytes=plan.shared_bytes,
        source=image.source,
        language=image.language,
        findings=findings,
        output=output,
        completed=completed,
        totals=totals,
        lines=lines,
        traffic=_traffic(counted, names),
        register_count=plan.kernel.register_count,
        request_table=_request_table(counted, names, counter.locations) if plan.keep else _NO_REQUESTS,
        step_table=_step_table(counted, counter.locations) if plan.keep else _NO_STEPS,
        truncated=recording.is_full,
        profile=profile_of(counted, counter.locations) if plan.is_timed else None,
    )


def _traffic(counted: EngineRun, names: Names) -> list[Traffic]:
    result = []
    for number, traffic in counted.checks.counters.touched():
        region = Region.from_address(counted.launch.memory.regions + number * REGION_BYTES)
        array, size = names.array(Space.GLOBAL, number, region.address), region.size
        assert array
        loaded = range(traffic.loaded_start, traffic.loaded_end)
        stored = range(traffic.stored_start, traffic.stored_end)
        result.append(Traffic(array, size, traffic.loaded_sectors, traffic.stored_sectors, loaded, stored))
    return result


def _request_table(counted: EngineRun, names: Names, locations: list[Location]) -> RequestTable:
    requests, addresses = counted.checks.recording.requests, counted.checks.recording.addresses
    if not len(requests):
        return _NO_REQUESTS
    code, sites = counted.program.code, []
    keys = np.column_stack([requests[name] for name in ("pc", "space", "region")])
    distinct, firsts, site_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    for (pc, space, region), first in zip(distinct.tolist(), firsts, strict=True):
        lanes, size = int(requests["lanes"][first]), int(code["size"][pc])
        address = int(addresses[first, (lanes & -lanes).bit_length() - 1])
        array = names.array(space, region, address, size or 1)
        # A fetch has no size of its own: it reads whole texels.
        size = size * int(code["count"][pc]) or (array.itemsize if array else 1)
        kind = counted.program.sites[code["site"][pc]].kind
        sites.append((str(kind), locations[pc], array, size))
    block, thread = np.divmod(requests["thread"], 1 << counted.plan.block_shift)
    columns = [site_of.ravel(), block, thread // WARP_SIZE, requests["lanes"], requests["cost"]]
    return RequestTable(sites, np.column_stack(columns), addresses.copy())


def _step_table(counted: EngineRun, locations: list[Location]) -> StepTable:
    steps = counted.checks.recording.steps
    if not len(steps):
        return _NO_STEPS
    # How many groups a wait leaves unfinished tells a pipeline from a mere copy.
    names = [
        f"{item.ptx} {getattr(source.operands[0], 'value', '')}" if "wait_group" in item.ptx else item.ptx
        for item, source in zip(counted.program.accounting, counted.program.instructions, strict=True)
    ]
    steps = steps[np.array([bool(name) for name in names])[steps["pc"]]]
    rows = np.column_stack([steps["pc"], steps["warp"], steps["lanes"]])
    return StepTable(list(zip(locations, names, strict=True)), rows)
