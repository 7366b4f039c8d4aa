"""Fewer copies, safe asynchronous ones, mapped memory and overlap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Placed, Rule, floats
from labkit.course.host_code import ENDS_BY_WAITING, FROM_KERNELS, Camera, frames_of, kernels_read
from labkit.course.labs._teamwork import MANY_THREADS, NO_REPEATS, TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Pinned memory and streams"


def _diffused(heat: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        heat = (np.roll(heat, 1) + 2 * heat + np.roll(heat, -1)) / 4
    return heat


def _diffuse_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, steps in ((1, 1), (7, 2), (9, 0), (257, 3), (2100, 12)):
        yield Case({"n": n, "steps": steps}, {"heat": floats(rng, n), "steps": steps}, budgeted=steps > 10)


def _exposure_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, frames in ((1, 1), (5, 2), (257, 3), (2000, 7)):
        camera = Camera(floats(rng, frames, n))
        yield Case({"n": n, "frames": frames}, {"camera": camera}, budgeted=frames > 5)


def _lengths_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n in (1, 5, 128, 129, 300, 4099):
        args = {"xyz": floats(rng, n, 3), "out": Output(n), "n": np.int32(n)}
        yield Case({"n": n}, args, -(-n // 128), 128, budgeted=n > 1000)


def _pinned(values: np.ndarray) -> np.ndarray:
    from numba import cuda

    array = cuda.pinned_array_like(values)
    array[...] = values
    return array


def _project_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, cols in ((1, 1), (3, 5), (9, 40), (257, 33), (1027, 160)):
        args = {
            "matrix": Placed(floats(rng, rows, cols), _pinned),
            "vector": Placed(floats(rng, cols), _pinned),
        }
        yield Case({"rows": rows, "cols": cols}, args, budgeted=rows > 1000)


def _uploads_overlap(outcome: Outcome) -> bool:
    launches = [item for item in outcome.log if item.kind == "launch"]
    hidden = sum(
        item.size
        for item in outcome.log
        if item.name == "to device" and any(item.start < run.end and run.start < item.end for run in launches)
    )
    return hidden >= 0.45 * outcome.case.inputs["matrix"].nbytes


EXERCISES = [
    Exercise(
        "10.diffuse",
        points=1,
        answer="function",
        board="t4",
        specification=_diffused,
        cases=_diffuse_cases,
        budgets=[
            Budget(
                "copies",
                "copies",
                best=lambda: 2,
                slack=1.5,
                advice="Each NumPy array given to a kernel is copied there and back. "
                "Keep the data on the device.",
            ),
            Rule(
                lambda outcome: (
                    outcome.counters["migrations"] <= 3
                    and not any(item.uncached > 0.9 * item.size for item in outcome.log)
                ),
                "the data still crosses the link at every step",
                advice="Kernels reach mapped memory over the link. Keep the steps' arrays in device memory.",
            ),
            kernels_read(lambda n, steps: 4 * n * steps),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Run the check and look at its timeline. Which of those copies does the host need?",
            "Make two device arrays before the loop, with `cuda.to_device` and `cuda.device_array_like`.",
            "Swap the two device arrays after each launch, and call `copy_to_host()` once, after the loop.",
        ],
    ),
    Exercise(
        "10.long_exposure",
        points=2,
        answer="function",
        board="t4",
        specification=lambda camera: frames_of(camera).sum(axis=0),
        cases=_exposure_cases,
        atol=1e-5,
        budgets=[
            Budget(
                "pageable copies",
                "pageable_copies",
                best=lambda: 2,
                advice="Keep the frames in pinned memory, and wait for the stream where you must.",
            ),
            kernels_read(lambda n, frames: 4 * n * frames),
            ENDS_BY_WAITING,
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "A call with `stream=` only queues the copy. The CPU touches two buffers too soon.",
            "The camera overwrites `staging` while the last frame may still be on its way out of it.",
            "Call `stream.synchronize()` before each `camera.read`, and again before you return.",
        ],
    ),
    Exercise(
        "10.lengths",
        points=3,
        language="cuda",
        board="t4",
        specification=lambda xyz: np.sqrt((xyz**2).sum(axis=1)),
        cases=_lengths_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda n: 12 * n / 32,
                slack=1.25,
                advice="Let neighbouring threads load neighbouring floats, "
                "and sort them out in shared memory.",
            ),
            Budget(
                "sectors written",
                "global_store_sectors",
                best=lambda n: 4 * n / 32,
                slack=1.25,
                advice="Write each item of `out` once, neighbours side by side.",
            ),
        ],
        hints=[
            "A warp's 32 x values are spread over 12 sectors, and its y and z values over the same 12.",
            "A block needs 384 floats in a row. "
            "Load them into a `__shared__` array in three coalesced steps.",
            "In step `s`, thread `t` loads float `384 * blockIdx.x + 128 * s + t`, if that is below `3 * n`. "
            "After `__syncthreads()`, it uses items `3 * t` to `3 * t + 2` of the tile.",
        ],
    ),
    Exercise(
        "10.project",
        points=4,
        answer="function",
        board="t4",
        specification=lambda matrix, vector: matrix @ vector,
        cases=_project_cases,
        atol=1e-4,
        budgets=[
            Rule(
                _uploads_overlap,
                "less than half of the matrix is uploaded while a kernel runs",
                advice="Cut the rows into chunks, "
                "and queue each chunk's copy and kernel in a stream of its own. "
                "A pageable copy, the default stream or a synchronise inside the "
                "loop puts them back in single file.",
            ),
            Budget(
                "bytes uploaded",
                "bytes_to_device",
                best=lambda rows, cols: 4 * (rows + 1) * cols,
                slack=1.1,
                advice="Each stream needs only its own rows of the matrix.",
            ),
            kernels_read(lambda rows, cols: 4 * rows * cols),
            ENDS_BY_WAITING,
            # Chunks run side by side, so each may be a single block.
            NO_REPEATS,
            MANY_THREADS,
            FROM_KERNELS,
        ],
        hints=[
            "Every chunk needs the whole vector, so upload that first, with a plain blocking copy.",
            "A slice of rows of a pinned array is pinned too. Make the result pinned, "
            "and copy into slices of it.",
            "With `step = (rows + 3) // 4`, loop over `range(0, rows, step)`. Pass the chunk's stream to "
            "`to_device`, to the launch and to `copy_to_host`. Synchronise once, after the loop.",
        ],
    ),
]
