"""Noting a kernel's faults. A million threads with the same one make one record."""

from labkit.vgpu.engine.native import compiled
from labkit.vgpu.engine.records import Launch, Region, fault_at


@compiled
def note(
    launch: Launch,
    problem: int,
    site: int,
    region: Region,
    thread: int,
    value: int,
    detail: int,
    other_site: int,
) -> None:
    if launch.dry:
        return
    index = launch.fault_count - 1
    while index >= 0:
        fault = fault_at(launch.faults, index)
        same_place = fault.site == site and fault.other_site == other_site
        if (
            same_place
            and fault.problem == problem
            and fault.space == region.space
            and fault.region == region.number
        ):
            break
        index -= 1
    if index < 0:
        if launch.fault_count == launch.fault_capacity:
            return
        index = launch.fault_count
        launch.fault_count += 1
    fault = fault_at(launch.faults, index)
    if fault.count == 0:
        fault.problem, fault.site, fault.other_site = problem, site, other_site
        fault.space, fault.region = region.space, region.number
        fault.lowest = fault.highest = value
    if fault.count == 0 or thread < fault.thread:
        fault.thread, fault.value, fault.detail = thread, value, detail
    fault.count += 1
    fault.last_thread = max(fault.last_thread, thread)
    fault.lowest, fault.highest = min(fault.lowest, value), max(fault.highest, value)
