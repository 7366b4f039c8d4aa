"""PTX loaded onto the virtual GPU: its variables have memory, and its kernels can be launched."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labkit.vgpu.arrays import Array, plain_name
from labkit.vgpu.findings import NOWHERE, Location
from labkit.vgpu.memory import Allocation, Kind, Memory
from labkit.vgpu.program import Program
from labkit.vgpu.ptx import syntax
from labkit.vgpu.ptx.parser import parse
from labkit.vgpu.translate.kernel import translate
from labkit.vgpu.translate.layout import function_pointer


class IndexCheck(NamedTuple):
    """What a `labkit.index` instruction checks."""

    array: str
    axis: int
    dimensions: int
    #: "load", "store" or "atomic".
    kind: str
    file: str
    line: int


class Module:
    def __init__(self, ptx: Sequence[str], memory: Memory, checked_ptx: Sequence[str] = ()) -> None:
        """`checked_ptx` is a second build of the same source, with `labkit.index` instructions."""
        self.memory = memory
        self.plain = parse(*ptx)
        self.checked = parse(*checked_ptx) if checked_ptx else None
        self.variables: dict[str, Allocation] = {}
        weakref.finalize(self, _free_all, memory, self.variables)
        for build in filter(None, (self.plain, self.checked)):
            self._load_variables(build)

    def _load_variables(self, build: syntax.Module) -> None:
        new = [
            item
            for item in build.variables.values()
            if item.space != "shared" and item.name not in self.variables
        ]
        for item in new:
            kind: Kind = "constant" if item.space == "const" else "managed" if item.managed else "device"
            self.variables[item.name] = self.memory.allocate(item.size, kind, name=plain_name(item.name))
        for item in new:
            data = self.variables[item.name].data
            data[: len(item.data)] = np.frombuffer(item.data, np.uint8)
            for offset, target in item.pointers:
                value = 0
                if target.name in self.variables:
                    value = self.variables[target.name].address + target.offset
                elif target.name in build.functions:
                    value = function_pointer(build, target.name)
                data[offset : offset + 8] = np.frombuffer((value % 2**64).to_bytes(8, "little"), np.uint8)

    @cached_property
    def constant_bytes(self) -> int:
        return sum(item.size for item in self.plain.variables.values() if item.space == "const")

    @property
    def kernel_names(self) -> list[str]:
        return [name for name, function in self.plain.functions.items() if function.is_kernel]

    def __repr__(self) -> str:
        return f"<virtual module with {', '.join(self.kernel_names)}>"


def _free_all(memory: Memory, variables: dict[str, Allocation]) -> None:
    for allocation in variables.values():
        memory.free(allocation)


def _as_written(file: str, line: int) -> Location | None:
    return Location(file, line)


@dataclass(eq=False)
class Kernel:
    module: Module
    symbol: str
    #: The name that the source gives it.
    name: str
    #: The compute capability that it was compiled for.
    target: tuple[int, int] = (9, 0)
    #: Asks the assembler, which is slow, so it is called only when the count is needed.
    count_registers: Callable[[], int] = lambda: 16
    #: The user's line for a line that the PTX names; None for one in a header or library.
    locate: Callable[[str, int], Location | None] = _as_written
    #: The lines that define it.
    source: Sequence[Location] = ()
    #: "python" or "cuda".
    language: str = "cuda"
    index_checks: Mapping[int, IndexCheck] = field(default_factory=dict)
    #: Names and shapes of shared and constant arrays, by symbol. Their addresses are filled in later.
    declared_arrays: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def program(self) -> Program:
        return translate(self.module.plain, self.module.plain.functions[self.symbol])

    @cached_property
    def checked_program(self) -> Program | None:
        checked = self.module.checked
        return translate(checked, checked.functions[self.symbol]) if checked else None

    @cached_property
    def registers(self) -> int:
        return self.count_registers()

    def location(self, origin: syntax.Origin) -> Location:
        """The innermost of an instruction's lines that the user wrote."""
        located = (self.locate(file, line) for file, line in origin)
        return next(filter(None, located), self.source[0] if self.source else NOWHERE)
