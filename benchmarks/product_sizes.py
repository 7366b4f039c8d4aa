"""The float32 product beside cuBLAS, at the sizes between those of `labkit bench`. It needs a GPU."""

from __future__ import annotations

import statistics

from labkit.timing import machine, workloads
from labkit.timing.experiments.peers import Contest

SIZES = {
    "multiples of 256 below 2,048": range(256, 2048, 256),
    "multiples of 256 from 2,048 to 8,192": range(2048, 8193, 256),
    "multiples of 1,000, which leave edges": range(1000, 8001, 1000),
    "odd sizes, whose rows are not aligned": (1001, 2047, 4095),
}


def main() -> None:
    if not machine.can_measure():
        raise SystemExit("This needs a real GPU.")
    print(f"cuBLAS's time over ours, {machine.gpu_origin()}")
    for name, sizes in SIZES.items():
        ratios = {}
        for n in sizes:
            ours, theirs = Contest(workloads.MATMUL, (n, n, n)).measure({})
            ratios[n] = theirs.time / ours.time
        low, high, median = (pick(ratios.values()) for pick in (min, max, statistics.median))
        print(f"{name}: {low:.2f} to {high:.2f}, median {median:.2f}")
        print("   ", ", ".join(f"{n}: {ratio:.2f}" for n, ratio in ratios.items()))


if __name__ == "__main__":
    main()
