"""One launch, timed in three ways, of which the first is wrong."""

from __future__ import annotations

from functools import partial

from labkit.kernels.arithmetic import iterate
from labkit.timing import Case, Experiment
from labkit.timing.experiments._iterating import launch

ITEMS = 2**22

experiment = Experiment(
    title=f"Three stopwatches on one kernel, {ITEMS:,} items",
    size_label="steps",
    sizes=[4**k for k in range(6)],
    cases=[
        Case("without waiting", partial(launch, ITEMS), clock="host"),
        Case("with synchronize", partial(launch, ITEMS), clock="wall"),
        Case("on the GPU's clock", partial(launch, ITEMS)),
    ],
    kernels=[iterate],
    memory=lambda steps: 16 * ITEMS,
    bytes_moved=lambda steps: 8 * ITEMS,
    flops=lambda steps: 2 * steps * ITEMS,
)
