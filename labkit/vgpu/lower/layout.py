"""Where a kernel's functions and variables go."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from labkit.vgpu.isa.addresses import SHARED_RESERVATION_BITS
from labkit.vgpu.isa.program import SharedArray
from labkit.vgpu.ptx.syntax import (
    Address,
    Function,
    Group,
    Instruction,
    Operand,
    PtxError,
    PtxModule,
    Register,
    Symbol,
    Variable,
    lay_out,
)

_MOST_SHARED_ARRAYS = 2 ** (32 - SHARED_RESERVATION_BITS) - 1
_BANK_ROW_BYTES = 128
#: Cooperative groups keep the barriers of tiles wider than a warp in memory that the driver sets aside.
_RESERVED, _RESERVED_BYTES = "%reserved_smem_offset_1", 288


class Call(NamedTuple):
    results: list[str]
    target: Operand | None
    arguments: list[str]


def call_of(instruction: Instruction) -> Call:
    def names(groups: list[Operand]) -> list[str]:
        items = groups[0].items if groups and isinstance(groups[0], Group) else ()
        return [item.name if isinstance(item, Symbol) else "" for item in items]

    operands = list(instruction.operands)
    first = int(bool(operands) and isinstance(operands[0], Group))
    return Call(names(operands[:first]), next(iter(operands[first:]), None), names(operands[first + 1 :]))


def symbols_in(function: Function) -> set[str]:
    operands = (operand for instruction in function.instructions for operand in instruction.operands)
    bases = (operand.base if isinstance(operand, Address) else operand for operand in operands)
    return {base.name for base in bases if isinstance(base, Symbol)}


class KernelLayout:
    def __init__(self, module: PtxModule, kernel: Function) -> None:
        self.module = module
        self._callees: dict[str, list[Function]] = {}
        #: Callees come first, so that lanes inside a call are behind those that skipped it.
        self.functions: list[Function] = []
        self._visit(kernel)
        offsets, _ = lay_out(kernel.parameters)
        #: The offset and size of each.
        self.parameters = [(at, item.size) for item, at in zip(kernel.parameters, offsets, strict=True)]
        self.parameter_offsets = {item.name: at for item, at in zip(kernel.parameters, offsets, strict=True)}
        self._place_shared()

    def _visit(self, function: Function) -> None:
        if function.name not in self._callees:
            calls = (call_of(item) for item in function.instructions if item.opcode == "call")
            self._callees[function.name] = [callee for call in calls for callee in self.targets(call)]
            for callee in self._callees[function.name]:
                self._visit(callee)
            self.functions.append(function)

    def targets(self, call: Call) -> list[Function]:
        """The functions that a call may lead to."""
        functions = [function for function in self.module.functions.values() if not function.is_kernel]
        if isinstance(call.target, Register):
            shape = len(call.results), len(call.arguments)
            return [item for item in functions if (len(item.results), len(item.parameters)) == shape]
        return [
            item for item in functions if isinstance(call.target, Symbol) and item.name == call.target.name
        ]

    def is_recursive(self, function: Function) -> bool:
        seen, pending = set(), list(self._callees[function.name])
        while pending:
            callee = pending.pop()
            if callee.name not in seen:
                seen.add(callee.name)
                pending += self._callees[callee.name]
        return function.name in seen

    def _place_shared(self) -> None:
        used = set().union(*map(symbols_in, self.functions))
        shared = [
            item for item in self.module.variables.values() if item.space == "shared" and item.name in used
        ]
        static = [item for item in shared if not item.extern]
        dynamic = [item for item in shared if item.extern]
        self.dynamic_shared = {item.name for item in dynamic}
        reserved = [(_RESERVED, _RESERVED_BYTES)] * (_RESERVED in used)
        if len(static) + len(reserved) >= _MOST_SHARED_ARRAYS:
            raise PtxError(
                f"The virtual GPU takes kernels with fewer than {_MOST_SHARED_ARRAYS} shared arrays."
            )
        offsets, self.static_shared_bytes = lay_out(static)
        #: Offsets as on a real GPU, which decide banks and alignment.
        self.shared_offsets = {item.name: at for item, at in zip(static, offsets, strict=True)}
        self.shared_offsets |= {item.name: self.static_shared_bytes + 15 & -16 for item in dynamic}
        self.shared_offsets |= {name: 0 for name, _ in reserved}
        self.shared_arrays: list[SharedArray] = []
        sizes = [(item.name, None if item.extern else item.size) for item in static + dynamic[:1]]
        for name, size in [*reserved, *sizes]:
            middle = (2 * len(self.shared_arrays) + 3) << (SHARED_RESERVATION_BITS - 1)
            address = middle + self.shared_offsets[name] % _BANK_ROW_BYTES
            self.shared_arrays.append(SharedArray(name, address, size))
        self.shared_addresses = {array.name: array.address for array in self.shared_arrays}
        self.shared_addresses |= {item.name: self.shared_arrays[-1].address for item in dynamic}


def function_pointer(module: PtxModule, name: str) -> int:
    return list(module.functions).index(name) + 1


@dataclass
class Frame:
    """A function's part of the stack: results, parameters, return address, local arrays, saved registers.

    The first three are written by the caller, just past the end of its own frame.
    """

    offsets: dict[str, int]
    return_address: int
    saved_registers: int
    size: int
    #: The size with the start of a callee's frame.
    reach: int


def call_area(variables: list[Variable]) -> tuple[dict[str, int], int]:
    """The offsets of a call's results and parameters, and of its return address."""
    offsets, end = lay_out(variables)
    return {item.name: at for item, at in zip(variables, offsets, strict=True)}, end + 7 & -8


def frame_of(function: Function, saved_register_count: int) -> Frame:
    offsets, return_address = call_area([] if function.is_kernel else function.results + function.parameters)
    arrays = [item for item in function.variables.values() if item.space == "local"]
    starts, end = lay_out(arrays, 0 if function.is_kernel else return_address + 8)
    offsets |= {item.name: at for item, at in zip(arrays, starts, strict=True)}
    saved_registers = end + 7 & -8
    reach = size = saved_registers + 8 * saved_register_count + 15 & -16
    for call in (call_of(item) for item in function.instructions if item.opcode == "call"):
        names = call.results + call.arguments
        outgoing, end = call_area([function.variables[name] for name in names if name in function.variables])
        offsets |= {name: size + at for name, at in outgoing.items()}
        reach = max(reach, size + end + 16 & -16)
    return Frame(offsets, return_address, saved_registers, size, reach)
