"""The ladders, timed through a board's helper and by this process, on the same card.

    python benchmarks/remote.py

It needs a GPU and nvcc. It prints both times for each rung, and fails if two differ by more than 5%.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from functools import partial

TOLERANCE = 0.05
SHAPES = {
    "MATVEC": (8192, 8192),
    "TRANSPOSE": (4096, 4096),
    "SUM": (2**25,),
    "SCAN": (2**24,),
    "HISTOGRAM": (2**27,),
    "MATMUL": (2048, 2048, 2048),
}


def measure() -> None:
    import labkit
    from labkit.timing import machine, remote, workloads

    if not machine.is_virtual():
        import cupy

        # A board builds with nvcc, whose code for one source can differ from NVRTC's in speed.
        cupy.RawKernel = partial(cupy.RawKernel, backend="nvcc")
    for name, shape in SHAPES.items():
        job = getattr(workloads, name)
        *inputs, out = job.arrays(shape)
        calls = {step.name: partial(step.in_cuda_c, *inputs, out=out) for step in job.ladder}
        if job.peer_name.startswith("cuBLAS"):
            calls[job.peer_name] = partial(job.peer, *inputs, out)
        for label, call in calls.items():
            with remote.only_recording(machine.twin()):
                time = labkit.benchmark(call, runs=21)
            print(json.dumps([f"{job.name}: {label}", time, str(time.origin)]), flush=True)


def times(**environment: str) -> dict[str, tuple[float, str]]:
    command = [sys.executable, __file__, "measure"]
    output = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout
    return {label: (seconds, origin) for label, seconds, origin in map(json.loads, output.splitlines())}


def main() -> None:
    direct, helped = (
        times(LABKIT_BACKEND="gpu", LABKIT_ON=""),
        times(LABKIT_BACKEND="auto", LABKIT_ON="local"),
    )
    print(" and ".join(sorted({origin for table in (direct, helped) for _, origin in table.values()})))
    print(f"{'':34}{'direct, µs':>12}{'helper, µs':>12}")
    gaps = {label: helped[label][0] / seconds - 1 for label, (seconds, _) in direct.items()}
    for label, gap in gaps.items():
        print(f"{label:34}{1e6 * direct[label][0]:12.1f}{1e6 * helped[label][0]:12.1f}{gap:+8.1%}")
    agreeing = sum(abs(gap) <= TOLERANCE for gap in gaps.values())
    print(f"{agreeing} of {len(gaps)} agree within {TOLERANCE:.0%}.")
    sys.exit(agreeing < len(gaps))


if __name__ == "__main__":
    measure() if sys.argv[1:] == ["measure"] else main()
