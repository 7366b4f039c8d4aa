"""The virtual GPU's speed and memory, with every check and exact counters on.

Usage: python benchmarks/virtual_gpu.py    (exits 1 if a target is missed)
"""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "tests/programs/hardware"
REPEATS = 3


def _output(*command: str | Path, **environment: str) -> dict[str, float]:
    return json.loads(
        subprocess.check_output(
            [sys.executable, *command], env=os.environ | environment, stderr=subprocess.DEVNULL
        )
    )


def _run_once(program: str, *arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        return _output("-m", "labkit", "run", "--json", report, PROGRAMS / program, *arguments)


def _medians(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def _run(program: str, *arguments: str) -> dict[str, float]:
    """The median of each figure, over some fresh processes."""
    return _medians([_run_once(program, *arguments) for _ in range(REPEATS)])


def _judge(what: str, value: float, unit: str, *, most: float = 0, least: float = 0) -> bool:
    is_met = value <= most if most else value >= least
    print(f"{what}: {value:,.4g} {unit} (target {most or least:,g}){'' if is_met else '  MISSED'}")
    return is_met


def first_start() -> list[bool]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "labkit", Path(folder, "labkit"), ignore=shutil.ignore_patterns("__pycache__"))
        settings = {"LABKIT_BACKEND": "virtual", "XDG_CACHE_HOME": folder, "NUMBA_CACHE_DIR": ""}
        command, start = [sys.executable, "-c", "import labkit; labkit.start()"], time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | settings, check=True, capture_output=True)
        return [_judge("The first start", time.perf_counter() - start, "s", most=20)]


def beside_the_simulator() -> list[bool]:
    # They take turns, since a shared machine's speed drifts.
    turns = [
        (_output(PROGRAMS / "speed.py", NUMBA_ENABLE_CUDASIM="1"), _run_once("speed.py"))
        for _ in range(REPEATS)
    ]
    theirs, ours = map(_medians, zip(*turns, strict=True))
    ratios = {name: theirs[name] / ours[name] for name in ours}
    for name, ratio in ratios.items():
        times = f"simulator {theirs[name]:6.2f} s   virtual GPU {1e3 * ours[name]:6.2f} ms"
        print(f"  {name:<12} {times} {ratio:8,.0f}x")
    del ratios["one_thread"]
    mean = statistics.geometric_mean(ratios.values())
    return [_judge("Geometric mean of the parallel kernels", mean, "times as fast", least=4000)]


def beside_plain_loops() -> list[bool]:
    ratios = _run("large.py")
    print(f"  plain loops {ratios.pop('loops_seconds')} s")
    return [_judge(f"512 x 512 product, {name}", ratios[name], "times as slow", most=75) for name in ratios]


def sizes() -> list[bool]:
    empty, large, larger = (_run("sizes.py", str(n)) for n in (0, 10**7, 10**8))
    return [
        _judge("An empty launch", 1e3 * empty["seconds"], "ms", most=0.25),
        _judge("Adding 10 million floats", large["seconds"], "s", most=0.35),
        _judge("  beyond the arrays", large["bytes"] / 1e6, "MB", most=250),
        _judge("Adding 100 million", larger["seconds"] / large["seconds"], "times as long", most=12),
        _judge("  beyond the arrays", larger["bytes"] / large["bytes"], "times as much", most=12),
    ]


def cores() -> None:
    """It has no target, since the gain is the machine's."""
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        seconds = _run("product.py", "1536", str(count))["seconds"]
        print(f"1,536 x 1,536 product on {count} of the cores: {seconds:.1f} s")


if __name__ == "__main__":
    print("Times are the CPU's, measured here. They say nothing of a GPU.")
    verdicts = [*first_start(), *beside_the_simulator(), *beside_plain_loops(), *sizes()]
    cores()
    sys.exit(0 if all(verdicts) else 1)
