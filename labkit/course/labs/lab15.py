"""Sharing one DRAM: managed memory that is safe, and the right kind of memory for the board."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

import labkit
from labkit.core.operation import Operation
from labkit.course.exercise import Budget, Case, Exercise, Output, Rule, floats
from labkit.course.host_code import (
    ENDS_BY_WAITING,
    FROM_KERNELS,
    Camera,
    frames_of,
    kernels_read,
    traffic_budget,
)
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.outcome import Outcome

TITLE = "Unified memory on Tegra"


def _negatives_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, frames in ((1, 1), (5, 2), (257, 3), (2000, 5)):
        camera = Camera(rng.integers(0, 256, (frames, n), np.uint8))
        yield Case({"n": n, "frames": frames}, {"camera": camera}, budgeted=n > 1000)


def _blend_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, count, block in ((1, 1, 32), (5, 3, 32), (33, 40, 32), (257, 64, 128), (4096, 24, 256)):
        args = {
            "frames": floats(rng, count, n),
            "weights": floats(rng, count),
            "out": Output(n),
            "count": np.int32(count),
            "n": np.int32(n),
        }
        yield Case({"n": n, "count": count}, args, -(-n // block), block, budgeted=n > 1000)


def _product_cases(rng: np.random.Generator) -> Iterator[Case]:
    for rows, inner, cols in ((1, 1, 1), (3, 5, 2), (17, 33, 20), (96, 80, 112)):
        args = {"a": floats(rng, rows, inner), "b": floats(rng, inner, cols)}
        yield Case({"rows": rows, "inner": inner, "cols": cols}, args, budgeted=rows > 50)


def _sharpness(camera: Camera) -> np.ndarray:
    frames = frames_of(camera).astype(np.int32)
    around = frames[:, :-2, 1:-1] + frames[:, 2:, 1:-1] + frames[:, 1:-1, :-2] + frames[:, 1:-1, 2:]
    return abs(4 * frames[:, 1:-1, 1:-1] - around).sum(axis=(1, 2))


def _autofocus_cases(rng: np.random.Generator) -> Iterator[Case]:
    for frames, height, width in ((1, 3, 3), (2, 4, 7), (3, 11, 35), (7, 64, 96)):
        camera = Camera(rng.integers(0, 256, (frames, height, width), np.uint8))
        yield Case(
            {"frames": frames, "height": height, "width": width}, {"camera": camera}, budgeted=frames > 5
        )


def _waits_for(wait: Operation, launch: Operation) -> bool:
    return wait.kind == "synchronise" and (
        wait.name == "device" or wait.stream in (0, launch.stream) or wait.start < launch.end <= wait.end
    )


def _keeps_the_gpu_busy(outcome: Outcome) -> bool:
    log = outcome.log
    launches = [at for at, item in enumerate(log) if item.kind == "launch"]
    return not any(
        _waits_for(item, log[first]) for first, second in pairwise(launches) for item in log[first:second]
    )


def _holds_two_frames(outcome: Outcome) -> bool:
    sizes = {part.array.address: part.allocated_bytes for trace in outcome.traces for part in trace.traffic}
    return sum(sizes.values()) < 3 * outcome.case.sizes["height"] * outcome.case.sizes["width"]


EXERCISES = [
    Exercise(
        "15.negatives",
        points=1,
        answer="function",
        board="tx2",
        specification=lambda camera: 255 - frames_of(camera),
        cases=_negatives_cases,
        budgets=[
            Budget(
                "copies",
                "copies",
                best=lambda: 0,
                advice="CPU and GPU share one DRAM here. Keep the frames in managed or mapped memory.",
            ),
            kernels_read(lambda n, frames: n * frames),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "One frame works. What is the GPU doing while the camera writes the second?",
            "On a TX2 the CPU may touch no managed memory during a kernel, not even a buffer that is new.",
            "Read all the frames first and launch afterwards, or call `cuda.synchronize()` inside the loop.",
        ],
    ),
    Exercise(
        "15.blend",
        points=2,
        language="cuda",
        board="agx-xavier",
        specification=lambda frames, weights: weights @ frames,
        cases=_blend_cases,
        atol=1e-5,
        budgets=[
            *TEAMWORK,
            Budget(
                "sectors written",
                "global_store_sectors",
                best=lambda n: n / 8,
                slack=1.1,
                advice="Add up in a local variable, and write `out` once.",
                picture=lambda outcome: labkit.plots.lines(outcome.traces[0], "global_store_sectors"),
            ),
            Budget(
                "sectors read",
                "global_load_sectors",
                best=lambda n, count: n * count / 8,
                slack=1.1,
                advice="Every warp fetches each weight on its own. Let a block fetch them once, "
                "and share them.",
            ),
        ],
        hints=[
            "`out[i] += ...` goes to memory on every turn of the loop. A local variable is a register.",
            "A warp reads 4 sectors of a frame, and a fifth for the weight. "
            "Keep the weights in shared memory.",
            "A block may have fewer threads than there are weights: load with "
            "`for (int k = threadIdx.x; k < count; k += blockDim.x)`. "
            "Put `__syncthreads()` before the guard.",
        ],
    ),
    Exercise(
        "15.product",
        points=3,
        answer="function",
        board="thor",
        specification=lambda a, b: a @ b,
        cases=_product_cases,
        atol=1e-4,
        budgets=[
            traffic_budget(
                best=lambda rows, inner, cols: 4 * (rows * inner + inner * cols + rows * cols),
                slack=1.5,
                advice="The inputs are read many times, so they need memory that Thor's GPU caches, "
                "with no copy. A NumPy array that a kernel is given directly is copied, even if registered. "
                "Copying the result back counts too.",
            ),
            kernels_read(lambda rows, inner, cols: 4 * (rows * inner + inner * cols)),
            ENDS_BY_WAITING,
            Rule(
                lambda outcome: not outcome.unregisters_early,
                "memory is unregistered while the GPU may still be using it",
                advice="Leaving `with cuda.mapped(...)` unregisters the arrays, and CUDA does not promise "
                "that this waits. Call `cuda.synchronize()` inside the block.",
            ),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            'Print `labkit.boards.get("thor").caching`. Which kinds can the CPU reach and the GPU cache?',
            "`a` and `b` are in DRAM already. Registering lets a kernel use them where they lie.",
            "Launch inside `with cuda.mapped(a, b, out) as (d_a, d_b, d_out):`, "
            "and synchronise before it ends.",
        ],
    ),
    Exercise(
        "15.autofocus",
        points=4,
        answer="function",
        board="agx-xavier",
        specification=_sharpness,
        cases=_autofocus_cases,
        budgets=[
            traffic_budget(
                best=lambda frames, height, width: frames * height * width,
                slack=2.2,
                advice="The kernel reads each pixel five times, so keep the frames in managed memory, "
                "uncopied.",
            ),
            Rule(
                _holds_two_frames,
                "it keeps more than two frames in memory",
                advice="A camera never stops. Make two buffers before the loop, and use them in turn.",
            ),
            Rule(
                _keeps_the_gpu_busy,
                "the host waits for each kernel before it launches the next",
                advice="`cuda.synchronize()` waits for every kernel. "
                "Wait only for the one that last used the buffer which you are about to fill.",
            ),
            kernels_read(lambda frames, height, width: frames * (height - 2) * (width - 2)),
            *TEAMWORK,
            FROM_KERNELS,
        ],
        hints=[
            "Use two buffers in turn, so that the camera fills one while the kernel reads the other.",
            "That alone kills the process. Give each buffer a stream, "
            "and tell the driver that no other uses it.",
            'Before the loop, `labkit.attach(buffer, "single", stream)` for each pair. In the loop: '
            "`stream.synchronize()`, `camera.read`, then launch in that stream.",
        ],
    ),
]
