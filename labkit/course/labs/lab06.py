"""Neighbouring threads on neighbouring addresses, layouts and wide loads."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import FROM_KERNELS
from labkit.course.labs._teamwork import TEAMWORK

TITLE = "Coalescing"

_FLOATS_PER_SECTOR = 8
_QUAD_FLOATS_PER_REQUEST = 128


def _subtract_dark_cases(rng: np.random.Generator) -> Iterator[Case]:
    # The last needs two blocks of 1,024, whether a thread takes a column or a warp takes a row.
    for height, width in ((1, 1), (3, 5), (33, 17), (9, 257), (1100, 3), (2, 1100), (48, 1536)):
        args = {
            "image": floats(rng, height, width),
            "dark": floats(rng, width),
            "out": Output((height, width)),
        }
        yield Case({"height": height, "width": width}, args, budgeted=height == 48)


def _square_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, grid, block in ((1, 1, 8), (8, 1, 4), (10, 2, 2), (65, 2, 32), (1000, 3, 96), (4096, 2, 128)):
        yield Case({"n": n}, {"a": floats(rng, n), "out": Output(n)}, grid, block, budgeted=n == 4096)


def _energies_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 8, 257, 1025, 8192):
        particles = floats(rng, n, 8)
        particles[:, 6] += 2
        yield Case({"n": n}, {"particles": particles}, budgeted=n == 8192)


def _kinetic_energy(particles: np.ndarray) -> np.ndarray:
    return particles[:, 6] * (particles[:, 3:6] ** 2).sum(axis=1) / 2


def _midway_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 4, 7, 130, 1025, 4096, 65_539):
        args = {"a": floats(rng, n), "b": floats(rng, n), "out": Output(n), "n": np.int32(n)}
        yield Case({"n": n}, args, budgeted=n > 10_000)


EXERCISES = [
    Exercise(
        "06.subtract_dark",
        points=2,
        answer="kernel and launch",
        specification=lambda image, dark: image - dark,
        cases=_subtract_dark_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda height, width: 2 * height * width / _FLOATS_PER_SECTOR,
                slack=1.25,
                advice="A warp's lanes differ in `threadIdx.x`, so let x run along a row, the last index.",
            ),
            Budget(
                "sectors written",
                "global_store_sectors",
                best=lambda height, width: height * width / _FLOATS_PER_SECTOR,
                slack=1.25,
                advice="A sector holds 8 floats, so at least 8 neighbouring lanes must stay in one row.",
            ),
        ],
        hints=[
            "Give each thread one pixel. Which pixels are neighbours in memory: "
            "those of a row, or of a column?",
            "With `x, y = cuda.grid(2)`, the lanes of a warp differ in `x`. So `x` should be the last index.",
            "Use blocks of `(32, 8)` threads, and a grid of (width / 32, height / 8) blocks, "
            "both rounded up.",
        ],
    ),
    Exercise(
        "06.square",
        points=2,
        specification=lambda a: a * a,
        cases=_square_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda n: n / _FLOATS_PER_SECTOR,
                slack=2,
                advice="Each thread walks through neighbouring items, but at any one moment the lanes of a "
                "warp are far apart. It is the lanes that should be neighbours.",
            ),
            Budget(
                "sectors written",
                "global_store_sectors",
                best=lambda n: n / _FLOATS_PER_SECTOR,
                slack=2,
                advice="Writes move whole sectors too. Let neighbouring lanes write neighbouring items.",
            ),
        ],
        hints=[
            "With 10 items and 4 threads, how many items does each thread get, and who does the rest?",
            "On the loop's first turn, which items do threads 0, 1 and 2 read? They should be 0, 1 and 2.",
            "Deal the items out like cards: one grid-stride loop, from lesson 02, mends both faults.",
        ],
    ),
    Exercise(
        "06.energies",
        points=3,
        answer="function",
        language="any",
        specification=_kinetic_energy,
        cases=_energies_cases,
        budgets=[
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda n: 4 * n / _FLOATS_PER_SECTOR,
                slack=2,
                advice="Each field is 32 bytes from the same field of the next particle. "
                "Give the GPU a copy in which each field's values lie side by side.",
            ),
            Budget(
                "bytes copied to the device",
                "bytes_to_device",
                best=lambda n: 16 * n,
                slack=1.1,
                advice="The kernel uses four of the eight fields. Send only those.",
            ),
            Rule(
                lambda outcome: outcome.counters["global_load_bytes"] >= 16 * outcome.case.sizes["n"],
                "the kernel does not read all four fields",
                advice="Let the host rearrange the fields, and leave the arithmetic to the kernel.",
            ),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "No choice of threads can put one field's values side by side. Change the layout on the host.",
            "`particles.T` only swaps the indices, and moves nothing. `np.ascontiguousarray` moves the data.",
            "Send `np.ascontiguousarray(particles[:, 3:7].T)`, and index it as `fields[field, i]`.",
        ],
    ),
    Exercise(
        "06.midway",
        points=3,
        answer="kernel and launch",
        language="cuda",
        specification=lambda a, b: (a + b) / 2,
        cases=_midway_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "load requests",
                "global_load_requests",
                best=lambda n: 2 * n / _QUAD_FLOATS_PER_REQUEST,
                slack=1.25,
                advice="Four reads of a `float` are four requests. Read one `float4` instead.",
            ),
            Budget(
                "store requests",
                "global_store_requests",
                best=lambda n: n / _QUAD_FLOATS_PER_REQUEST,
                slack=1.25,
                advice="Build the four results in one `float4`, and write that.",
            ),
        ],
        hints=[
            "Let thread `i` take items `4 * i` to `4 * i + 3`. "
            "You then need a quarter as many threads, rounded up.",
            "`float4 p = ((const float4*)a)[i];` reads all four, if `4 * i + 3 < n`. "
            "Its parts are `p.x` to `p.w`.",
            "One thread may have only 1 to 3 items left. "
            "In an `else`, let it loop from `4 * i` to `n`, in floats.",
        ],
    ),
]
