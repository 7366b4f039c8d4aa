"""What to tell a student who touches the target of an asynchronous copy too early."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from labkit.core.findings import Finding
from labkit.vgpu.checks.async_copies import Progress
from labkit.vgpu.explain.fault import ResolvedFault, name_thread
from labkit.vgpu.isa.micro_op import Role

_WAIT = "__pipeline_wait_prior(n) or cp.async.wait_group n"


def copy_in_flight(fault: ResolvedFault) -> Finding:
    copier, barrier = fault.example.other_thread, fault.spelling.barrier
    is_own = copier == fault.thread
    then = "" if is_own else f" Then call {barrier}, since a thread waits only for its own copies."
    state, fix = {
        Progress.UNCOMMITTED: (
            "it has not been committed, so no wait covers it",
            f"Commit the copy, with __pipeline_commit() or cp.async.commit_group, then wait for it.{then}",
        ),
        Progress.IN_GROUP: (
            "its group has not been waited for",
            f"Wait for it first: {_WAIT} waits for all but the n latest groups, so a turn with nothing "
            f"to copy must still commit one.{then}",
        ),
        Progress.ON_BARRIER: (
            "this thread has not waited for its barrier",
            "Wait first for the barrier's phase, or for the pipeline's stage, that this copy belongs to.",
        ),
        Progress.UNANNOUNCED: (
            "that thread has waited for it, but no barrier has come since",
            f"Call {barrier} after the wait, since a thread waits only for its own copies.",
        ),
    }[Progress(fault.example.length)]
    whose = (
        "its own asynchronous copy"
        if is_own
        else f"the asynchronous copy of {name_thread(fault.plan, copier)}"
    )
    message = (
        f"{fault.action}, where {whose} on line {fault.other_location.line} may not have arrived: {state}."
    )
    finding = fault.finding("race", message + fault.how_often(), fix)
    accesses = (*finding.accesses, fault.access(copier, "store", fault.other_location))
    return replace(finding, other=fault.other_location, accesses=accesses)


def fix_for_race(fault: ResolvedFault) -> str:
    """For a race within a block in which one side is such a copy, or else ""."""
    program, barrier = fault.program, fault.spelling.barrier
    copies = program.code["site"][np.isin(program.code["role"], (Role.COPY, Role.BULK_COPY))]
    if {fault.site, fault.other_site}.isdisjoint(program.sites[site] for site in copies):
        return ""
    return (
        f"One of them is an asynchronous copy. To read what it brings, wait for it and then call {barrier}. "
        f"To refill a buffer, call {barrier} between the last read and the copy."
    )
