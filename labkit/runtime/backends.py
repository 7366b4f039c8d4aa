"""Choosing between the real GPU and the virtual one, and switching."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from labkit import boards
from labkit._support.notebook import in_notebook, shell
from labkit.core.findings import Finding
from labkit.devices import settings
from labkit.devices.errors import BackendError
from labkit.devices.local import LocalDevice
from labkit.devices.remote.host import reach
from labkit.devices.remote.twin import Twin
from labkit.devices.session import session
from labkit.devices.virtual import VirtualDevice
from labkit.display import advice, findings, progress
from labkit.frontends import numba
from labkit.frontends.cupy import namespace
from labkit.frontends.switch import switch
from labkit.runtime import cell_magic, children

_UNBUFFERED = 2
_starting = threading.RLock()


@dataclass(frozen=True)
class Backend:
    """Where launches go."""

    is_virtual: bool
    #: The card's name, or the virtual board's title.
    name: str
    board: boards.Board | None
    #: Why it is the virtual GPU.
    reason: str = ""
    #: False where LABKIT_MANAGED=off keeps managed memory off a real GPU.
    allows_managed: bool = True
    #: Where a virtual board is a remote board's twin: what that is, and its name for ssh.
    remote: str = ""

    def __str__(self) -> str:
        if self.remote:
            return (
                f"labkit: CUDA C runs on {self.remote}. "
                f"Numba kernels, findings and counters come from a virtual {self.name}."
            )
        return (
            f"labkit: using a virtual {self.name} ({self.reason})."
            if self.is_virtual
            else f"labkit: using the {self.name}."
        )

    def _ipython_display_(self) -> None:
        """`start` has already said it."""


def start() -> Backend:
    """Pick the real GPU if there is one and the virtual GPU if not, and say which.

    `from numba import cuda` and `import cupy` then work either way. A second call changes nothing.
    """
    chosen = backend()
    if chosen.is_virtual:
        session.virtual.warm_up()
    if shell():
        cell_magic.register(shell())
    print(chosen)
    return chosen


def started() -> Backend | None:
    """What `start` chose, if it has run."""
    device = session.default
    if isinstance(device, Twin):
        remote = (
            f"{'a stand-in for a' if device.is_stand_in else 'your'} {device.title} ({device.host.target})"
        )
        return Backend(True, device.board.title, device.board, session.reason, remote=remote)
    if isinstance(device, VirtualDevice):
        return Backend(True, device.board.title, device.board, session.reason)
    if isinstance(device, LocalDevice):
        return Backend(False, numba.real_gpu()[0], None, allows_managed=device.allows_managed)
    return None


def backend() -> Backend:
    """The back end in use just now. It is started, silently, if none has been."""
    if device := session.override:
        return Backend(True, device.board.title, device.board, "labkit.virtual() asks for it")
    with _starting:
        while (chosen := started()) is None:
            _choose()
    return chosen


def _choose() -> None:
    wanted = settings.read()
    numba.prepare()
    if run := children.inherited_run():
        return join(run)
    if wanted.on:
        return _make_default(_twin(wanted, findings.Announcer()), "LABKIT_ON asks for it")
    if wanted.backend == "virtual" or (wanted.backend == "auto" and wanted.board):
        name, reason = "", f"LABKIT_{'BACKEND' if wanted.backend == 'virtual' else 'BOARD'} asks for it"
    else:
        name, reason = numba.real_gpu()
    if name:
        session.default = _real_gpu()
    elif wanted.backend == "gpu":
        raise BackendError(f"LABKIT_BACKEND=gpu asks for a real GPU, but {reason}. Run `labkit doctor`.")
    else:
        _make_default(virtual_device(board_named(None), wanted, findings.Announcer()), reason)


def join(run: children.Run) -> None:
    """Make this process a part of a `labkit run`: the first, or one that the program has started."""
    chosen, sink = settings.read(), findings.Announcer(run.note_finding)
    device = _twin(chosen, sink) if chosen.on else virtual_device(boards.get(run.board), chosen, sink)
    device.exact_counts = run.lists_launches
    if run.lists_launches:
        device.on_launch = run.note_launch
    numba.prepare()
    _make_default(device, "labkit run")


def _make_default(device: VirtualDevice, reason: str) -> None:
    switch.turn_on()
    session.default, session.reason = device, reason
    children.share_virtual_gpu()


def virtual_device(
    board: boards.Board,
    chosen: settings.Settings,
    sink: Callable[[Finding], None] | None = None,
    keep: int = 0,
    kind: type[VirtualDevice] = VirtualDevice,
) -> VirtualDevice:
    """A fresh device that Numba and CuPy can use: it shares the session's memory, and shows its progress."""
    progress.show_engine_builds()
    findings.backlog.follow_cells()
    gpu = kind(board, chosen, sink, context=session.context, keep=keep, progress=progress.Progress)
    if sink:
        gpu.adviser, gpu.remark = advice.adviser, advice.adviser.remark
    return gpu


def _twin(chosen: settings.Settings, sink: Callable[[Finding], None]) -> Twin:
    progress.show_engine_builds()
    findings.backlog.follow_cells()
    twin = Twin(reach(chosen.on), chosen, sink, context=session.context, progress=progress.Progress)
    twin.adviser, twin.remark = advice.adviser, advice.adviser.remark
    return twin


@functools.cache
def _real_gpu() -> LocalDevice:
    device = LocalDevice(settings.read().allows_managed)

    def refuse_managed(*_: Any, **__: Any) -> None:
        device.require_managed()

    namespace.use_real_cupy(None if device.allows_managed else refuse_managed)
    if not device.allows_managed:
        numba.forbid_managed_memory(refuse_managed)
    if in_notebook():
        # A kernel prints through C's stdout, which would otherwise hold the text back for good.
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, 0)
    return device


@contextlib.contextmanager
def using(device: VirtualDevice, private: bool = False) -> Iterator[VirtualDevice]:
    """Send launches to a virtual device for the length of a `with` block. `private`: this thread's alone."""
    if (current := session.override) and current.is_exclusive and current is not device:
        raise BackendError(
            "A check must see every launch, so an answer cannot use labkit.virtual or labkit.trace. "
            "Move that out of the function."
        )
    with _starting:
        numba.prepare()
        # The driver can be asked only before Numba is switched.
        if not switch.is_on and not session.default and numba.real_gpu()[0]:
            _real_gpu()
    with switch.on(), session.using(device, private):
        yield device


def board_named(name: str | boards.Board | None) -> boards.Board:
    """With no name: the virtual board in use, or the one that `start` would pick."""
    if isinstance(name, boards.Board):
        return name
    if name is not None:
        return boards.get(name)
    if session.is_virtual:
        return session.virtual.board
    return settings.default_board()


def virtual(
    board: str | boards.Board | None = None,
    *,
    seed: int | None = None,
    budget: int | None = None,
    quiet: bool = False,
) -> contextlib.AbstractContextManager[VirtualDevice]:
    """Run a `with` block on a virtual board, also where there is a real GPU.

    It gives an object with the block's `traces`, `findings` and `log`. `seed` decides the order of blocks,
    `budget` is the warp instructions after which a launch counts as a runaway, and `quiet` keeps findings
    from being shown as they happen.
    """
    chosen = settings.read()
    for name, value, least in (("seed", seed, 0), ("budget", budget, 1)):
        if value is not None:
            if not isinstance(value, int) or not least <= value < 2**62:
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
            chosen = dataclasses.replace(chosen, **{name: value})  # type: ignore[arg-type]
    return using(virtual_device(board_named(board), chosen, None if quiet else findings.Announcer()))
