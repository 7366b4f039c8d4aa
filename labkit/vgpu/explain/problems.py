"""What to tell a student about each problem that a check reports, and the usual fix."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from labkit.core.findings import Access, Finding
from labkit.core.trace import WARP_SIZE
from labkit.vgpu.checks.faults import Problem
from labkit.vgpu.explain import arrays, async_copies, named_barriers, tensor_cores, textures
from labkit.vgpu.explain.alignment import misaligned
from labkit.vgpu.explain.fault import VERBS, ResolvedFault, name_thread
from labkit.vgpu.explain.patterns import fix_for_pattern, wait_in
from labkit.vgpu.explain.scopes import with_scope
from labkit.vgpu.explain.variables import unset
from labkit.vgpu.isa.addresses import Space
from labkit.vgpu.lower.kernel import RECURSION_STACK_BYTES

_GUARD = re.compile(r"\s*((if|elif|while)\b.*[<>]|for\b.*(gridsize|gridDim|stride))")
_EXTREME = re.compile(r"[^+\-*/]= *(\w+(\.|::))?f?(min|max)f?\(")


def _outside(fault: ResolvedFault) -> Finding:
    array = fault.array
    if array is None:
        what = "a null pointer" if 0 <= fault.offset < 2**32 else "outside every allocation"
        message = f"{fault.action}, which is {what}.{fault.how_often()}"
        return fault.finding(
            "out-of-bounds", message, "Check the index, and that every pointer is a device array's."
        )
    often = fault.how_often(
        f", from {fault.element(fault.lowest_offset)} to {fault.element(fault.highest_offset)}"
    )
    if fault.space == Space.LOCAL:
        message = f"{fault.who} {VERBS[fault.site.kind]} outside its local arrays.{fault.how_often()}"
        return fault.finding("out-of-bounds", message, "Keep the index below the array's declared length.")
    if fault.is_dynamic and fault.lowest_offset >= 0:
        given, needed = fault.plan.dynamic_shared_bytes, fault.highest_offset + fault.example.size
        message = (
            f"{fault.action}, but the launch gives it only {given:,} bytes of dynamic shared memory.{often}"
        )
        return fault.finding(
            "out-of-bounds",
            message,
            f"Pass at least {needed:,} bytes, not elements, as {fault.spelling.dynamic_shared}.",
        )
    limit = f"but {array.name} has {_elements(array.size)}.{often}"
    if fault.start + fault.offset in range(*array.extent):
        message = f"{fault.action} and on, {fault.example.size} bytes at once, {limit}"
        return fault.finding("out-of-bounds", message, "Handle the last few elements one at a time.")
    return fault.finding("out-of-bounds", f"{fault.action}, {limit}", _guard_advice(fault, array.name))


def _elements(count: int) -> str:
    return "1 element" if count == 1 else f"{count:,} elements"


def _guard_advice(fault: ResolvedFault, name: str) -> str:
    if fault.lowest_offset < 0 <= fault.highest_offset:
        return "Treat both ends separately, so that the index stays from 0 to the length minus 1."
    if fault.offset < 0:
        return "Treat the first elements separately, so that the index cannot fall below 0."
    if fault.space in (Space.SHARED, Space.CONSTANT):
        return "Keep the index below the array's length, or declare the array larger."
    if fault.plan.kernel.image.has_own_guard:
        return f"CuPy guards only its own index. Check this one, and hold it below the length of {name}."
    earlier = (line.text for line in fault.plan.kernel.image.source if line.line <= fault.location.line)
    if any(map(_GUARD.match, earlier)):
        return (
            f"The guard lets this index through: check its formula, and hold it below the length of {name}."
        )
    guard = fault.spelling.guard.format(name=name)
    return f"Stop the spare threads with a guard such as {guard}; the last index is the length minus 1."


def _index(fault: ResolvedFault) -> Finding:
    if fault.plan.kernel.image.language == "cuda":
        return arrays.subscript(fault)
    check = fault.check
    assert check
    index = ", ".join(str(fault.offset) if axis == check.axis else "_" for axis in range(check.dimensions))
    element, name, length = f"{check.array}[{index}]", check.array, fault.example.length
    action = f"{fault.who} {VERBS[check.kind]} {element}"
    often = fault.how_often(f", with indices {fault.lowest_offset:,} to {fault.highest_offset:,}")
    if fault.problem == Problem.INDEX_NEGATIVE:
        message = f"{action}, and Numba wraps the negative index round to {fault.offset + length:,}.{often}"
        fix = "Treat the first elements separately, or write the wrap-around out with % if it is meant."
        finding = fault.finding("out-of-bounds", message, fix, "warning")
    else:
        limit = (
            f"{name} has {_elements(length)}"
            if check.dimensions == 1
            else f"axis {check.axis} of {name} has length {length:,}"
        )
        fix = _guard_advice(fault, name)
        declared = next(
            (item for item in fault.plan.kernel.image.declared_arrays.values() if item.name == name), None
        )
        if declared and declared.size == 0:
            fix = f"Pass enough dynamic shared memory, in bytes, as {fault.spelling.dynamic_shared}."
        elif declared:
            fix = "Keep the index below the array's length, or declare the array larger."
        elif check.dimensions > 1:
            axis_length = f"{name}.shape[{check.axis}]"
            fix = f"Keep each index below its own axis's length, here {axis_length}; indices start at 0."
        finding = fault.finding("out-of-bounds", f"{action}, but {limit}.{often}", fix)
    location = fault.plan.kernel.image.location(((check.file, check.line), *fault.site.origin))
    access = Access(check.kind, location, *fault.plan.coordinates(fault.thread), element)
    return replace(finding, location=location, array=name, accesses=(access,))


def _freed(fault: ResolvedFault) -> Finding:
    message = f"{fault.action}, in memory that has been freed.{fault.how_often()}"
    return fault.finding(
        "out-of-bounds", message, "Keep a reference to the array for as long as its address is used."
    )


def _read_only(fault: ResolvedFault) -> Finding:
    message = f"{fault.action}, in constant memory, which a kernel can only read.{fault.how_often()}"
    return fault.finding("out-of-bounds", message, "Put what a kernel writes in global or shared memory.")


def _stack_overflow(fault: ResolvedFault) -> Finding:
    stack = f"{RECURSION_STACK_BYTES // 1024} KiB stack"
    message = f"{fault.who} recurses until its {stack} is full, so the launch was stopped."
    return replace(
        fault.finding("runaway", message, "Check that the recursion ends, or write it as a loop."), array=""
    )


def _unwritten(fault: ResolvedFault) -> Finding:
    message = f"{fault.action}, which nothing has written.{fault.how_often()}"
    if fault.space == Space.SHARED:
        barrier = fault.spelling.barrier
        fix = f"Shared memory does not start at zero: give it a value first, then call {barrier}."
    else:
        fix = "Fresh device memory holds leftovers: copy data into it or fill it with zeros first."
    return fault.finding("uninitialised", message, fix)


def _race(fault: ResolvedFault) -> Finding:
    plan = fault.plan
    threads = [fault.thread, fault.example.other_thread]
    accesses = [
        fault.access(fault.thread, fault.site.kind, fault.location),
        fault.access(fault.example.other_thread, fault.other_site.kind, fault.other_location),
    ]
    if accesses[1].kind == "load":
        threads.reverse()
        accesses.reverse()
    if wait := wait_in(fault):
        # A load that the compiler has moved out of its loop has no line of its own.
        accesses[0] = accesses[0]._replace(location=wait.line)
    first, second = accesses
    same_block = first.block == second.block
    same_warp = fault.thread // WARP_SIZE == fault.example.other_thread // WARP_SIZE
    who = "two lanes of a warp" if same_warp else "two warps" if same_block else "two blocks"
    lines = (
        ("", "")
        if first.location == second.location
        else (f" on line {first.location.line}", f" on line {second.location.line}")
    )
    message = (
        f"{name_thread(plan, threads[0])} {VERBS[first.kind]} {first.element}{lines[0]} "
        f"and {name_thread(plan, threads[1])} {VERBS[second.kind]} it{lines[1]}, "
        f"with nothing to say which of these {who} goes first."
    )
    if fault.count > 1:
        message += f" This happens {fault.count:,} times."
    finding = fault.finding("race", message, _race_fix(fault, first, second, same_warp))
    return replace(finding, location=first.location, other=second.location, accesses=(first, second))


def _race_fix(fault: ResolvedFault, first: Access, second: Access, same_warp: bool) -> str:
    program, spelling, kinds = fault.program, fault.spelling, {first.kind, second.kind}
    same_block, same_line = first.block == second.block, first.location == second.location
    barrier = spelling.barrier + (f", or {spelling.warp_barrier} within one warp," if same_warp else "")
    aliases = [item.name for item in fault.plan.arrays if fault.array and item.address == fault.array.address]
    if len(aliases) > 1 and len(kinds) > 1:
        return f"{aliases[0]} and {aliases[1]} are the same array in this launch: write to a second one."
    if fix := fix_for_pattern(fault):
        return fix
    if same_block and len(kinds) > 1 and (fix := async_copies.fix_for_race(fault)):
        return fix
    if kinds == {"load", "atomic"}:
        later = (
            f"put {barrier} between the atomic and the read" if same_block else "read it in a second launch"
        )
        return f"Use the old value that the atomic returns, or {later}."
    if program.waits and not program.has_fences and "atomic" not in kinds:
        return f"Call {spelling.fence} before releasing the lock or setting the flag."
    if same_line and _is_update(fault, first.location.text):
        fix = "Check that no two threads get the same index by mistake. "
        atomic = spelling.extremes if _EXTREME.search(first.location.text) else spelling.atomic
        fix += f"If they should update the same element, use an atomic such as {atomic}"
        return fix + (f"; if they take turns, put {barrier} between the steps." if same_block else ".")
    if same_line and kinds == {"store"}:
        return "Give each thread an element of its own, or let only one of them write."
    if same_block:
        fix = f"Put {barrier} between the two accesses."
        if fault.space == Space.GLOBAL and fault.plan.block_count > 1:
            # The example is only the first pair that was seen.
            fix += " If other blocks use these elements too, it does not reach them: write to a second array."
        return fix
    fix = f"{spelling.barrier} does not reach other blocks: "
    fix += "split the work into two launches, or write to a second array."
    if program.has_atomics and "atomic" not in kinds:
        fix += f" If an atomic hands the data over, put {spelling.fence} between the write and the atomic."
    return fix


def _is_update(fault: ResolvedFault, line: str) -> bool:
    """Whether the line reads an element, and writes the same one back."""
    code = fault.program.code
    sites = code["site"][code["is_update"] != 0]
    is_known = fault.site.origin in {fault.program.sites[site].origin for site in sites}
    return is_known or re.search(r"(\w+\[.*\]) *= .*\1", line) is not None


def _barrier_skipped(fault: ResolvedFault) -> Finding:
    message = f"{fault.who} ends without reaching this barrier, while others of its block wait at it."
    barrier = fault.spelling.barrier
    fix = f"Let every thread reach {barrier}: move it out of the `if`, and do not return before it."
    return fault.finding("barrier", message + fault.how_often(), fix, "warning")


def _barrier_mismatch(fault: ResolvedFault) -> Finding:
    message = (
        f"{fault.who} waits at the barrier on line {fault.location.line} "
        f"while {name_thread(fault.plan, fault.example.other_thread)} waits at another, "
        f"on line {fault.other_location.line}. A real GPU may hang."
    )
    fix = f"Call {fault.spelling.barrier} where all threads of the block pass, the same number of times."
    return replace(fault.finding("barrier", message, fix), other=fault.other_location)


def _collective_incomplete(fault: ResolvedFault) -> Finding:
    arrived = fault.example.lanes.bit_count()
    message = f"{fault.who} waits here for lanes in its mask that wait elsewhere; {arrived} arrived. "
    message += "A real GPU may hang."
    return fault.finding(
        "barrier", message, "Let every lane in the mask make this call, or name only those that do."
    )


def _not_in_mask(fault: ResolvedFault) -> Finding:
    mask, lane = fault.example.lanes % 2**WARP_SIZE, fault.thread % WARP_SIZE
    message = f"{fault.who}, lane {lane} of its warp, makes this call, but is not in its mask {mask:#010x}."
    fix = "Name every lane that makes the call in the mask, or keep the other lanes from making it."
    return fault.finding("barrier", message + fault.how_often(), fix)


def _absent_lane(fault: ResolvedFault) -> Finding:
    message = (
        "This shuffle reads from a lane that has returned, does not exist or is not in the mask. "
        f"The value is undefined, and {fault.who} goes on to use it on line {fault.other_location.line}."
    )
    fix = "Keep all 32 lanes in the shuffle: let spare threads offer a neutral value, such as 0."
    return replace(fault.finding("uninitialised", message, fix), other=fault.other_location)


def _out_of_time(fault: ResolvedFault) -> Finding:
    message = (
        f"The launch has too many threads, and synchronises too often, for {fault.name} to be checked "
        "for races, so it was stopped."
    )
    finding = fault.finding("unsupported", message, "Launch fewer blocks, with a grid-stride loop.")
    return replace(finding, location=fault.plan.location, accesses=())


#: Findings of one severity on one line are listed in this order.
EXPLANATIONS: dict[Problem, Callable[[ResolvedFault], Finding]] = {
    Problem.OUTSIDE: _outside,
    Problem.MISALIGNED: misaligned,
    Problem.FREED: _freed,
    Problem.READ_ONLY: _read_only,
    Problem.STACK_OVERFLOW: _stack_overflow,
    Problem.INDEX_OUTSIDE: _index,
    Problem.INDEX_NEGATIVE: _index,
    Problem.OUTSIDE_LOCAL_ARRAY: arrays.outside_local_array,
    Problem.OUTSIDE_VIEW: arrays.outside_view,
    Problem.ALIASED: arrays.aliased,
    Problem.UNSET: unset,
    Problem.UNWRITTEN: _unwritten,
    Problem.RACE: lambda fault: with_scope(fault, _race(fault)),
    Problem.BARRIER_SKIPPED: _barrier_skipped,
    Problem.BARRIER_MISMATCH: _barrier_mismatch,
    Problem.COLLECTIVE_INCOMPLETE: _collective_incomplete,
    Problem.NOT_IN_MASK: _not_in_mask,
    Problem.ABSENT_LANE: _absent_lane,
    Problem.OUT_OF_TIME: _out_of_time,
    Problem.COPY_IN_FLIGHT: async_copies.copy_in_flight,
    **named_barriers.EXPLANATIONS,
    **tensor_cores.EXPLANATIONS,
    **textures.EXPLANATIONS,
}
