"""Atomic operations, tickets, private copies, compare-and-swap and fences."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from labkit.course.exercise import Budget, Case, Exercise, Output, Updated, floats
from labkit.course.labs._fences import READER_FENCES
from labkit.course.labs._teamwork import TEAMWORK
from labkit.course.labs._values import HUGE

TITLE = "Atomics"

_GROUPS = 40
_SHARED_WORK = Budget(
    "load requests",
    "global_load_requests",
    best=lambda n: n / 16,
    slack=3,
    advice="Share the items among all the threads, so that each item is read by one of them.",
)


def _peaks_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, groups, block in ((1, 1, 8), (7, 3, 4), (33, 5, 32), (3000, 50, 256)):
        values, sensors = floats(rng, n), rng.integers(0, groups, n, np.int32)
        if n == 33:
            # Sensor 1 reads below -1, sensor 2 far below, sensor 3 only zeros, and sensor 4 nothing.
            sensors = rng.permutation(np.arange(n, dtype=np.int32) % 4)
            values = (values - 3) * np.array([-1, 1, HUGE, 0], np.float32)[sensors]
        args = {
            "values": values,
            "groups": sensors,
            "best": Updated(np.full(groups, -np.inf, np.float32)),
        }
        yield Case({"n": n, "group_count": groups}, args, -(-n // block), block, budgeted=n > 1000)


def _peaks(values: np.ndarray, groups: np.ndarray, best: np.ndarray) -> np.ndarray:
    np.maximum.at(best, groups, values)
    return best


def _positives_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, block in ((1, 8), (6, 4), (33, 32), (40, 32), (50, 32), (3000, 256)):
        values = floats(rng, n)
        values[::3] = np.abs(values[::3])
        values[4::7] = 0  # Zero is not positive.
        if n == 40:  # None is kept.
            values = -np.abs(values)
        if n == 50:  # All are kept, and many are equal.
            values = np.floor(4 * np.abs(values)) + 0.5
        args = {
            "values": values,
            "out": Updated(np.zeros(n, np.float32)),
            "count": Updated(np.zeros(1, np.int32)),
        }
        yield Case({"n": n}, args, -(-n // block), block, budgeted=n > 1000)


def _positives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = values[values > 0]
    return np.pad(kept, (0, values.size - kept.size)), np.array([kept.size])


def _sorted_up_to_the_last_item(out: np.ndarray) -> np.ndarray:
    """The order is free, but a gap among the kept items is a fault."""
    end = np.flatnonzero(out).max(initial=-1) + 1
    return np.concatenate([np.sort(out[:end]), out[end:]])


def _group_totals_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, grid, block in ((1, 1, 64), (65, 2, 64), (500, 3, 32), (12_000, 5, 256)):
        values, groups = floats(rng, n), rng.integers(0, _GROUPS, n, np.int32)
        if n == 65:  # A group whose sum is zero still has a size.
            values[groups == groups[0]] = 0
        args = {
            "values": values,
            "groups": groups,
            "sums": Updated(np.zeros(_GROUPS, np.float32)),
            "sizes": Updated(np.zeros(_GROUPS, np.int32)),
        }
        yield Case({"n": n}, args, grid, block, budgeted=n > 1000)


def _farthest_cases(rng: np.random.Generator) -> Iterator[Case]:
    for n, block, sign in ((1, 8, -1), (5, 4, 1), (33, 32, -1), (64, 32, 1), (300, 96, -1), (2000, 256, 1)):
        # No two sizes are equal, so one answer is right.
        sizes = (rng.permutation(n) + rng.uniform(0.1, 0.9, n)) / 8
        values = sizes * rng.choice([-1, 1], n)
        values[sizes.argmax()] = sign * sizes.max()
        args = {
            "values": values.astype(np.float32),
            "best": Updated(np.zeros(1, np.float32)),
            "n": np.int32(n),
        }
        yield Case({"n": n}, args, -(-n // block), block, budgeted=False)
    values = np.append(floats(rng, 4095), np.float32(-1.5))
    args = {"values": values, "best": Updated(np.zeros(1, np.float32)), "n": np.int32(values.size)}
    yield Case({"n": values.size}, args, 16, 256)


def _relay_cases(rng: np.random.Generator) -> Iterator[Case]:
    small = (1, 1, 8), (2, 4, 4), (1, 33, 32), (7, 10, 32), (40, 1, 16)
    # Only with many teams does a thread that spins for each of them show in the count of atomics.
    # The reader's fence is seen only where there is one block.
    for legs, teams, block in (*small, (4, 64, 256), (601, 3, 128), (6, 400, 32)):
        n = legs * teams
        args = {
            "metres": rng.uniform(100, 400, (legs, teams)).astype(np.float32),
            "speeds": rng.uniform(5, 10, (legs, teams)).astype(np.float32),
            "times": Output((legs, teams)),
            "tickets": Updated(np.zeros(teams, np.int32)),
            "totals": Output(teams),
            "legs": np.int32(legs),
            "teams": np.int32(teams),
        }
        yield Case({"legs": legs, "teams": teams}, args, -(-n // block), block, budgeted=n > 200)


def _relay(metres: np.ndarray, speeds: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
    times = metres / speeds
    return times, None, times.sum(axis=0, dtype=np.float64)


EXERCISES = [
    Exercise(
        "11.peaks",
        points=1,
        specification=_peaks,
        cases=_peaks_cases,
        budgets=[*TEAMWORK, _SHARED_WORK],
        hints=[
            "Thread `i` has one reading, for group `groups[i]`. Can another thread have that group too?",
            "`if value > best[g]: best[g] = value` is a read and then a write. Make it a single step.",
            "`cuda.atomic.max(array, index, value)` keeps the larger of `array[index]` and `value`.",
        ],
    ),
    Exercise(
        "11.keep_positive",
        points=2,
        specification=_positives,
        cases=_positives_cases,
        canonical=_sorted_up_to_the_last_item,
        budgets=[*TEAMWORK, _SHARED_WORK],
        hints=[
            "Two threads add to `count`, and only then does either read it. Which slot does each pick?",
            "Taking a slot and learning which one it was must be one step. What does an atomic return?",
            "`cuda.atomic.add` returns the count from before this thread's addition: 0 for the first.",
        ],
    ),
    Exercise(
        "11.group_totals",
        points=3,
        specification=lambda values, groups: (
            np.bincount(groups, values, _GROUPS),
            np.bincount(groups, minlength=_GROUPS),
        ),
        cases=_group_totals_cases,
        atol=1e-3,
        budgets=[
            *TEAMWORK,
            Budget(
                "global atomics",
                lambda counters: counters["global_atomic_bytes"] / 4,
                best=lambda grid: 2 * _GROUPS * grid,
                slack=2,
                advice="Let each block add up in shared memory, and pass on its 40 sums and 40 sizes once.",
            ),
            _SHARED_WORK,
        ],
        hints=[
            "Give each block its own sums and sizes, in two shared arrays. They do not start at zero.",
            "There are three phases, with a barrier between each two: clear, add up, pass on.",
            "A block may have fewer than 40 threads, so clear and pass on with "
            "`for g in range(cuda.threadIdx.x, GROUPS, cuda.blockDim.x)`.",
        ],
    ),
    Exercise(
        "11.farthest",
        points=3,
        language="cuda",
        specification=lambda values: values[np.abs(values).argmax()],
        cases=_farthest_cases,
        budgets=[*TEAMWORK, _SHARED_WORK],
        hints=[
            "Guess what `*best` holds: 0 will do. If your value is no farther out than that, you are done.",
            "Otherwise ask `swap_if` to swap your guess for your value. It returns what was really there.",
            "If it returns your guess, stop. If not, that is your new guess: compare again, and loop.",
        ],
    ),
    Exercise(
        "11.relay",
        points=3,
        language="cuda",
        specification=_relay,
        cases=_relay_cases,
        rtol=1e-4,
        budgets=[
            *TEAMWORK,
            Budget(
                "bytes read",
                "global_load_bytes",
                best=lambda legs, teams: 12 * legs * teams,
                slack=1.15,
                advice="Work out each time once, and let one thread of each team add up the stored times.",
            ),
            Budget(
                "atomics",
                "atomic_operations",
                best=lambda legs, teams: legs * teams,
                slack=1.5,
                advice="One ticket for each thread is enough, and a time is a plain store. "
                "Let nobody spin: the block that it waits for may not have started.",
            ),
            READER_FENCES,
        ],
        hints=[
            "A fence makes nobody wait. Must the thread of the last leg be the last one to run?",
            "Let each thread take a ticket from its team's counter. Which ticket is a team's last?",
            "Store, `__threadfence()`, and then `if (atomicAdd(&tickets[team], 1) == legs - 1)`. "
            "Inside the `if`, fence again before you read the times.",
        ],
    ),
]
