"""The Device protocol: the part of the CUDA API that every GPU answers.

    memory = device.allocate(128)
    device.copy(memory.address, values, 128)
    kernel = device.load(image.ptx).kernel(image)
    device.launch(kernel, LaunchConfig((1, 1, 1), (32, 1, 1)), [memory.address.to_bytes(8, "little")])
    device.copy(values, memory.address, 128)

Addresses, streams and events are integers. `at` is the caller's source line, for findings and the log.
A call that fails raises `CudaError`. Any thread may call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from labkit.core.arrays import Array
from labkit.core.findings import NOWHERE, Location, Triple
from labkit.core.image import KernelImage
from labkit.devices.errors import CudaError, ErrorCode

MemoryKind = Literal["device", "constant", "pinned", "write-combined", "mapped", "registered", "managed"]
#: Who may use managed memory: any kernel, the host, or the kernels of a single stream.
Attachment = Literal["global", "host", "single"]
#: Contiguous bytes of this process.
Buffer = bytes | bytearray | memoryview | np.ndarray

DEFAULT_STREAM = 0
#: CUDA's other handle for the default stream.
LEGACY_STREAM = 1


@dataclass(frozen=True)
class LaunchConfig:
    grid: Triple
    block: Triple
    dynamic_shared_bytes: int = 0
    #: The dynamic shared memory that the kernel has opted in to.
    shared_opt_in: int | None = None
    cooperative: bool = False


class Allocation(Protocol):
    address: int
    size: int
    kind: MemoryKind
    freed: bool


class Kernel(Protocol):
    """A kernel of a loaded module."""

    @property
    def image(self) -> KernelImage: ...

    @property
    def parameter_sizes(self) -> list[int]: ...

    @property
    def registers(self) -> int:
        """For each thread."""

    @property
    def static_shared_bytes(self) -> int: ...

    @property
    def local_bytes(self) -> int: ...

    @property
    def constant_bytes(self) -> int: ...


class Module(Protocol):
    """Loaded PTX. Its variables live as long as it or one of its kernels does."""

    def kernel(self, image: KernelImage) -> Kernel:
        """The kernel called `image.symbol`. The rest of the image words its findings."""

    def variable(self, symbol: str) -> Allocation:
        """A `__device__`, `__constant__` or `__managed__` variable."""


class Device(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def target(self) -> tuple[int, int]:
        """The compute capability to compile for."""

    def attributes(self) -> dict[str, int]:
        """By the driver's names, without CU_DEVICE_ATTRIBUTE_."""

    # Memory.

    def memory_info(self) -> tuple[int, int]:
        """The bytes that can be allocated, and the total."""

    def allocate(self, size: int, kind: MemoryKind = "device", attached: Attachment = "global") -> Allocation:
        """`attached` matters only for managed memory."""

    def register(self, buffer: Buffer, *, at: Location = NOWHERE) -> Allocation:
        """Pin and map memory that the host owns. `free` undoes it."""

    def free(self, allocation: Allocation) -> None:
        """Freeing twice does nothing, so a finaliser may call it."""

    def find(self, address: int) -> Allocation | None:
        """The allocation that an address points into. None for pageable memory."""

    def copy(
        self,
        target: int | Buffer,
        source: int | Buffer,
        size: int,
        stream: int | None = None,
        *,
        rows: int = 1,
        pitches: tuple[int, int] = (0, 0),
        at: Location = NOWHERE,
    ) -> None:
        """Each side is an address in an allocation, or a buffer of pageable memory.

        With no stream it is `cudaMemcpy`, and with one `cudaMemcpyAsync`. A strided copy moves `rows` rows of
        `size` bytes, which start `pitches` bytes apart in the target and in the source.
        """

    def memset(
        self,
        target: int,
        value: int,
        size: int,
        stream: int = DEFAULT_STREAM,
        *,
        rows: int = 1,
        pitch: int = 0,
        at: Location = NOWHERE,
    ) -> None:
        """Set bytes to the low byte of `value`."""

    def attach(
        self, address: int, to: Attachment, stream: int = DEFAULT_STREAM, *, at: Location = NOWHERE
    ) -> None:
        """`cudaStreamAttachMemAsync`, for a whole managed allocation."""

    def prefetch(
        self, address: int, size: int, to_host: bool, stream: int = DEFAULT_STREAM, *, at: Location = NOWHERE
    ) -> None:
        """`cudaMemPrefetchAsync`."""

    # Kernels.

    def load(self, ptx: Sequence[str]) -> Module:
        """Link and load PTX files."""

    def max_threads(self, kernel: Kernel) -> int:
        """The largest block that the kernel's registers and launch bounds allow."""

    def active_blocks(self, kernel: Kernel, threads: int, dynamic_shared_bytes: int = 0) -> int:
        """How many blocks of this size a multiprocessor holds at once."""

    def launch(
        self,
        kernel: Kernel,
        config: LaunchConfig,
        parameters: Sequence[bytes],
        stream: int = DEFAULT_STREAM,
        *,
        arrays: Sequence[Array] = (),
        is_library: bool = False,
        at: Location = NOWHERE,
    ) -> None:
        """`arrays` names the arguments in findings. `is_library` marks a kernel that is not the user's."""

    # Streams and events.

    def create_stream(self, non_blocking: bool = False) -> int:
        """A non-blocking stream and the default stream do not wait for each other."""

    def destroy_stream(self, stream: int) -> None:
        """Its work still finishes."""

    def synchronize(self, stream: int | None = None, *, at: Location = NOWHERE) -> None:
        """Wait for a stream, or with none for the whole device."""

    def query_stream(self, stream: int, *, at: Location = NOWHERE) -> bool:
        """Whether its work has finished."""

    def add_callback(self, callback: Callable[[], object], stream: int = DEFAULT_STREAM) -> None:
        """Call a function after the stream's earlier work and before its later work, on any thread."""

    def create_event(self, timing: bool = True) -> int: ...

    def destroy_event(self, event: int) -> None: ...

    def record_event(self, event: int, stream: int = DEFAULT_STREAM) -> None: ...

    def wait_event(self, event: int, stream: int | None = None, *, at: Location = NOWHERE) -> None:
        """Make a stream wait for the event, or with none the host."""

    def query_event(self, event: int, *, at: Location = NOWHERE) -> bool:
        """Whether the work before it has finished. True if it was never recorded."""

    def elapsed_ms(self, start: int, end: int) -> float:
        """Both events must have timing, be recorded and be done."""


def host_kind(mapped: bool, write_combined: bool) -> MemoryKind:
    """The kind of memory that `cudaHostAlloc` gives for these flags."""
    return "write-combined" if write_combined else "mapped" if mapped else "pinned"


def extent(size: int, rows: int, pitch: int) -> int:
    """The bytes from the first of a strided copy or memset to its last."""
    if min(size, rows) < 0:
        raise CudaError(ErrorCode.INVALID_VALUE, f"A size or a count of rows cannot be {min(size, rows):,}.")
    if rows > 1 and pitch < size:
        raise CudaError(ErrorCode.INVALID_VALUE, f"Rows of {size:,} bytes do not fit a pitch of {pitch:,}.")
    return (rows - 1) * pitch + size if size and rows else 0


def bytes_of(buffer: Buffer, size: int = 0, writable: bool = False) -> np.ndarray:
    """A view of a buffer that must hold at least `size` bytes."""
    data = np.frombuffer(buffer, np.uint8)
    if data.size < size:
        raise CudaError(ErrorCode.INVALID_VALUE, f"{size:,} bytes do not fit a host buffer of {data.size:,}.")
    if writable and not data.flags.writeable:
        raise CudaError(ErrorCode.INVALID_VALUE, "The host buffer is read-only.")
    return data


def fitted(kernel: Kernel, parameters: Sequence[bytes]) -> list[bytes]:
    """Each parameter cut or padded to its declared size. Numba and CuPy pass many as 8 bytes."""
    check_count(kernel, parameters)
    sizes = kernel.parameter_sizes
    return [value[:size].ljust(size, b"\0") for value, size in zip(parameters, sizes, strict=True)]


def check_count(kernel: Kernel, parameters: Sequence[bytes]) -> None:
    if len(parameters) != (count := len(kernel.parameter_sizes)):
        message = f"{kernel.image.name} takes {count} parameters, and the launch gives {len(parameters)}."
        raise CudaError(ErrorCode.INVALID_VALUE, message)
