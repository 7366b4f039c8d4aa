"""Running an answer on one case, always on a fresh virtual GPU, whatever the environment asks for."""

from __future__ import annotations

import contextlib
import inspect
import io
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from labkit import boards
from labkit.core.findings import Location
from labkit.core.trace import Trace
from labkit.course.cpp import source
from labkit.course.cpp.runner import Runner
from labkit.course.exercise import Case, Exercise, Placed
from labkit.course.host_code import FROM_KERNELS
from labkit.course.judging import judge_outputs
from labkit.course.outcome import Crash, Outcome, Unusable
from labkit.course.poison import fresh_arguments
from labkit.devices.protocol import Allocation
from labkit.devices.session import session
from labkit.devices.settings import Settings
from labkit.devices.virtual import VirtualDevice
from labkit.frontends.numba import is_kernel
from labkit.runtime import backends
from labkit.runtime.tracing import KEPT, is_cuda_c, launch_on
from labkit.toolchain import sources

_MEMORY_BYTES = 2**30
_MOST_LAUNCHES = 500
_KERNELS = {"numba": "a @cuda.jit kernel", "cuda": "a cp.RawKernel", "any": "a kernel"}
Prepare = Callable[[VirtualDevice], None]


class _CheckedDevice(VirtualDevice):
    skips_kernels = unregisters_early = False
    _skipped = 0

    def launch(self, *args: Any, **options: Any) -> None:
        __tracebackhide__ = True
        if not self.skips_kernels or options.get("is_library"):
            return super().launch(*args, **options)
        self._skipped += 1
        if self._skipped > _MOST_LAUNCHES:
            raise Unusable("The answer's loop waits for a kernel's result.")

    def free(self, allocation: Allocation) -> None:
        if allocation.kind == "registered" and self.in_flight(allocation):
            self.unregisters_early = True
        super().free(allocation)


def runner(
    exercise: Exercise, answer: Any, launch: Any, seed: int, prepare: Prepare = lambda gpu: None
) -> Callable[[Case], Outcome]:
    """Return what runs this answer on a case. Raises Unusable for the wrong kind of answer.

    `prepare` gets the GPU of an answer in Python, before it runs.
    """
    if exercise.is_cpp:
        return Runner(exercise, source_of(exercise, answer, launch), seed)
    _require_right_kind(exercise, answer, launch)
    if exercise.answer == "function":
        return lambda case: _try_function(exercise, case, answer, seed, prepare)
    return lambda case: _run_kernel(exercise, case, answer, launch, seed, prepare)


def source_of(exercise: Exercise, answer: Any, launch: Any) -> source.Source:
    """For an exercise in C++."""
    if launch is not None:
        raise Unusable("This exercise takes no `launch=`.")
    return source.of(answer, exercise.variable)


def _language(answer: Any) -> str | None:
    if is_kernel(answer):
        return "numba"
    return "cuda" if is_cuda_c(answer) else None


def _require_right_kind(exercise: Exercise, answer: Any, launch: Any) -> None:
    language = _language(answer)
    given = _KERNELS[language] if language else "None" if answer is None else f"a {type(answer).__name__}"
    if exercise.answer == "function":
        if language or not callable(answer):
            raise Unusable(f"The answer should be a plain Python function, and is {given}.")
    elif language is None or exercise.language not in (language, "any"):
        advice = ""
        if inspect.isfunction(answer) and exercise.language != "cuda":
            advice = " Put @cuda.jit on the line above its `def`."
        elif isinstance(answer, str):
            advice = f' Wrap the source: cp.RawKernel(source, "{exercise.variable}").'
        raise Unusable(f"The answer should be {_KERNELS[exercise.language]}, and is {given}.{advice}")
    if exercise.answer == "kernel and launch" and not callable(launch):
        raise Unusable("Give your launch function too, as `launch=`, without calling it.")
    if exercise.answer != "kernel and launch" and launch is not None:
        raise Unusable("This exercise takes no `launch=`.")


@contextlib.contextmanager
def watched(exercise: Exercise, outcome: Outcome, seed: int) -> Iterator[_CheckedDevice]:
    """Run a block on the exercise's board, and put its findings, traces and any exception in `outcome`."""
    limits = exercise.runaway, session.context.used_bytes + _MEMORY_BYTES
    settings = Settings("virtual", None, True, seed, *limits, honours_waivers=exercise.allows_benign_races)
    gpu = cast(
        _CheckedDevice, backends.virtual_device(outcome.board, settings, keep=KEPT, kind=_CheckedDevice)
    )
    gpu.is_exclusive = True

    def stop_endless_work(trace: Trace) -> None:
        if not trace.completed:
            raise Unusable("A launch did not finish.")
        if len(gpu.traces) > _MOST_LAUNCHES:
            raise Unusable(f"The answer was stopped after {_MOST_LAUNCHES} launches. Does its loop end?")

    if exercise.answer == "function":
        gpu.on_launch = stop_endless_work
    printed = io.StringIO()
    with backends.using(gpu), contextlib.redirect_stdout(printed), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield gpu
        except Unusable as error:
            outcome.crash = Crash(str(error))
        except (Exception, SystemExit) as error:
            first_line = next(iter(str(error).strip().splitlines()), "")
            raised = f"{type(error).__name__}: {first_line}".rstrip(": ")
            stop = "" if raised.endswith((".", "?", "!")) else "."
            outcome.crash = Crash(f"Your code raised {raised}{stop}", _own_line(error))
    outcome.findings, outcome.traces, outcome.printed = gpu.findings, gpu.traces, printed.getvalue()


def _own_line(error: BaseException) -> Location | None:
    """The innermost line of the traceback that is in the student's file or cell."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]
    return sources.line_of(*frames[-1]) if frames else None


def _run_kernel(
    exercise: Exercise, case: Case, kernel: Any, launch: Any, seed: int, prepare: Prepare
) -> Outcome:
    outcome, arguments = Outcome(case, boards.get(exercise.board)), fresh_arguments(case)
    with watched(exercise, outcome, seed) as gpu:
        prepare(gpu)
        grid, block, shared = launch_shape(case, launch)
        launch_on(gpu, kernel, grid, block, tuple(arguments.values()), shared)
    outcome.arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    return outcome


def launch_shape(case: Case, launch: Callable[..., Any] | None) -> tuple[Any, Any, int]:
    """The grid, the block and the dynamic shared bytes: the case's own, or else the student's."""
    if launch is None:
        return case.grid, case.block, case.shared
    shape = launch(*case.sizes.values())
    if not isinstance(shape, tuple | list) or len(shape) not in (2, 3):
        raise Unusable(f"Your launch function should return (blocks, threads), and returned {shape!r:.80}.")
    return shape[0], shape[1], shape[2] if len(shape) == 3 else case.shared


def _try_function(
    exercise: Exercise, case: Case, function: Callable[..., Any], seed: int, prepare: Prepare
) -> Outcome:
    outcome = _run_function(exercise, case, function, seed, prepare)
    if FROM_KERNELS in exercise.budgets and case.budgeted and outcome.traces and not outcome.crash:
        # On other values, since a buffer that the answer keeps would still hold the results for these.
        *_, other = (other for other in exercise.make_cases(seed + 1) if other.budgeted)
        hollow = _run_function(exercise, other, function, seed, _skip_kernels)
        outcome.is_right_without_kernels = not (hollow.crash or judge_outputs(exercise, hollow))
    return outcome


def _skip_kernels(gpu: _CheckedDevice) -> None:
    gpu.skips_kernels = True


def _run_function(
    exercise: Exercise,
    case: Case,
    function: Callable[..., Any],
    seed: int,
    prepare: Callable[[_CheckedDevice], None],
) -> Outcome:
    outcome, arguments = Outcome(case, boards.get(exercise.board)), fresh_arguments(case)
    with watched(exercise, outcome, seed) as gpu:
        prepare(gpu)
        for name, value in case.args.items():
            if isinstance(value, Placed):
                arguments[name] = value.place(arguments[name])
        gpu.log.clear()
        try:
            returned = function(*arguments.values())
        finally:
            outcome.log, outcome.unregisters_early = list(gpu.log), gpu.unregisters_early
        # Read as the caller would, so that a result which the GPU may still be writing gives a finding.
        outcome.returned = _read(returned)
        gpu.synchronize(at=sources.caller())
        outcome.arrays = {name: _to_host(value) for name, value in arguments.items() if _is_array(value)}
    return outcome


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__cuda_array_interface__")


def _read(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_read, result))
    if isinstance(result, np.ndarray):
        return np.asarray(result.copy())
    if _is_array(result):
        raise Unusable("The result is still on the device. Copy it back, and return the NumPy array.")
    return result


def _to_host(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return np.array(array)
    return array.copy_to_host() if hasattr(array, "copy_to_host") else array.get()
