"""The virtual GPU's speed beside Numba's simulator, its scaling and its memory, with every check on.

Usage: python benchmarks/virtual_gpu.py    (exits 1 if a target is missed)
"""

from __future__ import annotations

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

SPEED = Path(__file__).parents[1] / "tests/programs/hardware/speed.py"
THREADS = (50_000, 500_000, 5_000_000)


def _seconds(*command: str | Path, **environment: str) -> dict[str, float]:
    return json.loads(subprocess.check_output([sys.executable, *command], env=os.environ | environment))


def beside_the_simulator() -> bool:
    theirs, ours = _seconds(SPEED, NUMBA_ENABLE_CUDASIM="1"), _seconds("-m", "labkit", "run", SPEED)
    ratios = {name: theirs[name] / ours[name] for name in ours}
    for name, ratio in ratios.items():
        times = f"simulator {theirs[name]:6.2f} s   virtual GPU {1e3 * ours[name]:6.2f} ms"
        print(f"{name:<12} {times} {ratio:8,.0f}x")
    one_thread = ratios.pop("one_thread")
    mean = statistics.geometric_mean(ratios.values())
    print(f"Geometric mean of the parallel kernels: {mean:,.0f}x (target 1,000x; one thread 3x)")
    return mean >= 1000 and one_thread >= 3


def scaling() -> bool:
    from numba import cuda

    import labkit

    @cuda.jit
    def add(a: Any, b: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i] + b[i]

    def once(n: int) -> float:
        arrays = [cuda.to_device(np.ones(n, np.float32)) for _ in range(2)] + [
            cuda.device_array(n, np.float32)
        ]
        start = time.perf_counter()
        add[-(-n // 256), 256](*arrays)
        return time.perf_counter() - start

    with labkit.virtual("h200"):
        times = [statistics.median(once(n) for _ in range(5)) for n in THREADS]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    for n, seconds in zip(THREADS, times, strict=True):
        print(f"{n:>9,} threads {1e3 * seconds:7.1f} ms {1e9 * seconds / n:5.0f} ns a thread")
    print(f"Peak memory of the whole process: {peak / 1e6:,.0f} MB (target: under 1,000)")
    return peak < 1e9 and max(np.diff(np.log(times))) < np.log(12)


if __name__ == "__main__":
    print("Times are the CPU's, measured here. They say nothing of a GPU.")
    sys.exit(0 if all([beside_the_simulator(), scaling()]) else 1)
