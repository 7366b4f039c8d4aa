"""The context, device and driver calls that numba-cuda finds on the virtual GPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numba import cuda
from numba.cuda import api
from numba.cuda.cext import mviewbuf
from numba.cuda.cudadrv import devicearray, devices, driver

from labkit.boards import Board
from labkit.devices.errors import BackendError, CudaError, ErrorCode
from labkit.devices.protocol import Allocation, host_kind
from labkit.devices.session import session
from labkit.devices.virtual import VirtualDevice
from labkit.frontends import leftovers, pointers
from labkit.frontends.host_arrays import Watched
from labkit.frontends.patches import Patches
from labkit.toolchain.sources import caller

_RESULT = driver.binding.CUresult
_P = ParamSpec("_P")
_R = TypeVar("_R")


def _as_driver_errors(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @functools.wraps(function)
    def call(*args: _P.args, **options: _P.kwargs) -> _R:
        try:
            return function(*args, **options)
        except CudaError as error:
            raise driver.CudaAPIError(_RESULT(error.code), f"{error.driver_name}: {error}") from None

    return call


class _Device(driver.Device):
    def __init__(self, device: VirtualDevice) -> None:
        self.id, self.name, self.uuid = 0, device.name, f"GPU-virtual-{device.board.name}"
        self.compute_capability = device.board.compute_capability
        self.__dict__.update(device.attributes())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The virtual GPU has no attribute {name}.")

    def get_primary_context(self) -> _Context:
        return _CONTEXT

    def reset(self) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


class _HostMemory(driver.MemoryPointer, mviewbuf.MemAlloc):
    """Memory that NumPy can wrap and a kernel can address."""

    def __init__(self, allocation: Allocation, owner: Any = None) -> None:
        address = driver.binding.CUdeviceptr(allocation.address)
        device = session.virtual
        super().__init__(
            _CONTEXT, address, allocation.size, finalizer=functools.partial(device.free, allocation)
        )
        self._bufptr_ = self.host_pointer = allocation.address
        self._buflen_ = allocation.size
        self._kept = owner, device.contents(allocation)


class _Context(driver.Context):
    """Its memory has finalisers of its own, so a free never reaches the wrong back end."""

    def __init__(self) -> None:
        self.handle = 0
        self.extras: dict[Any, Any] = {}
        self._devices: dict[Board, _Device] = {}

    @property
    def device(self) -> _Device:
        device = session.virtual
        return self._devices.get(device.board) or self._devices.setdefault(device.board, _Device(device))

    def get_memory_info(self) -> Any:
        return driver.MemoryInfo(*session.virtual.memory_info())

    @_as_driver_errors
    def memalloc(self, size: int) -> Any:
        device = session.virtual
        allocation = device.allocate(size)
        address = driver.binding.CUdeviceptr(allocation.address)
        return driver.MemoryPointer(self, address, size, finalizer=functools.partial(device.free, allocation))

    @_as_driver_errors
    def memallocmanaged(self, size: int, attach_global: bool = True) -> _HostMemory:
        return _HostMemory(session.virtual.allocate(size, "managed", "global" if attach_global else "host"))

    @_as_driver_errors
    def memhostalloc(
        self, size: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> _HostMemory:
        return _HostMemory(session.virtual.allocate(size, host_kind(mapped, wc)))

    @_as_driver_errors
    def mempin(self, owner: Any, pointer: int, size: int, mapped: bool = False) -> _HostMemory:
        return _HostMemory(session.virtual.register(pointers.host_buffer(pointer, size), at=caller()), owner)

    def get_active_blocks_per_multiprocessor(
        self, func: Any, blocksize: int, memsize: int, flags: Any = None
    ) -> int:
        return session.virtual.active_blocks(func.build(), blocksize, memsize)

    def get_max_potential_block_size(self, func: Any, *_: Any, **__: Any) -> tuple[int, int]:
        return _RESULT.CUDA_SUCCESS, func.attrs.maxthreads

    def create_stream(self) -> Any:
        return driver.Stream(driver.binding.CUstream(session.virtual.create_stream()))

    def create_event(self, timing: bool = True) -> Any:
        device = session.virtual
        handle = device.create_event(timing)
        return driver.Event(handle, finalizer=functools.partial(device.destroy_event, handle))

    def defer_cleanup(self) -> Any:
        return contextlib.nullcontext()

    def _nothing_to_do(self) -> None:
        pass

    reset = push = pop = prepare_for_use = _nothing_to_do

    def _needs_hardware(self, *_: Any, **__: Any) -> None:
        raise BackendError("Sharing memory between processes and loading binary modules need a real GPU.")

    get_ipc_handle = open_ipc_handle = create_module_image = create_module_ptx = _needs_hardware


_CONTEXT = _Context()


def _on_device(address: Any, size: int) -> int:
    """Refuse an address of the real GPU, which a copy would take for the host's."""
    if size:
        pointers.allocation_at(int(address))
    return int(address)


def _copier(to_device: bool, from_device: bool) -> Callable[..., None]:
    def copy(target: Any, source: Any, size: int, stream: Any = None) -> None:
        target = _on_device(target, size) if to_device else int(target)
        source = _on_device(source, size) if from_device else int(source)
        pointers.copy(target, source, size, None if stream is None else int(stream))

    return copy


def _memset(target: Any, value: int, size: int, stream: Any = 0) -> None:
    session.virtual.memset(_on_device(target, size), value, size, int(stream), at=caller())


def _address_range(address: int) -> tuple[int, int]:
    allocation = pointers.live_allocation_at(address)
    return allocation.address, allocation.size


def _query_event(event: Any) -> None:
    if not session.virtual.query_event(int(event), at=caller()):
        raise CudaError(ErrorCode.NOT_READY, "The event is not done.")


def _add_callback(stream: Any, callback: Callable[..., None], arg: Any = None) -> None:
    session.virtual.add_callback(lambda: callback(stream, 0, arg), int(stream))


_CALLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("cuMemcpyHtoD", "cuMemcpyHtoDAsync"), _copier(True, False)),
    **dict.fromkeys(("cuMemcpyDtoH", "cuMemcpyDtoHAsync"), _copier(False, True)),
    **dict.fromkeys(("cuMemcpyDtoD", "cuMemcpyDtoDAsync"), _copier(True, True)),
    **dict.fromkeys(("cuMemsetD8", "cuMemsetD8Async"), _memset),
    **dict.fromkeys(("cuProfilerStart", "cuProfilerStop"), lambda: None),
    "cuMemGetAddressRange": _address_range,
    "cuPointerGetAttribute": lambda attribute, pointer: pointer,
    "cuCtxSynchronize": lambda: session.virtual.synchronize(at=caller()),
    "cuStreamSynchronize": lambda stream: session.virtual.synchronize(int(stream), at=caller()),
    "cuStreamWaitEvent": lambda stream, event, flags: session.virtual.wait_event(event, int(stream)),
    "cuEventRecord": lambda event, stream: session.virtual.record_event(event, int(stream)),
    "cuEventSynchronize": lambda event: session.virtual.wait_event(int(event), at=caller()),
    "cuEventQuery": _query_event,
    "cuEventElapsedTime": lambda start, end: session.virtual.elapsed_ms(start, end),
    "cuDeviceGetCount": lambda: 1,
    "cuDriverGetVersion": lambda: 1000 * cuda.runtime.get_version()[0] + 10 * cuda.runtime.get_version()[1],
}


def _core_stream(stream: Any) -> Any:
    if stream and not isinstance(stream, driver.Stream):
        raise TypeError(f"Expected a Stream object or 0, got {type(stream).__name__}")
    return SimpleNamespace(handle=int(stream.handle) if stream else 0)


def _get_context(devnum: int | None) -> _Context:
    if devnum:
        raise IndexError(f"There is no device {devnum}: the virtual GPU is device 0.")
    return _CONTEXT


class _MappedNDArray(Watched, devicearray.MappedNDArray):
    pass


class _ManagedNDArray(Watched, devicearray.ManagedNDArray):
    pass


def _watched(original: Callable[..., np.ndarray], *args: Any, **options: Any) -> np.ndarray:
    return original(*args, **options).view(Watched)


def _copy_to_host(original: Any, array: Any, ary: Any = None, stream: Any = 0) -> np.ndarray:
    __tracebackhide__ = True
    result = original(array, ary, stream)
    source = leftovers.layout(array, driver.device_pointer(array) if array.size else 0)
    return leftovers.copied(source, result, is_callers=ary is not None)


def install(patches: Patches) -> None:
    for name, call in _CALLS.items():
        patches.set(driver.driver, name, _as_driver_errors(call))
    patches.set(driver.Driver, "is_available", True)
    patches.set(driver.driver, "get_device", lambda devnum=0: _get_context(devnum).device)
    patches.set(driver, "_to_core_stream", _core_stream)
    patches.set(driver.Stream, "add_callback", _add_callback)
    patches.set(devices._runtime, "get_or_create_context", _get_context)
    patches.set(devices._runtime, "ensure_context", contextlib.nullcontext)
    patches.set(devices._runtime, "reset", _CONTEXT.reset)
    patches.set(devices._DeviceList, "lst", property(lambda _: [_CONTEXT.device]))
    patches.set(devices._DeviceList, "current", property(lambda _: _CONTEXT.device))
    patches.set(devicearray, "MappedNDArray", _MappedNDArray)
    patches.set(devicearray, "ManagedNDArray", _ManagedNDArray)
    patches.wrap(devicearray.DeviceNDArrayBase, "copy_to_host", _copy_to_host)
    unwatched = api.pinned_array
    patches.wrap(api, "pinned_array", _watched)
    patches.set(cuda, "pinned_array", api.pinned_array)
    patches.alias(unwatched, api.pinned_array)
