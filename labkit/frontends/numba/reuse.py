"""Work that numba-cuda would do again, with the same outcome."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.cuda import dispatcher
from numba.cuda.cudadrv import devicearray

from labkit.frontends.patches import Patches

_PLAIN = bool, int, float, complex, str, type(None), np.number, np.bool_
#: Whatever these packages define compiles to the same code each time.
_FIXED = "builtins", "math", "cmath", "operator", "_operator", "numpy", "numba"
_ABSENT, _MAY_CHANGE = object(), object()
_types: dict[tuple, Any] = {}


def install(patches: Patches) -> None:
    patches.wrap(dispatcher.CUDADispatcher, "specialize", _specialise)
    patches.wrap(dispatcher.CUDADispatcher, "compile", _compile)
    patches.wrap(vars(devicearray.DeviceNDArrayBase)["_numba_type_"], "func", _type_of)


def _type_of(original: Any, array: Any) -> Any:
    """Working it out for each new array would take a tenth of a small launch's time."""
    if array.dtype.isbuiltin != 1:
        return original(array)
    key = array.dtype, array.ndim, *array.flags.values(), 0 in array.strides, array.size == 0
    return _types.get(key) or _types.setdefault(key, original(array))


def _specialise(original: Any, kernel: Any, *args: Any) -> Any:
    __tracebackhide__ = True
    known = len(kernel.specializations)
    special = original(kernel, *args)
    if len(kernel.specializations) > known:
        special.labkit_constants = list(_constants(special, set()))
    return special


def _compile(original: Any, kernel: Any, signature: Any) -> Any:
    """A launch takes the kernel that `specialize` compiled, if none of its constants can have changed."""
    __tracebackhide__ = True
    capability = dispatcher.get_current_device().compute_capability if kernel.specializations else None
    is_new = isinstance(signature, tuple) and signature not in kernel.overloads and kernel._can_compile
    special = kernel.specializations.get((capability, signature)) if is_new else None
    if special and isinstance(kernel._cache, dispatcher.NullCache) and _is_current(special):
        (compiled,) = special.overloads.values()
        # Each build has its own copy of the variables in what it links.
        if not (compiled.launch_config_sensitive or compiled.library._linking_files):
            kernel.add_overload(compiled, signature)
            return compiled
    return original(kernel, signature)


def _is_current(special: Any) -> bool:
    then, now = getattr(special, "labkit_constants", []), list(_constants(special, set()))
    return len(then) == len(now) and all(a is b is not _MAY_CHANGE for a, b in zip(then, now, strict=True))


def _constants(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """The value, and all that the compiler may read through it."""
    package = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    yield value
    if isinstance(value, dispatcher.CUDADispatcher):
        if value.py_func not in seen:
            seen.add(value.py_func)
            for item in _named_by(value.py_func):
                yield from _constants(item, seen)
    elif type(value) is tuple:
        for item in value:
            yield from _constants(item, seen)
    elif not (
        isinstance(value, _PLAIN) or (_is_fixed(package) and _is_definition(value)) or value is _ABSENT
    ):
        yield _MAY_CHANGE


def _is_fixed(package: Any) -> bool:
    return isinstance(package, str) and package.partition(".")[0] in _FIXED


def _is_definition(value: Any) -> bool:
    """As opposed to data, such as an array."""
    return isinstance(value, ModuleType) or callable(value)


def _named_by(function: FunctionType) -> Iterator[Any]:
    """Its globals, defaults and closure. Names of attributes are looked up too, which does no harm."""
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        yield from (
            function.__globals__.get(name, getattr(builtins, name, _ABSENT)) for name in code.co_names
        )
        pending += [item for item in code.co_consts if isinstance(item, CodeType)]
    yield function.__defaults__
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield _ABSENT
