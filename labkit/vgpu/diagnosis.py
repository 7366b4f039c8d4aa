"""Turning the engine's fault records into findings that a student can act on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labkit.vgpu.engine.codes import WARP_SIZE, Op, Problem, Space
from labkit.vgpu.findings import Access, Finding, Kind, Location, Severity, Triple
from labkit.vgpu.machine import Machine, Stop
from labkit.vgpu.naming import Names
from labkit.vgpu.request import LaunchRequest
from labkit.vgpu.translate.kernel import RECURSION_STACK_BYTES

_VERBS = {"load": "reads", "store": "writes", "atomic": "atomically updates"}
_SPELLINGS = {
    "python": {
        "barrier": "cuda.syncthreads()",
        "warp barrier": "cuda.syncwarp()",
        "atomic": "cuda.atomic.add",
        "fence": "cuda.threadfence()",
        "guard": "`if i < {name}.size:`",
        "dynamic": "the fourth value in kernel[grid, block, stream, bytes]",
    },
    "cuda": {
        "barrier": "__syncthreads()",
        "warp barrier": "__syncwarp()",
        "atomic": "atomicAdd",
        "fence": "__threadfence()",
        "guard": "`if (i < n)`",
        "dynamic": "shared_mem=",
    },
}


def diagnose(machine: Machine, names: Names) -> list[Finding]:
    findings: dict[tuple, Finding] = {}
    for record in np.sort(machine.faults, order=["problem", "thread"]):
        fault = _Fault(machine, names, dict(zip(record.dtype.names, record.item(), strict=True)))
        finding = _EXPLANATIONS[fault.problem](fault)
        lines = frozenset(filter(None, (finding.location, finding.other)))
        key = (fault.problem, finding.array, lines, fault.axis)
        if key not in findings or _reads_and_writes(finding) > _reads_and_writes(findings[key]):
            findings[key] = finding
    causes = [(key[0], finding) for key, finding in findings.items()]
    result = [finding for problem, finding in causes if not _is_symptom(problem, finding, causes)]
    if machine.stop and (
        machine.stop.reason != "crashed" or not any(key[0] == Problem.STACK_OVERFLOW for key in findings)
    ):
        result.append(_explain_stop(machine, machine.stop))
    return sorted(result, key=lambda finding: (finding.severity, finding.location))


def _reads_and_writes(finding: Finding) -> bool:
    """Of the races between two lines, one between a read and a write explains the most."""
    return len({access.kind for access in finding.accesses}) > 1


def _is_symptom(problem: Problem, finding: Finding, causes: list[tuple[Problem, Finding]]) -> bool:
    """Whether another finding on the same line already tells the story."""
    for cause, other in causes:
        if finding.location not in (other.location, other.other):
            continue
        if cause == Problem.INDEX_OUTSIDE and problem == Problem.OUTSIDE:
            return True
        explained = (cause, problem) in (
            (Problem.RACE, Problem.UNWRITTEN),
            (Problem.INDEX_OUTSIDE, Problem.INDEX_NEGATIVE),
        )
        if explained and other.array == finding.array:
            return True
    return False


def _coordinate(value: Triple, shape: Triple) -> str:
    axes = 3 if shape[2] > 1 else 2 if shape[1] > 1 else 1
    return str(value[0]) if axes == 1 else str(value[:axes])


def _who(request: LaunchRequest, thread: int) -> str:
    block, within = request.coordinates(thread)
    return f"thread {_coordinate(within, request.block)} of block {_coordinate(block, request.grid)}"


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


class _Fault:
    """A fault record, with its numbers looked up."""

    def __init__(self, machine: Machine, names: Names, record: dict[str, int]) -> None:
        self.request, self.program = machine.request, machine.program
        kernel = self.request.kernel
        self.problem, self.space = Problem(record["problem"]), record["space"]
        self.count, self.thread, self.last_thread = record["count"], record["thread"], record["last_thread"]
        self.value, self.lowest, self.highest = record["value"], record["lowest"], record["highest"]
        self.detail = record["detail"]
        self.site, self.other_site = (
            self.program.sites[record["site"]],
            self.program.sites[record["other_site"]],
        )
        self.location, self.other_location = (
            kernel.location(self.site.origin),
            kernel.location(self.other_site.origin),
        )
        self.who = _who(self.request, self.thread)
        self.spelling = _SPELLINGS[kernel.language]
        self.check = kernel.index_checks.get(self.site.check) if self.site.kind == "index" else None
        self.axis = self.check.axis if self.check else 0
        self.start = names.start(self.space, record["region"])
        sizes = self.program.code["size"][self.program.code["site"] == record["site"]]
        self.array = names.array(self.space, record["region"], self.start + self.value, int(max(1, *sizes)))
        self.is_dynamic = names.is_dynamic(self.space, record["region"])

    @property
    def name(self) -> str:
        return self.array.name if self.array else ""

    def element(self, offset: int) -> str:
        return self.array.element(self.start + offset) if self.array else f"address {offset % 2**64:#x}"

    @property
    def deed(self) -> str:
        return f"{self.who} {_VERBS[self.site.kind]} {self.element(self.value)}"

    def how_often(self, extent: str = "") -> str:
        if self.count == 1:
            return ""
        threads = f", up to {_who(self.request, self.last_thread)}" if self.last_thread != self.thread else ""
        return f" This happens {self.count:,} times{threads}{extent if self.lowest != self.highest else ''}."

    def access(self, thread: int, kind: str, location: Location) -> Access:
        return Access(kind, location, *self.request.coordinates(thread), self.element(self.value))

    def finding(self, kind: Kind, message: str, fix: str, severity: Severity = "error") -> Finding:
        accesses = (
            (self.access(self.thread, self.site.kind, self.location),) if self.site.kind in _VERBS else ()
        )
        return Finding(
            kind,
            severity,
            _sentence(message),
            fix,
            self.location,
            None,
            self.request.kernel.name,
            self.name,
            self.count,
            accesses,
        )


def _outside(fault: _Fault) -> Finding:
    array = fault.array
    if array is None:
        what = "a null pointer" if 0 <= fault.value < 2**32 else "outside every allocation"
        message = f"{fault.deed}, which is {what}.{fault.how_often()}"
        return fault.finding(
            "out-of-bounds", message, "Check the index, and that every pointer is a device array's."
        )
    often = fault.how_often(f", from {fault.element(fault.lowest)} to {fault.element(fault.highest)}")
    if fault.space == Space.LOCAL:
        message = f"{fault.who} {_VERBS[fault.site.kind]} outside its local arrays.{fault.how_often()}"
        return fault.finding("out-of-bounds", message, "Keep the index below the array's declared length.")
    if fault.is_dynamic and fault.lowest >= 0:
        given, needed = fault.request.dynamic_shared_bytes, fault.highest + fault.detail
        message = (
            f"{fault.deed}, but the launch gives it only {given:,} bytes of dynamic shared memory.{often}"
        )
        return fault.finding(
            "out-of-bounds",
            message,
            f"Pass at least {needed:,} bytes, not elements, as {fault.spelling['dynamic']}.",
        )
    fix = _guard_advice(fault, array.name, fault.value < 0)
    return fault.finding(
        "out-of-bounds", f"{fault.deed}, but {array.name} has {array.size:,} elements.{often}", fix
    )


def _guard_advice(fault: _Fault, name: str, is_below: bool) -> str:
    if is_below:
        return "Treat the first elements separately, so that the index cannot fall below 0."
    if fault.space in (Space.SHARED, Space.CONSTANT):
        return "Keep the index below the array's length, or declare the array larger."
    return f"Stop the spare threads with a guard such as {fault.spelling['guard'].format(name=name)}; the last index is the length minus 1."


def _index(fault: _Fault) -> Finding:
    check = fault.check
    assert check
    index = ", ".join(str(fault.value) if axis == check.axis else "_" for axis in range(check.dimensions))
    element, name, length = f"{check.array}[{index}]", check.array, fault.detail
    deed = f"{fault.who} {_VERBS[check.kind]} {element}"
    often = fault.how_often(f", with indices {fault.lowest:,} to {fault.highest:,}")
    if fault.problem == Problem.INDEX_NEGATIVE:
        message = f"{deed}, and Numba wraps the negative index round to {fault.value + length:,}.{often}"
        fix = "Treat the first elements separately, or write the wrap-around out with % if it is meant."
        finding = fault.finding("out-of-bounds", message, fix, "warning")
    else:
        limit = (
            f"{name} has {length:,} elements"
            if check.dimensions == 1
            else f"axis {check.axis} of {name} has length {length:,}"
        )
        fix = _guard_advice(fault, name, fault.value < 0)
        declared = next(
            (item for item in fault.request.kernel.declared_arrays.values() if item.name == name), None
        )
        if declared and declared.size == 0:
            fix = f"Pass enough dynamic shared memory, in bytes, as {fault.spelling['dynamic']}."
        elif declared:
            fix = "Keep the index below the array's length, or declare the array larger."
        elif check.dimensions > 1:
            fix = f"Keep each index below its own axis's length, here {name}.shape[{check.axis}]; indices start at 0."
        finding = fault.finding("out-of-bounds", f"{deed}, but {limit}.{often}", fix)
    location = fault.request.kernel.location(((check.file, check.line), *fault.site.origin))
    access = Access(check.kind, location, *fault.request.coordinates(fault.thread), element)
    return replace(finding, location=location, array=name, accesses=(access,))


def _misaligned(fault: _Fault) -> Finding:
    message = (
        f"{fault.deed} as {fault.detail} bytes at once, at an address that is no multiple of {fault.detail}."
    )
    fix = "Use a wide type such as float4 only at aligned offsets, and handle the ends one element at a time."
    return fault.finding("out-of-bounds", message + fault.how_often(), fix)


def _freed(fault: _Fault) -> Finding:
    message = f"{fault.deed}, in memory that has been freed.{fault.how_often()}"
    return fault.finding(
        "out-of-bounds", message, "Keep a reference to the array for as long as its address is used."
    )


def _read_only(fault: _Fault) -> Finding:
    message = f"{fault.deed}, in constant memory, which a kernel can only read.{fault.how_often()}"
    return fault.finding("out-of-bounds", message, "Put what a kernel writes in global or shared memory.")


def _stack_overflow(fault: _Fault) -> Finding:
    message = f"{fault.who} recurses until its {RECURSION_STACK_BYTES // 1024} KiB stack is full, so the launch was stopped."
    return replace(
        fault.finding("runaway", message, "Check that the recursion ends, or write it as a loop."), array=""
    )


def _unwritten(fault: _Fault) -> Finding:
    message = f"{fault.deed}, which nothing has written.{fault.how_often()}"
    if fault.space == Space.SHARED:
        fix = f"Shared memory does not start at zero: give it a value first, then call {fault.spelling['barrier']}."
    else:
        fix = "Fresh device memory holds leftovers: copy data into it or fill it with zeros first."
    return fault.finding("uninitialised", message, fix)


def _race(fault: _Fault) -> Finding:
    request, spelling = fault.request, fault.spelling
    threads = [fault.thread, fault.detail]
    accesses = [
        fault.access(fault.thread, fault.site.kind, fault.location),
        fault.access(fault.detail, fault.other_site.kind, fault.other_location),
    ]
    if accesses[1].kind == "load":
        threads.reverse()
        accesses.reverse()
    first, second = accesses
    same_block = first.block == second.block
    same_warp = fault.thread // WARP_SIZE == fault.detail // WARP_SIZE
    who = "two lanes of a warp" if same_warp else "two warps" if same_block else "two blocks"
    lines = (
        ("", "")
        if first.location == second.location
        else (f" on line {first.location.line}", f" on line {second.location.line}")
    )
    message = (
        f"{_who(request, threads[0])} {_VERBS[first.kind]} {first.element}{lines[0]} and {_who(request, threads[1])} "
        f"{_VERBS[second.kind]} it{lines[1]}, with nothing to say which of these {who} goes first."
    )
    if fault.count > 1:
        message += f" This happens {fault.count:,} times."

    code = fault.program.code
    updated = {
        fault.program.sites[site].origin
        for site in code["site"][(code["op"] == Op.STORE) & (code["gives_way"] != 0)]
    }
    barrier = spelling["barrier"] + (f", or {spelling['warp barrier']} within one warp," if same_warp else "")
    if first.location == second.location and fault.site.origin in updated:
        fix = f"If threads update the same element, use an atomic such as {spelling['atomic']}"
        fix += f"; if they take turns, put {barrier} between the steps." if same_block else "."
    elif first.kind == second.kind == "store" and first.location == second.location:
        fix = "Give each thread an element of its own, or let only one of them write."
    elif same_block:
        fix = f"Put {barrier} between the two accesses."
    else:
        fix = f"{spelling['barrier']} does not reach other blocks: split the work into two launches, or write to a second array."
    if fault.program.waits and not fault.program.has_fences:
        fix = f"Call {spelling['fence']} before releasing the lock or setting the flag."
    finding = fault.finding("race", message, fix)
    return replace(finding, location=first.location, other=second.location, accesses=(first, second))


def _barrier_skipped(fault: _Fault) -> Finding:
    message = f"{fault.who} ends without reaching this barrier, while others of its block wait at it.{fault.how_often()}"
    fix = f"Let every thread reach {fault.spelling['barrier']}: move it out of the `if`, and do not return before it."
    return fault.finding("barrier", message, fix, "warning")


def _barrier_mismatch(fault: _Fault) -> Finding:
    message = (
        f"{fault.who} waits at the barrier on line {fault.location.line} while {_who(fault.request, fault.detail)} "
        f"waits at another, on line {fault.other_location.line}. A real GPU may hang."
    )
    fix = f"Call {fault.spelling['barrier']} where all threads of the block pass, the same number of times."
    return replace(fault.finding("barrier", message, fix), other=fault.other_location)


def _collective_incomplete(fault: _Fault) -> Finding:
    arrived = fault.value.bit_count()
    message = f"{fault.who} waits here for lanes in its mask that wait elsewhere; {arrived} arrived. A real GPU may hang."
    return fault.finding(
        "barrier", message, "Let every lane in the mask make this call, or name only those that do."
    )


def _races_unchecked(fault: _Fault) -> Finding:
    message = f"The launch is too large for every access to {fault.name} to be checked for races."
    finding = fault.finding("unsupported", message, "Check the kernel on a smaller input.", "warning")
    return replace(finding, location=fault.request.location, accesses=())


_EXPLANATIONS: dict[Problem, Callable[[_Fault], Finding]] = {
    Problem.OUTSIDE: _outside,
    Problem.MISALIGNED: _misaligned,
    Problem.FREED: _freed,
    Problem.READ_ONLY: _read_only,
    Problem.STACK_OVERFLOW: _stack_overflow,
    Problem.INDEX_OUTSIDE: _index,
    Problem.INDEX_NEGATIVE: _index,
    Problem.UNWRITTEN: _unwritten,
    Problem.RACE: _race,
    Problem.BARRIER_SKIPPED: _barrier_skipped,
    Problem.BARRIER_MISMATCH: _barrier_mismatch,
    Problem.COLLECTIVE_INCOMPLETE: _collective_incomplete,
    Problem.RACES_UNCHECKED: _races_unchecked,
}


def _explain_stop(machine: Machine, stop: Stop) -> Finding:
    request, program = machine.request, machine.program
    who = _sentence(_who(request, stop.thread))
    explanations: dict[str, tuple[Kind, str, str]] = {
        "runaway": (
            "runaway",
            f"{who} is still going round this loop after {request.budget:,} warp instructions in which no block finished, "
            "so the launch was stopped.",
            "Check that the loop's condition can change and that no thread waits for one that cannot run; "
            "if the work is really this long, raise LABKIT_BUDGET.",
        ),
        "assert": (
            "launch",
            f"{who} fails the assertion `{stop.text}`, which ends the launch.",
            "Find out why it is false.",
        ),
        "trap": (
            "launch",
            f"{who} traps, which ends the launch.",
            "Look for a failed check or a bad function pointer here.",
        ),
        "crashed": (
            "out-of-bounds",
            f"{who} returns from a function whose return address has been overwritten.",
            "Keep the indices of local arrays within their lengths.",
        ),
        "unsupported": (
            "unsupported",
            f"The virtual GPU cannot execute `{stop.text}`, so the launch was stopped.",
            "Write this line another way, or run the kernel on a real GPU.",
        ),
        "memory": (
            "unsupported",
            "This computer has too little memory to run the launch on the virtual GPU.",
            "Use a smaller input or smaller local arrays.",
        ),
    }
    kind, message, fix = explanations[stop.reason]
    origin = program.sites[program.code["site"][stop.pc]].origin
    location = request.location if stop.reason == "memory" else request.kernel.location(origin)
    return Finding(kind, "error", message, fix, location, kernel=request.kernel.name)
