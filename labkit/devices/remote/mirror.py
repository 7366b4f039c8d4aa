"""The board's copy of what its virtual twin holds: arrays, modules, streams and events.

The twin's bytes are the ones that count. So a link that drops loses nothing.
"""

from __future__ import annotations

import hashlib
import re
import struct
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from labkit.core.image import CudaSource, ParameterType
from labkit.devices.errors import CudaError
from labkit.devices.protocol import DEFAULT_STREAM, LEGACY_STREAM, LaunchConfig, fitted
from labkit.devices.remote import device, failures, recipes
from labkit.devices.remote.device import Place, RemoteDevice, copying
from labkit.devices.remote.failures import ManagedIsOff, NotForBoard
from labkit.devices.remote.helper import CLOCKS, Op, Step, When
from labkit.devices.virtual import VirtualContext, VirtualKernel, VirtualModule
from labkit.toolchain.nvcc.installation import BuildFailed, ToolchainError
from labkit.vgpu.memory import Allocation

#: The bytes that each of the twin's allocations is to have on the board.
Contents = dict[Allocation, np.ndarray]

_CHUNK = 8 << 20
_SAMPLE = 4096
_MALLOC = re.compile(r"^\.extern \.func .* malloc$", re.MULTILINE)
_POINTERS = "its memory holds pointers, which would mean nothing on the board, or numbers that look like them"
_NARROW = "long or size_t, which has 32 bits on the board (long long has 64)"
_MANAGED = "it uses managed memory, and LABKIT_MANAGED is off"
_TEXTURE_OPCODES = {"tex", "tld4", "txq", "suld", "sust", "suq"}


def period_of(data: np.ndarray) -> int:
    """How many bytes are enough to send, if the rest only repeat them. A gigabyte of test data often does."""
    head = data[:_CHUNK].tobytes()
    period = head.find(head[:_SAMPLE], _SAMPLE)
    if period < 0:
        return data.size
    pairs = (
        (data[period:][at : at + _CHUNK], data[:-period][at : at + _CHUNK])
        for at in range(0, data.size, _CHUNK)
    )
    return period if all(np.array_equal(*pair) for pair in pairs) else data.size


def _require_same_meaning(value: bytes, type_: ParameterType, size_there: int, is_narrow_there: bool) -> None:
    """On a 32-bit board a pointer, a long and a size_t are the low half of ours."""
    is_long = type_.kind in "iu" and type_.size == 8
    if type_.is_pointer:
        if is_long and is_narrow_there:
            raise NotForBoard(f"it takes an array of {_NARROW}")
    elif is_long and size_there == 4:
        low, whole = (int.from_bytes(part, "little", signed=type_.kind == "i") for part in (value[:4], value))
        if low != whole:
            raise NotForBoard(f"{whole:,} does not fit {_NARROW}")
    elif len(value) != size_there:
        raise NotForBoard("a struct among its parameters has another layout on the board")


def require_nameable(kernel: VirtualKernel) -> None:
    """A variable that the board is not sent starts out the same there, and must stay so."""
    named = cast(CudaSource, kernel.image.cuda_source).variables
    for symbol, variable in kernel.module.data_variables.items():
        if symbol not in named and kernel.module.has_changed(symbol):
            name = cast(Allocation, variable).name
            raise NotForBoard(f"its variable {name} changes, and only plain globals are sent to the board")


def _sending(target: device.Allocation, data: np.ndarray) -> Iterator[Step]:
    done = period_of(data)
    for at in range(0, done, _CHUNK):
        part = data[at : min(at + _CHUNK, done)]
        yield copying(target.at(at), Place(), part.size, data=part.tobytes())
    while done < data.size:
        yield copying(target.at(done), target.at(0), min(done, data.size - done))
        done *= 2


class Mirror:
    def __init__(self, gpu: RemoteDevice, context: VirtualContext) -> None:
        self.gpu, self._context = gpu, context
        #: By the twin's allocation, or by the address and size of pageable memory.
        self._arrays: dict[Allocation | tuple[int, int], device.Allocation] = {}
        self._variables: weakref.WeakKeyDictionary[Allocation, device.Allocation] = (
            weakref.WeakKeyDictionary()
        )
        #: Of the bytes that the board is known to have.
        self._digests: weakref.WeakKeyDictionary[Allocation, bytes] = weakref.WeakKeyDictionary()
        self._modules: weakref.WeakKeyDictionary[VirtualModule, dict[str, device.Module | str]] = (
            weakref.WeakKeyDictionary()
        )
        self._streams = {DEFAULT_STREAM: DEFAULT_STREAM, LEGACY_STREAM: DEFAULT_STREAM}
        self._events: dict[int, int] = {}
        #: The board's non-blocking streams that the work in hand uses, and an event for each.
        self._unordered: dict[int, int] = {}
        self._pageable: list[Step] = []
        self._cublas = 0

    def prune(self) -> None:
        """Free what the twin has freed, and all pageable memory."""
        self._pageable.clear()
        self._unordered.clear()
        for key in [key for key in self._arrays if isinstance(key, tuple) or key.freed]:
            self.gpu.free(self._arrays.pop(key))

    def _copy_of(self, allocation: Allocation) -> device.Allocation:
        if allocation.name:
            if allocation not in self._variables:
                raise NotForBoard(f"it reaches the variable {allocation.name} from outside its module")
            return self._variables[allocation]
        if allocation not in self._arrays:
            self._arrays[allocation] = self._allocate(allocation.size, allocation.kind)
        return self._arrays[allocation]

    def _allocate(self, size: int, kind: Any) -> device.Allocation:
        try:
            return self.gpu.allocate(size, kind)
        except ManagedIsOff:
            raise NotForBoard(_MANAGED) from None

    def place(self, side: int | np.ndarray, used: Contents) -> Place:
        """Of one of the twin's addresses, or of pageable bytes. `used` gets the allocation."""
        if isinstance(side, np.ndarray):
            if (key := (side.ctypes.data, side.size)) not in self._arrays:
                self._arrays[key] = self._allocate(side.size, "pageable")
                self._pageable += _sending(self._arrays[key], side)
            return self._arrays[key].at(0)
        copy, offset = self._locate(side, used)
        return copy.at(offset)

    def _locate(self, address: int, used: Contents) -> tuple[device.Allocation, int]:
        allocation = self._context.memory.find(address)
        if allocation is None or allocation.freed:
            raise NotForBoard("it is given memory that has been freed")
        used[allocation] = allocation.data
        return self._copy_of(allocation), address - allocation.address

    def stream(self, handle: int) -> int:
        if handle not in self._streams:
            self._streams[handle] = self.gpu.create_stream(self._context.stream(handle)[1])
        if self._streams[handle] != DEFAULT_STREAM and self._context.stream(handle)[1]:
            self._unordered[self._streams[handle]] = self.event(-handle)
        return self._streams[handle]

    def event(self, handle: int) -> int:
        if handle not in self._events:
            self._events[handle] = self.gpu.create_event(timing=False)
        return self._events[handle]

    def _module(self, kernel: VirtualKernel, source: CudaSource) -> device.Module:
        """All of the source, or if that does not build, this kernel alone."""
        built, symbol = self._modules.setdefault(kernel.module, {}), kernel.image.symbol
        if "" not in built:
            built[""] = self._build(source)
        if isinstance(built[""], str) and len(source.kernels) > 1 and symbol not in built:
            built[symbol] = self._build(source.with_only(symbol))
        if isinstance(module := built.get(symbol, built[""]), str):
            raise NotForBoard(module)
        return module

    def _build(self, source: CudaSource) -> device.Module | str:
        try:
            return self.gpu.build(source)
        except (BuildFailed, ToolchainError) as error:
            return f"the board's nvcc says: {failures.first_error(str(error))}"
        except ManagedIsOff:
            raise NotForBoard(_MANAGED) from None

    def launching(
        self,
        kernel: VirtualKernel,
        config: LaunchConfig,
        parameters: Sequence[bytes],
        stream: int,
        used: Contents,
    ) -> Step:
        source = kernel.image.cuda_source
        if source is None:
            raise NotForBoard("it was generated or loaded ready-built, so there is no source to send")
        if kernel.image.symbol not in source.kernels:
            raise NotForBoard('it is neither extern "C" nor among the name_expressions')
        if _MALLOC.search(kernel.image.ptx[0]):
            raise NotForBoard("it calls malloc, and the board's heap cannot be kept equal to the twin's")
        if any(item.opcode in _TEXTURE_OPCODES for item in kernel.loaded.program.instructions):
            raise NotForBoard("it uses a texture or a surface, which only the twin has")
        require_nameable(kernel)
        module = self._module(kernel, source)
        for symbol in source.variables:
            if (variable := cast(Allocation, kernel.module.data_variables.get(symbol))) is None:
                raise NotForBoard(_POINTERS)
            self._variables[variable], used[variable] = module.variable(symbol), variable.data
        built = module.kernel(kernel.image)
        values, types = fitted(kernel, parameters), source.parameters[kernel.image.symbol]
        for described in zip(values, types, built.parameter_sizes, built.is_narrow, strict=True):
            _require_same_meaning(*described)
        values = [self._translated(value, type_, used) for value, type_ in zip(values, types, strict=True)]
        return built.launching(config, values, self.stream(stream))

    def _translated(self, value: bytes, type_: ParameterType, used: Contents) -> bytes:
        """With the board's addresses for the twin's. A number stays as it is, or stays here."""
        words, memory = np.frombuffer(value, np.uint64, len(value) // 8).tolist(), self._context.memory
        for index, word in enumerate(words):
            # The end of a range is one past its last byte.
            if not (found := memory.find(word) or memory.find(word - 1)):
                continue
            is_inside = not found.freed and 0 <= word - found.address <= found.size
            if type_.is_pointer or (is_inside and type_.kind == "?"):
                copy, _ = self._locate(found.address, used)
                words[index] = (copy.address + word - found.address) % 2**64
            elif type_.kind == "?" or (is_inside and type_.kind in "iu" and type_.size == 8):
                raise NotForBoard(f"the value {word:#x} among its arguments may be a number or an address")
        return np.array(words, np.uint64).tobytes() + value[8 * len(words) :]

    def require_no_addresses(self, contents: Iterable[np.ndarray]) -> None:
        """A parameter can be translated. A word in memory that only looks like an address cannot."""
        live = [item for item in self._context.memory.allocations if not item.freed]
        starts, ends = np.array(
            sorted((item.address, item.address + item.size) for item in live) or [(1, 0)], np.uint64
        ).T
        for data in contents:
            words = np.frombuffer(data, np.uint64, period_of(data) // 8)
            words = words[(words >= starts[0]) & (words <= ends.max())]
            if (words <= ends[np.searchsorted(starts, words, "right") - 1]).any():
                raise NotForBoard(_POINTERS)

    def multiplying(self, addresses: Sequence[int], shape: Sequence[int], used: Contents) -> Step:
        if not self._cublas:
            host = self.gpu.host
            try:
                self._cublas = self.gpu.open(recipes.cublas(host.compiler, host.facts.get("cublas", "")))
            except (BuildFailed, CudaError) as error:
                raise NotForBoard(
                    f"the board's cuBLAS is of no use: {failures.first_error(str(error))}"
                ) from None
        places = [self.place(address, used).address for address in addresses]
        return Step(Op.ASK_MODULE, (self._cublas, 0, 0, 0, *places, *shape))

    def _uploads(self, contents: Contents) -> list[Step]:
        steps, self._pageable = self._pageable, []
        for allocation, data in contents.items():
            is_blank = allocation.written is not None and not allocation.written.any()
            # Two modules of one source share their variables there.
            known = None if allocation.name else self._digests.pop(allocation, None)
            if not is_blank and (known is None or known != hashlib.sha1(data.data).digest()):
                steps += _sending(self._copy_of(allocation), data)
        return steps

    def _enclosed(self, steps: Sequence[Step]) -> list[Step]:
        """The clock's events are in the default stream, which a non-blocking one does not wait for."""
        fork, join = [], []
        for stream, event in self._unordered.items():
            fork += [Step(Op.RECORD_EVENT, (event, DEFAULT_STREAM)), Step(Op.WAIT_EVENT, (event, stream))]
            join += [Step(Op.RECORD_EVENT, (event, stream)), Step(Op.WAIT_EVENT, (event, DEFAULT_STREAM))]
        return [*fork, *steps, *join]

    def sample(
        self,
        contents: Contents,
        steps: Mapping[When, Sequence[Step]],
        clock: str,
        counts: tuple[int, int, int] = (0, 1, 1),
        seconds: float = 0,
        fetched: Sequence[Allocation] = (),
    ) -> list[float]:
        """Send the contents, time the steps, and bring `fetched` back, all in one round trip.

        `counts` are the warm-ups, the fewest samples and the most. Past the fewest, it stops after `seconds`.
        """
        steps = {**steps, When.TIMED: self._enclosed(steps[When.TIMED])}
        kept = [step._replace(when=when) for when, items in steps.items() for step in items]
        timing = Step(Op.TIME, (CLOCKS.index(clock), *counts, round(1e6 * seconds)))
        downloads = [copying(Place(), self._copy_of(item).at(0), item.size) for item in fetched if item.size]
        reply = memoryview(self.gpu.ask([*self._uploads(contents), *kept, timing, *downloads]))
        for item in reversed(fetched):
            reply, data = reply[: len(reply) - item.size], reply[len(reply) - item.size :]
            item.data[:], self._digests[item] = np.frombuffer(data, np.uint8), hashlib.sha1(data).digest()
        return [time for (time,) in struct.iter_unpack("<d", reply)]
