"""Turning the checks' faults into findings: one for each cause, and none for its symptoms."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from labkit.core.findings import Finding
from labkit.vgpu.checks.faults import Fault, Problem
from labkit.vgpu.explain import named_barriers
from labkit.vgpu.explain.arrays import is_effect
from labkit.vgpu.explain.fault import ResolvedFault
from labkit.vgpu.explain.heap import bad_frees, explain_heap
from labkit.vgpu.explain.libraries import is_librarys_own
from labkit.vgpu.explain.names import Names
from labkit.vgpu.explain.overflow import with_overflow
from labkit.vgpu.explain.patterns import best_in, wait_in
from labkit.vgpu.explain.problems import EXPLANATIONS
from labkit.vgpu.explain.slips import with_slip
from labkit.vgpu.explain.stops import explain_stop, wait_at
from labkit.vgpu.explain.textures import explain_texture
from labkit.vgpu.explain.waivers import WAIVER, is_waived
from labkit.vgpu.host.run import EngineRun

#: A null pointer plus an index. A host program's own variables lie above it.
_NEAR_NULL = 2**22
#: Their checks stop the launch, and their findings say so.
_STOPPING = {Problem.STACK_OVERFLOW, Problem.PARTIAL_WARP, Problem.OUT_OF_TIME, *named_barriers.EXPLANATIONS}
#: A cause, and a symptom that it has on its own line, whatever the array.
_SYMPTOMS = {
    (Problem.INDEX_OUTSIDE, Problem.OUTSIDE),
    (Problem.PARTIAL_WARP, Problem.COLLECTIVE_INCOMPLETE),
    (Problem.TILE_MISALIGNED, Problem.MISALIGNED),
    *product((Problem.TILE_VARIES, Problem.TILE_STRIDE), (Problem.MISALIGNED, Problem.OUTSIDE, Problem.RACE)),
}
#: What only a probe's marks show. The run itself meets any other fault of the probe's.
_PROBED = (Problem.INDEX_OUTSIDE, Problem.INDEX_NEGATIVE, Problem.UNSET)


def diagnose(run: EngineRun, probe: EngineRun | None = None) -> list[Finding]:
    own = run.checks.faults.reported()
    probed = [item for item in probe.checks.faults.reported() if item.problem in _PROBED] if probe else []
    records = own + probed
    if not (records or run.stop or run.heap_calls.bad_frees):
        return []
    names = Names(run)
    findings: dict[tuple, Finding] = {}
    ranks: dict[tuple, tuple[int, ...]] = {}
    examples: dict[tuple, ResolvedFault] = {}
    causes: list[tuple[Problem, Finding]] = []
    faults = [ResolvedFault(run, names, record) for record in own]
    faults += [ResolvedFault(probe, Names(probe), record) for record in probed if probe]
    for at in sorted(range(len(records)), key=lambda at: _listing_order(records[at])):
        if _follows_stray_pointer(fault := faults[at], faults[:at]) or is_librarys_own(fault):
            continue
        finding = explain_texture(fault, explain_heap(run, fault, EXPLANATIONS[fault.problem](fault)))
        if fault.problem == Problem.RACE and is_waived(finding, fault.spelling.comment):
            if run.plan.honours_waivers:
                continue
            finding = replace(finding, fix=f"{finding.fix} This exercise does not accept `{WAIVER}`.")
        key, rank = _cause_of(fault, finding)
        if key not in findings or rank > ranks[key]:
            findings[key], ranks[key], examples[key] = finding, rank, fault
        causes.append((fault.problem, finding))
    result = [
        _with_cause(examples[key], finding)
        for key, finding in findings.items()
        if not (_is_symptom(key[0], finding, causes) or is_effect(examples[key], finding, causes))
        and not _explains_hang(examples[key], run)
    ]
    result += bad_frees(run)
    if run.stop and (run.stop.reason != "crashed" or not any(key[0] in _STOPPING for key in findings)):
        result.append(explain_stop(run, run.stop))
    return sorted(result, key=lambda finding: (finding.severity != "error", finding.location))


def _listing_order(fault: Fault) -> tuple[int, ...]:
    rank = list(EXPLANATIONS).index(Problem(fault.problem))
    return rank, fault.example.thread, fault.site, fault.region, fault.other_site


def _follows_stray_pointer(fault: ResolvedFault, earlier: list[ResolvedFault]) -> bool:
    """A card stops at a load from no allocation. Here it gives 0, which the thread may use as a pointer."""

    def is_stray(other: ResolvedFault) -> bool:
        return other.problem == Problem.OUTSIDE and other.array is None and other.thread == fault.thread

    return (
        is_stray(fault)
        and 0 <= fault.offset < _NEAR_NULL
        and any(
            is_stray(other) and other.site.kind == "load" and other.example.size >= 8 for other in earlier
        )
    )


def _cause_of(fault: ResolvedFault, finding: Finding) -> tuple[tuple, tuple[int, ...]]:
    """What the findings of one cause have in common, and how much of it this one explains."""
    lines = frozenset(filter(None, (finding.location, finding.other)))
    if fault.problem in (Problem.UNSET, Problem.ALIASED):
        # One declaration is at fault, however many lines meet it.
        return (fault.problem, finding.array * (fault.problem == Problem.UNSET)), (-finding.line,)
    if fault.problem != Problem.RACE:
        return (fault.problem, finding.array, lines, fault.axis), ()
    if best := best_in(fault):
        # The races on a maximum and on its position have one fix.
        written = {item.origin for item in best.accesses if item.opcode != "ld"}
        return (fault.problem, frozenset(written)), (not fault.instructions.isdisjoint(best.companions),)
    first, second = finding.accesses
    # A barrier mends a race within a block and not one between blocks, so the second says more.
    return (fault.problem, lines), (first.kind != second.kind, first.block != second.block)


def _with_cause(fault: ResolvedFault, finding: Finding) -> Finding:
    is_index = fault.problem in (Problem.OUTSIDE, Problem.INDEX_OUTSIDE, Problem.INDEX_NEGATIVE)
    explained = with_overflow(fault, finding) if is_index else finding
    return with_slip(fault, finding) if explained is finding else explained


def _explains_hang(fault: ResolvedFault, run: EngineRun) -> bool:
    """The finding for the endless loop says the same as the race on its flag."""
    return fault.problem == Problem.RACE and bool(run.stop and wait_at(run, run.stop) and wait_in(fault))


def _is_symptom(problem: Problem, finding: Finding, causes: list[tuple[Problem, Finding]]) -> bool:
    """Whether another finding on the same line already explains it."""
    for cause, other in causes:
        if finding.location not in (other.location, other.other):
            continue
        if (cause, problem) in _SYMPTOMS:
            return True
        same_lines = {finding.location, finding.other} == {other.location, other.other}
        if same_lines and problem == Problem.RACE and cause in (Problem.COPY_IN_FLIGHT, Problem.STALE_TEXEL):
            return True
        explained = (cause, problem) in (
            (Problem.RACE, Problem.UNWRITTEN),
            (Problem.INDEX_OUTSIDE, Problem.INDEX_NEGATIVE),
        )
        if explained and other.array == finding.array:
            return True
    return False
