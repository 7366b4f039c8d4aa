"""A launch's arguments: the parameters' bytes, and the arrays under their names."""

from __future__ import annotations

import contextvars
import ctypes
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from numba.cuda import args as hints
from numba.cuda import dispatcher, types
from numba.cuda.cudadrv import devicearray, driver

from labkit.core.arrays import Array
from labkit.frontends import pointers
from labkit.frontends.patches import Patches


@dataclass(slots=True)
class Call:
    dispatcher: Any
    args: tuple[Any, ...]
    #: The address and the device array of each array argument, by the argument's identity.
    arrays: dict[int, tuple[int, Any]] = field(default_factory=dict)
    #: Whether the arguments have been accepted, or the compiler has refused the kernel.
    is_past_arguments: bool = False


current_call: contextvars.ContextVar[Call] = contextvars.ContextVar("call")


def install(patches: Patches) -> None:
    patches.set(devicearray, "_to_strided_memory_view", _device_view)
    patches.wrap(dispatcher._Kernel, "_prepare_args", _prepare)


def _prepare(
    original: Any, kernel: Any, kind: Any, value: Any, stream: Any, writebacks: Any, fields: list[Any]
) -> None:
    """A plain device array skips numba-cuda's views, which would take a tenth of a small launch's time."""
    __tracebackhide__ = True
    is_plain = type(value) is devicearray.DeviceNDArray and type(kind) is types.Array and value.strides
    if not is_plain or kernel.extensions or not (address := value.device_ctypes_pointer.value):
        return original(kernel, kind, value, stream, writebacks, fields)
    _note(value, address, value)
    fields += 0, 0, value.size, value.dtype.itemsize, address, *value.shape, *value.strides


def _device_view(
    value: Any, stream: Any = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[Any, bool]:
    handle = int(getattr(stream, "handle", stream))
    stream = driver.Stream(driver.binding.CUstream(handle), external=True) if handle else 0
    array, is_copy = devicearray.auto_device(value, stream, copy, user_explicit)
    shim = array._strided_memory_view_shim
    # Holding the array keeps a temporary copy alive until the launch is over.
    view = SimpleNamespace(array=array, **{name: getattr(shim, name) for name in shim.__slots__})
    if view.size and view.ptr is None:
        raise TypeError(
            "a slice or a copy of a mapped or managed array has no GPU address that Numba knows. "
            "Pass the whole array, or a slice of cuda.as_cuda_array(array)"
        )
    _note(value, view.ptr or 0, array)
    return view, is_copy


def _note(value: Any, address: int, array: Any) -> None:
    if array.size:
        pointers.allocation_at(address)
    current_call.get().arrays[id(value)] = address, array


def named_arrays(call: Call, named: Iterable[tuple[str, Any]]) -> list[Array]:
    found = []
    for name, given in named:
        value = given.value if isinstance(given, hints.ArgHint) else given
        if isinstance(value, tuple):
            found += named_arrays(call, ((f"{name}[{at}]", item) for at, item in enumerate(value)))
        elif placed := call.arrays.get(id(value)):
            address, array = placed
            found.append(Array(name, "global", address, array.shape, array.dtype.itemsize, array.strides))
    return found


def packed(fields: Sequence[Any]) -> list[bytes]:
    # Most are plain ints, and are spared the slower test for a ctypes class.
    return [
        bytes(item)
        if type(item) is not int and isinstance(item, ctypes._SimpleCData)
        else (int(item or 0) % 2**64).to_bytes(8, "little")
        for item in fields
    ]
