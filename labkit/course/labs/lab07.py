"""Broadcasts, turns, and variables that the host reaches by name."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import FROM_KERNELS
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.labs._values import HUGE

TITLE = "Constant memory"

# The notebook defines the same two tables.
_BEAUFORT = np.array([0.3, 1.6, 3.4, 5.5, 8.0, 10.8, 13.9, 17.2, 20.8, 24.5, 28.5, 32.7], np.float32)
_MASTS = np.array([(np.cos(k), np.sin(2 * k)) for k in range(200)], np.float32)
_TAPS = 9


def _wind_force_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, grid, block in ((1, 1, 8), (12, 2, 8), (33, 2, 32), (1000, 4, 256), (1200, 38, 32)):
        # Speeds exactly on a limit belong to the force above it.
        speeds = rng.permutation(_BEAUFORT) if n == 12 else rng.uniform(0, 40, n).astype(np.float32)
        if n == 33:
            speeds[:14] = 0, *np.nextafter(_BEAUFORT, np.float32(0)), 200
        yield Case({"n": n}, {"speeds": speeds, "out": Output(n, np.int32)}, grid, block, budgeted=n > 1000)


def _nearest_mast_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, grid, block in ((1, 1, 8), (33, 2, 32), (1000, 16, 64)):
        x, y = floats(rng, n), floats(rng, n)
        if n == 33:
            # Phones on the first mast and on the last, and two that are far from all of them.
            x[:4], y[:4] = np.transpose([_MASTS[0], _MASTS[-1], (-300, 400), (0, -HUGE)])
        args = {"x": x, "y": y, "out": Output(n)}
        yield Case({"n": n}, args, grid, block, budgeted=n > 100)


def _distance_to_nearest(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.hypot(x[:, None] - _MASTS[:, 0], y[:, None] - _MASTS[:, 1]).min(axis=1)


def _mix_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 5, 257, 6016):
        args = {"tracks": floats(rng, 8, n), "volumes": rng.uniform(0.1, 1, 8)}
        yield Case({"n": n}, args, budgeted=n > 1000)


def _decode_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 7, 257, 6016):
        codes = rng.integers(0, 256, n + _TAPS - 1, np.uint8)
        args = {"codes": codes, "levels": floats(rng, 256), "taps": floats(rng, _TAPS)}
        yield Case({"n": n}, args, budgeted=n > 1000)


def _no_replays(advice: str) -> Budget:
    return Budget("constant replays", "constant_replays", best=lambda: 0, advice=advice)


# Each output is a weighted sum of at least 8 terms.
_SUMMED_ON_THE_GPU = Rule(
    lambda outcome: (
        outcome.counters["float32_operations"] + outcome.counters["float64_operations"]
        >= 8 * outcome.case.sizes["n"]
    ),
    "the kernel does not do the arithmetic",
    advice="Let the host fill the tables and launch, and leave the sums to the kernel.",
)

EXERCISES = [
    Exercise(
        "07.wind_force",
        points=1,
        specification=lambda speeds: (speeds[:, None] >= _BEAUFORT).sum(axis=1),
        cases=_wind_force_cases,
        budgets=[*TEAMWORK, _no_replays("Let every lane go through the limits in the same order.")],
        hints=[
            "Start the kernel with `limits = cuda.const.array_like(BEAUFORT)`, "
            "and give each thread one speed.",
            "Loop over the twelve limits, and count those for which `speeds[i] >= limits[k]`.",
        ],
    ),
    Exercise(
        "07.nearest_mast",
        points=2,
        specification=_distance_to_nearest,
        cases=_nearest_mast_cases,
        atol=1e-5,
        budgets=[
            *TEAMWORK,
            _no_replays(
                "The lanes of a warp ask for different masts at the same moment, and must take turns. "
                "When they all ask for the same one, a single broadcast serves them."
            ),
        ],
        hints=[
            "The smallest distance is the same in whatever order a thread visits the masts.",
            "Look at the index into `masts`. Does it depend on the thread?",
            "The author's worry was misplaced. Let every thread start at mast 0.",
        ],
    ),
    Exercise(
        "07.mix",
        points=2,
        answer="function",
        language="cuda",
        specification=lambda tracks, volumes: volumes @ tracks,
        cases=_mix_cases,
        atol=1e-5,
        budgets=[
            Budget(
                "bytes read from global memory",
                "global_load_bytes",
                best=lambda n: 4 * 8 * n,
                slack=1.25,
                advice="Only the tracks should come from global memory. Keep the volumes in `__constant__`.",
            ),
            _SUMMED_ON_THE_GPU,
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "`volumes` is float64, and the kernel reads 4-byte floats. "
            "Make both the view and the values float32.",
            "The result is then all zeros, and so is a `__constant__` array that nobody has written to.",
            "`on_device = ...` makes a Python name point to a new array. "
            "`on_device.set(...)` writes into the old one.",
        ],
    ),
    Exercise(
        "07.decode",
        points=4,
        answer="function",
        language="cuda",
        specification=lambda codes, levels, taps: np.correlate(levels[codes], taps),
        cases=_decode_cases,
        atol=1e-5,
        budgets=[
            _no_replays(
                "The index into this table comes from the data, so it differs from lane to lane. "
                "Such a table belongs in global memory."
            ),
            Budget(
                "bytes read from global memory",
                "global_load_bytes",
                best=lambda n: (1 + 4) * _TAPS * n,  # A code and its level, for each tap.
                slack=1.2,
                advice="One table is read at the same index by every lane. Put that one in constant memory.",
            ),
            _SUMMED_ON_THE_GPU,
            Budget(
                "bytes copied to the device",
                "bytes_to_device",
                best=lambda codes, levels, taps: codes.nbytes + levels.nbytes + taps.nbytes,
                slack=2,
                advice="Copy the one-byte codes and the two tables, and let the kernel look the codes up.",
            ),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "For each table, ask: at one moment, do all 32 lanes of a warp read the same item?",
            "`taps[k]` is the same for every lane, so declare it `__constant__`. "
            "`levels[codes[i + k]]` is not, "
            "so declare it `__device__`, or pass it as an argument.",
            'Fill each with `cp.ndarray(9, np.float32, decoder.get_global("taps")).set(taps)`, or the like, '
            "and take the kernel from the same module.",
        ],
    ),
]
