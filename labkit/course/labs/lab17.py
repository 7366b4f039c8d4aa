"""A motion detector for a Jetson, within budgets of memory traffic and of heat."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Updated
from labkit.course.host_code import FROM_KERNELS, Camera, frames_of, kernels_read, traffic_budget
from labkit.course.labs._teamwork import MANY_THREADS, NO_REPEATS, TEAMWORK

TITLE = "Jetson capstone"
_BOARD = "orin-nano"


def _pixels(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, np.uint8)


def _learnt(frame: np.ndarray, background: np.ndarray, threshold: int) -> tuple[np.ndarray, np.ndarray]:
    new, old = frame.astype(int), background.astype(int)
    return ((7 * old + new) // 8).astype(np.uint8), (abs(new - old) > threshold).astype(np.uint8)


def _learn_cases(rng: np.random.Generator) -> Iterator[Case]:
    for height, width in ((1, 1), (3, 5), (9, 33), (40, 17), (48, 128)):
        args = {
            "frame": _pixels(rng, height, width),
            "background": Updated(_pixels(rng, height, width)),
            "moving": Output((height, width), np.uint8),
            "threshold": int(rng.integers(50, 90)),
        }
        grid = -(-width // 32), -(-height // 8)
        yield Case({"height": height, "width": width}, args, grid, (32, 8), budgeted=width > 100)


def _too_hot(temperatures: np.ndarray, limit: float) -> np.ndarray:
    # Only a reading outside the band decides anything, and the latest such reading holds.
    decides = (temperatures >= limit) | ((temperatures < limit - 3) & (temperatures != -256))
    latest = np.maximum.accumulate(np.where(decides, np.arange(temperatures.size), -1))
    return (latest >= 0) & (temperatures[latest] >= limit)


def _too_hot_cases(rng: np.random.Generator) -> Iterator[Case]:
    limit = float(rng.integers(55, 80))
    logs = [[], [2.0], [-1.0, 0.0], [1.0, -1.0, -3.0, -3.5, -1.0], [1.0, np.nan, -2.0, -5.0, np.nan, -1.0]]
    for offsets in logs:
        yield Case({"n": len(offsets)}, {"temperatures": limit + np.array(offsets), "limit": limit})
    yield Case(
        {"n": 9}, {"temperatures": np.array([limit, -5, limit, 0, limit, 20, -5, limit, -40]), "limit": limit}
    )
    for n in (12, 300):
        temperatures = limit - 1.5 + np.round(8 * np.sin(np.arange(n) / 2) + rng.normal(0, 2, n)) / 2
        temperatures[rng.random(n) < 0.1] = np.nan
        temperatures[rng.random(n) < 0.1] = -256
        temperatures[:2] = limit + 1, -256
        yield Case({"n": n}, {"temperatures": temperatures, "limit": limit})


def _despeckled(now: np.ndarray, before: np.ndarray, threshold: int) -> np.ndarray:
    moving = abs(now.astype(int) - before) > threshold
    return (np.lib.stride_tricks.sliding_window_view(moving, (3, 3)).sum(axis=(2, 3)) >= 5).astype(np.uint8)


def _despeckle_cases(rng: np.random.Generator) -> Iterator[Case]:
    for height, width in ((1, 1), (3, 5), (17, 33), (41, 18), (96, 128)):
        args = {
            "now": _pixels(rng, height + 2, width + 2),
            "before": _pixels(rng, height + 2, width + 2),
            "out": Output((height, width), np.uint8),
            "threshold": np.int32(rng.integers(65, 85)),
            "width": np.int32(width),
            "height": np.int32(height),
        }
        yield Case({"width": width, "height": height}, args, budgeted=width > 100)


def _changes(camera: Camera, threshold: int) -> np.ndarray:
    return (abs(np.diff(frames_of(camera).astype(int), axis=0)) > threshold).sum(axis=(1, 2))


def _watch_cases(rng: np.random.Generator) -> Iterator[Case]:
    for frames, height, width in ((2, 1, 1), (1, 2, 3), (3, 3, 5), (4, 9, 33), (6, 64, 128)):
        video = _pixels(rng, frames, height, width)
        if frames == 4:  # Nothing moves between the last two.
            video[3] = video[2]
        args = {"camera": Camera(video), "threshold": int(rng.integers(50, 90))}
        yield Case({"frames": frames, "height": height, "width": width}, args, budgeted=frames > 5)


EXERCISES = [
    Exercise(
        "17.learn",
        points=2,
        board=_BOARD,
        specification=_learnt,
        cases=_learn_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda height, width: 2 * height * width / 32,
                slack=1.25,
                advice="Load each of the two pixels once, into a variable, with x running along the row.",
            ),
        ],
        hints=[
            "Take `x, y = cuda.grid(2)`, guard both, and load the two pixels into variables.",
            "Unsigned numbers wrap round below zero. Convert with `int32(...)` before you subtract.",
            "Compare with the old background, and only then store `(7 * old + new) // 8`.",
        ],
    ),
    Exercise(
        "17.too_hot",
        points=2,
        answer="function",
        must_launch=False,
        board=_BOARD,
        specification=_too_hot,
        cases=_too_hot_cases,
        hints=[
            "Between `limit - 3` and `limit`, the answer is whatever it was a reading ago.",
            "Every comparison with NaN is false, and -256 is no temperature. "
            "Neither may switch the alarm off.",
            "Set `on = True` at or above the limit, and `on = False` if `-256 < t < limit - 3`. "
            "Else leave it.",
        ],
    ),
    Exercise(
        "17.despeckle",
        points=3,
        answer="kernel and launch",
        language="cuda",
        board=_BOARD,
        specification=_despeckled,
        cases=_despeckle_cases,
        budgets=[
            *TEAMWORK,
            Budget(
                "bytes read",
                "global_load_bytes",
                best=lambda width, height: 2 * (width + 2) * (height + 2),
                slack=1.6,
                advice="Nine threads each work out whether a pixel moved. Do it once, into a shared tile.",
            ),
        ],
        hints=[
            "A block of 32 x 8 results needs 34 x 10 pixels. Keep in shared memory whether each has moved.",
            "The tile has more cells than the block has threads, so fill it in a loop that steps by 256.",
            "Rows of the inputs are `width + 2` long. Guard the loads, call `__syncthreads()` outside every "
            "guard, then add up nine cells.",
        ],
    ),
    Exercise(
        "17.watch",
        points=5,
        answer="function",
        language="any",
        must_launch=False,
        board=_BOARD,
        specification=_changes,
        cases=_watch_cases,
        budgets=[
            # A frame is small enough for one block to count it, with a single total.
            NO_REPEATS,
            MANY_THREADS,
            traffic_budget(
                best=lambda frames, height, width: 2 * (frames - 1) * height * width,
                slack=1.25,
                advice="Copy no frame, and store nothing between the stages: "
                "one kernel can compare and count.",
            ),
            Budget(
                "global atomics",
                # The first includes those on shared memory, and the second counts a 64-bit one twice.
                lambda counters: min(counters["atomic_operations"], counters["global_atomic_bytes"] / 4),
                best=lambda frames, height, width: (frames - 1) * height * width / 16,
                advice="Count within the thread, the warp or the block first, and add that to the total.",
            ),
            kernels_read(lambda frames, height, width: frames * height * width),
            FROM_KERNELS,
        ],
        hints=[
            "Let the camera write into two managed or mapped buffers in turn: this frame, "
            "and the one before.",
            "Write one kernel that reads both, and adds its count to `counts[k]`, a device array of zeros.",
            "Count a block's pixels in shared memory, as in lesson 11, or with "
            "`cuda.syncthreads_count(int32(moved))`, and let one thread add that. "
            "Synchronise before the camera overwrites a buffer.",
        ],
    ),
]
