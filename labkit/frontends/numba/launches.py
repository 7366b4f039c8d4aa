"""Sending numba-cuda's launches to the virtual GPU, and saying what is wrong with those that fail."""

from __future__ import annotations

import contextvars
import inspect
import traceback
from types import SimpleNamespace
from typing import Any

import cuda.core
from numba.cuda import codegen, dispatcher, types
from numba.cuda.core import config as numba_config

from labkit.core.findings import Finding, Kind, Location
from labkit.core.launch_spec import as_triple
from labkit.devices.errors import BackendError, CudaError, UnsupportedKernel
from labkit.devices.protocol import LaunchConfig
from labkit.devices.session import session
from labkit.frontends.numba import marks
from labkit.frontends.numba.arguments import Call, current_call, named_arrays, packed
from labkit.frontends.numba.functions import LinkedSourceError, VirtualFunction, source_of
from labkit.frontends.patches import Patches
from labkit.toolchain import compile_errors, compilers, sources, too_new

_CoreError = getattr(cuda.core, "CUDAError", RuntimeError)


_is_compiling = contextvars.ContextVar("is_compiling", default=False)


def install(patches: Patches) -> None:
    patches.set(codegen.CUDACodeLibrary, "get_cufunc", _function_of)
    patches.set(codegen.CUDACodeLibrary, "_ensure_cc", _compile_target)
    patches.set(dispatcher, "LaunchConfig", SimpleNamespace)
    patches.set(dispatcher, "launch", _launch)
    patches.wrap(codegen.CUDACodeLibrary, "get_asm_str", _assembly)
    patches.wrap(dispatcher._Kernel, "__init__", _compile_kernel)
    patches.wrap(dispatcher._Kernel, "launch", _launch_marked_kernel)
    patches.wrap(dispatcher.CUDADispatcher, "call", _call_kernel)
    patches.wrap(dispatcher.CUDADispatcher, "compile", _compile)
    patches.wrap(dispatcher.CUDADispatcher, "__call__", _call_without_grid)
    patches.wrap(dispatcher.CUDADispatcher, "__getitem__", _configure)
    # A cached launch configuration holds a stream of the back end that made it.
    dispatcher.CUDADispatcher.configure.cache_clear()
    patches.at_undo(dispatcher.CUDADispatcher.configure.cache_clear)


def _compile_target(library: Any, asked: Any) -> Any:
    device = session.virtual
    return device.target if asked in (None, device.board.compute_capability) else asked


def _function_of(library: Any) -> VirtualFunction:
    target = session.virtual.target
    functions = vars(library).setdefault("labkit_functions", {})
    return functions.get(target) or functions.setdefault(target, VirtualFunction(library, target))


def _compile_kernel(original: Any, *args: Any, **options: Any) -> None:
    __tracebackhide__ = True
    token = _is_compiling.set(True)
    try:
        original(*args, **options)
    finally:
        _is_compiling.reset(token)


def _assembly(original: Any, library: Any, cc: Any = None) -> str:
    """A new kernel's PTX is only searched for what to link. Our own build will do, which saves a compile."""
    __tracebackhide__ = True
    if _is_compiling.get() and library._entry_name and cc is None and not numba_config.DUMP_ASSEMBLY:
        return "\n".join(_function_of(library).own_ptx)
    return original(library, cc)


def _report(kind: Kind, kernel: Any, message: str, fix: str) -> None:
    session.virtual.report(
        Finding(kind, "error", message, fix, sources.caller(), kernel=kernel.py_func.__name__)
    )


def _compile(original: Any, kernel: Any, signature: Any) -> Any:
    __tracebackhide__ = True
    try:
        return original(kernel, signature)
    except Exception as error:
        call = current_call.get(None)
        named = zip(_parameter_names(kernel), call.args if call else (), strict=False)
        if lists := [name for name, value in named if isinstance(value, list)]:
            message = f"{lists[0]} is a Python list, and a kernel takes arrays and numbers."
            _report("argument", kernel, message, "Pass np.array(...) of it, or a device array.")
        else:
            name, definition = kernel.py_func.__name__, _definition(kernel)
            session.virtual.report(compile_errors.from_numba(error, name, _places(error), definition))
        if call:
            call.is_past_arguments = True
        raise


def _definition(kernel: Any) -> Location:
    return next((line for line in source_of(kernel.py_func) if "def " in line.text), sources.caller())


def _places(error: Exception) -> list[tuple[str, int]]:
    """Many of the compiler's errors name no line, but the passes that they came through knew one."""
    workers = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = (vars(item).get("loc") for item in (error, *reversed(workers)) if hasattr(item, "__dict__"))
    return [(place.filename, place.line) for place in places if place and getattr(place, "line", None)]


def _call_without_grid(original: Any, kernel: Any, *args: Any, **options: Any) -> Any:
    name = kernel.py_func.__name__
    fix = f"Say how many blocks and threads run it: {name}[blocks, threads](...)."
    _report("launch", kernel, f"{name} is called like a function, with no launch configuration.", fix)
    return original(kernel, *args, **options)


def _configure(original: Any, kernel: Any, configuration: Any) -> Any:
    try:
        return original(kernel, configuration)
    except (TypeError, ValueError) as error:
        fix = "Write kernel[blocks, threads], each an int or a tuple of ints; divide with //, not /."
        _report("launch", kernel, f"The launch configuration {configuration!r} is not valid: {error}.", fix)
        raise


def _call_kernel(original: Any, kernel: Any, args: tuple[Any, ...], configuration: Any) -> None:
    __tracebackhide__ = True
    _check_count(kernel, args)
    token = current_call.set(call := Call(kernel, args))
    try:
        original(kernel, args, configuration)
    except Exception as error:
        if not call.is_past_arguments and not isinstance(error, BackendError | UnsupportedKernel):
            _explain_arguments(kernel, error)
        raise
    finally:
        current_call.reset(token)


def _parameter_names(kernel: Any) -> list[str]:
    return list(inspect.signature(kernel.py_func).parameters)


def _check_count(kernel: Any, args: tuple[Any, ...]) -> None:
    code = kernel.py_func.__code__
    if len(args) != code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
        heading = f"{kernel.py_func.__name__}({', '.join(_parameter_names(kernel))})"
        message = f"{heading} takes {code.co_argcount} arguments, and the launch gives {len(args)}."
        _report("argument", kernel, message, "Pass one value for each parameter, in order.")
        raise TypeError(message)


def _explain_arguments(kernel: Any, error: Exception) -> None:
    fix = "Pass arrays and numbers only, of the declared types if the kernel has a signature."
    if "contiguous" in str(error):
        fix = "Pass np.ascontiguousarray(...), or copy the whole array to the device and slice it there."
    _report(
        "argument",
        kernel,
        f"The arguments cannot be passed: {' '.join(str(error).split())[:300].rstrip('.')}.",
        fix,
    )


def _check_signature(kernel: Any, declared_types: Any, args: tuple[Any, ...]) -> None:
    """With one declared signature Numba checks nothing, and the kernel misreads what it is given."""
    for name, declared, value in zip(_parameter_names(kernel), declared_types, args, strict=False):
        if not isinstance(declared, types.Array) or kernel.extensions:
            continue
        given = kernel.typeof_pyval(value)
        if not isinstance(given, types.Array) or (given.dtype, given.ndim) != (declared.dtype, declared.ndim):
            fix = "Convert it with .astype() or .reshape(), or leave the signature out."
        elif declared.layout not in ("A", given.layout) and not (given.ndim == 1 and given.layout != "A"):
            fix = "Pass a contiguous copy, or declare the parameter with [:] instead of [::1]."
        else:
            continue
        _report(
            "argument",
            kernel,
            f"The signature declares {name} as {declared}, and the launch gives {given}.",
            fix,
        )


def _launch_marked_kernel(original: Any, compiled: Any, args: tuple[Any, ...], *configuration: Any) -> None:
    __tracebackhide__ = True
    kernel = current_call.get().dispatcher
    if kernel.specialized:
        _check_signature(kernel, compiled.argument_types, args)
    if not marks.is_marked(compiled.library):
        if not hasattr(compiled, "labkit_rebuilt"):
            compiled.labkit_rebuilt = dispatcher._Kernel(
                kernel.py_func, compiled.argument_types, **kernel.targetoptions
            )
        compiled = compiled.labkit_rebuilt
    _build(kernel, compiled.library)
    original(compiled, args, *configuration)


def _build(kernel: Any, library: Any) -> None:
    """Numba has accepted the Python by now, but what fails on the way to PTX is a compile error too."""
    __tracebackhide__ = True
    name = kernel.py_func.__name__
    try:
        function = _function_of(library)
        built = function.build(kernel.py_func)
    except (BackendError, UnsupportedKernel):
        raise
    except Exception as error:
        if isinstance(error, LinkedSourceError):
            finding = error.finding(name)
        else:
            message = f"The kernel cannot be built: {' '.join(str(error).split())[:300].rstrip('.')}."
            fix = "Check the files that it links, and any assembly in it."
            finding = Finding("compile", "error", message, fix, _definition(kernel), kernel=name)
        session.virtual.report(finding)
        current_call.get().is_past_arguments = True
        raise
    if refusal := function.refusal(session.virtual.board):
        lines = built.image.line_table
        at = lines.get(refusal.file, {}).get(refusal.line) or _definition(kernel)
        message, fix = f"The kernel cannot be built: {refusal.message}.", too_new.cure(refusal.message)
        session.virtual.report(Finding("compile", "error", message, fix, at, kernel=name))
        current_call.get().is_past_arguments = True
        raise compilers.CompileError(f"{message} {fix}")


def _launch(stream: Any, config: Any, function: VirtualFunction, *values: Any) -> None:
    __tracebackhide__ = True
    call = current_call.get()
    call.is_past_arguments = True
    code = call.dispatcher.py_func.__code__
    named = zip(code.co_varnames[: code.co_argcount], call.args, strict=False)
    is_cooperative = getattr(config, "is_cooperative", getattr(config, "cooperative_launch", False))
    grid, block, shared = as_triple(config.grid), as_triple(config.block), int(config.shmem_size or 0)
    try:
        session.virtual.launch(
            function.build(),
            LaunchConfig(grid, block, shared, cooperative=is_cooperative),
            packed(values),
            int(getattr(stream, "handle", stream)),
            arrays=named_arrays(call, named),
            is_library=sources.is_numba_internal(code.co_filename),
            at=sources.caller(),
        )
    except CudaError as error:
        # cuda.core refuses an empty launch itself, before the driver sees it.
        is_empty = min(*grid, *block) < 1
        raise (ValueError(str(error)) if is_empty else _CoreError(f"{error.driver_name}: {error}")) from None
