"""A loaded module that remembers what it was loaded from."""

from __future__ import annotations

from collections.abc import Sequence

from labkit.runtime.device import MEMORY
from labkit.vgpu.module import Module


class CompiledModule(Module):
    def __init__(
        self,
        ptx: Sequence[str],
        checked_ptx: Sequence[str] = (),
        register_limit: int | None = None,
        holds_addresses: bool = False,
    ) -> None:
        super().__init__(ptx, MEMORY, checked_ptx)
        self.ptx, self.checked_ptx, self.register_limit = list(ptx), list(checked_ptx), register_limit
        #: Whether the address of a device array is compiled in, so that the code works only in this process.
        self.holds_addresses = holds_addresses
