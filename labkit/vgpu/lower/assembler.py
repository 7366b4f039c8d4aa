"""Collecting a program's micro-ops, registers, constants and labels."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from labkit.vgpu.isa.micro_op import ROW_BYTES, Fixed, MicroOp, Rounding
from labkit.vgpu.isa.operations import Op, Unit
from labkit.vgpu.isa.program import Accounting, Relocation, Row, Site
from labkit.vgpu.isa.record import dtype_of
from labkit.vgpu.isa.variants import variant_of
from labkit.vgpu.ptx.provenance import Base
from labkit.vgpu.ptx.syntax import Instruction


def fixed(register: Fixed, bits: int = 64) -> Row:
    return Row(register * ROW_BYTES, bits)


DISCARD = fixed(Fixed.DISCARD)
#: A run is compiled as a whole, and a longer one would keep Ctrl-C waiting.
_LONGEST_RUN = 128


def as_word(value: int) -> int:
    """The low 64 bits, as the signed integer that the engine holds."""
    return (value + 2**63) % 2**64 - 2**63


def encode(op: Op, results: Sequence[Row], inputs: Sequence[Row], attributes: dict[str, int]) -> MicroOp:
    """Put the operands where the table of operations says. Results that are left out are discarded.

    The wrong number of operands is the PTX's fault, and raises ValueError. An attribute that the operation
    lacks is a lowering's, and raises AttributeError.
    """
    if strangers := attributes.keys() - op.attributes:
        raise AttributeError(f"{op.name} has no attribute {', '.join(sorted(strangers))}.")
    unused = 4 - attributes["count"] if op == Op.STORE else 0
    if len(inputs) != len(op.inputs) - unused or len(results) > len(op.results):
        raise ValueError(f"{op.name} does not take these operands.")
    operands = [*zip(op.results, results, strict=False), *zip(op.inputs, inputs, strict=False)]
    width = max((row.bits for row in results if row != DISCARD), default=64)
    fields = {"rounding": Rounding.NEAREST} | attributes | {name: row.offset for name, row in operands}
    uop = MicroOp(op=op, unit=op.unit, result_mask=2**width - 1, **fields)
    uop.variant = variant_of(uop)
    return uop


class _CodeAddress(NamedTuple):
    label: Hashable


class Assembler:
    def __init__(self) -> None:
        self.micro_ops: list[MicroOp] = []
        self.accounting: list[Accounting] = []
        self.instructions: list[Instruction] = []
        self.sites: dict[Site, int] = {}
        self.bases: dict[Base, int] = {}
        #: Micro-ops that change nothing which the kernel reads. They are counted, and may be skipped.
        self.idle: set[int] = set()
        self.row_count = len(Fixed)
        self.labels: dict[Hashable, int] = {}
        self._constants: dict[int | Relocation | _CodeAddress, Row] = {}
        self._keys: list[int | Relocation | _CodeAddress] = []
        self._branches: list[tuple[MicroOp, Hashable]] = []
        self._spare_rows: list[int] = []

    def new_row(self, bits: int) -> Row:
        self.row_count += 1
        return Row((self.row_count - 1) * ROW_BYTES, bits)

    def borrow_row(self, bits: int) -> Row:
        """Reusing rows keeps a warp's registers in the CPU's cache."""
        return Row(self._spare_rows.pop(), bits) if self._spare_rows else self.new_row(bits)

    def give_back(self, row: Row) -> None:
        self._spare_rows.append(row.offset)

    def constant(self, value: int | Relocation | _CodeAddress) -> Row:
        key = as_word(value) if isinstance(value, int) else value
        if key not in self._constants:
            self._keys.append(key)
        return self._constants.setdefault(key, Row(-ROW_BYTES * (len(self._constants) + 1)))

    def value_in(self, offset: int) -> int | Relocation | None:
        """Of an operand that is a constant."""
        key = self._keys[-offset // ROW_BYTES - 1] if offset < 0 else None
        return None if isinstance(key, _CodeAddress) else key

    def address_of(self, label: Hashable) -> Row:
        return self.constant(_CodeAddress(label))

    def place(self, label: Hashable) -> None:
        self.labels[label] = len(self.micro_ops)

    def add(
        self, uop: MicroOp, site: Site, accounting: Accounting, instruction: Instruction, label: Hashable
    ) -> None:
        """`label` is where a branch leads."""
        uop.site = self.sites.setdefault(site, len(self.sites))
        self.micro_ops.append(uop)
        self.accounting.append(accounting)
        self.instructions.append(instruction)
        if uop.op == Op.BRANCH:
            self._branches.append((uop, label))

    def drop_from(self, start: int) -> None:
        del self.micro_ops[start:], self.accounting[start:], self.instructions[start:]

    def code(self) -> np.ndarray:
        for uop, label in self._branches:
            uop.target = self.labels.get(label, 0)
        end, following = 0, len(self.micro_ops)
        for pc, uop in reversed(list(enumerate(self.micro_ops))):
            uop.step = (following - pc) * ctypes.sizeof(MicroOp)
            following = following if pc in self.idle else pc
            is_arithmetic = uop.unit in (Unit.INTEGER, Unit.FLOAT) or uop.op == Op.CHECK_INDEX
            end = end if 0 < end - pc <= _LONGEST_RUN else pc + 1
            uop.run_end = end = end if is_arithmetic and not uop.guard else 0
        return np.frombuffer(b"".join(map(bytes, self.micro_ops)), dtype_of(MicroOp))

    def constants(self) -> list[int | Relocation]:
        return [
            self.labels.get(key.label, 0) if isinstance(key, _CodeAddress) else key for key in self._constants
        ]
