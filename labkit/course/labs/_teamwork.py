"""Rules for the first labs, where a kernel that is still a plain loop would give the right numbers."""

from __future__ import annotations

from labkit.course.exercise import Rule
from labkit.course.outcome import Outcome


def _output_items(outcome: Outcome) -> int:
    return sum(outcome.arrays[name].size for name in outcome.case.outputs)


def _output_bytes(outcome: Outcome) -> int:
    return sum(outcome.arrays[name].nbytes for name in outcome.case.outputs)


#: For budgeted cases of 1,000 items or more. The margins let an answer build a result up in its output.
TEAMWORK = (
    Rule(
        lambda outcome: outcome.counters["global_store_bytes"] <= 4 * _output_bytes(outcome),
        "the threads repeat each other's work",
        advice="Every thread runs the whole kernel. Let each use its own index to find its own share.",
    ),
    Rule(
        lambda outcome: outcome.counters["global_store_requests"] <= _output_items(outcome) / 2,
        "a few threads do all the work while the rest stand idle",
        advice="Take out the loop over items, and give each thread one of them.",
    ),
)


def reads_its_input(name: str) -> Rule:
    """For a host function, which could do the work in NumPy and launch something else."""
    return Rule(
        lambda outcome: outcome.counters["global_load_bytes"] >= outcome.case.inputs[name].nbytes,
        "the kernels did not do the work",
        advice="Leave the arithmetic to the GPU.",
    )
