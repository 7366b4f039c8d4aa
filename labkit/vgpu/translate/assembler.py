"""Collecting a program's instructions, registers, constants and labels."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from labkit.vgpu.engine import records
from labkit.vgpu.engine.codes import ROW_BYTES, Fixed, Op, Rounding
from labkit.vgpu.engine.native import dtype_of
from labkit.vgpu.program import Late, Note, Site

_INSTRUCTION = dtype_of(records.Instruction)


class Row(NamedTuple):
    """An operand of the engine: a register or a constant."""

    offset: int
    bits: int = 64


def fixed(register: Fixed, bits: int = 64) -> Row:
    return Row(register * ROW_BYTES, bits)


DISCARD = fixed(Fixed.DISCARD)


def as_word(value: int) -> int:
    """The low 64 bits, as the signed integer that the engine holds."""
    return (value + 2**63) % 2**64 - 2**63


class _CodeAddress(NamedTuple):
    label: Hashable


class Assembler:
    def __init__(self) -> None:
        self.instructions: list[dict[str, int]] = []
        self.notes: list[Note] = []
        self.sites: dict[Site, int] = {}
        self.register_count = len(Fixed)
        self.labels: dict[Hashable, int] = {}
        self._constants: dict[int | Late | _CodeAddress, Row] = {}
        self._jumps: list[tuple[dict[str, int], Hashable]] = []
        self._spare_rows: list[int] = []

    def new_row(self, bits: int) -> Row:
        self.register_count += 1
        return Row((self.register_count - 1) * ROW_BYTES, bits)

    def borrow_row(self, bits: int) -> Row:
        """Reusing rows keeps a warp's registers in the CPU's cache."""
        return Row(self._spare_rows.pop(), bits) if self._spare_rows else self.new_row(bits)

    def give_back(self, row: Row) -> None:
        self._spare_rows.append(row.offset)

    def constant(self, value: int | Late | _CodeAddress) -> Row:
        key = as_word(value) if isinstance(value, int) else value
        return self._constants.setdefault(key, Row(-ROW_BYTES * (len(self._constants) + 1)))

    def address_of(self, label: Hashable) -> Row:
        return self.constant(_CodeAddress(label))

    def place(self, label: Hashable) -> None:
        self.labels[label] = len(self.instructions)

    def add(self, op: Op, site: Site, note: Note, target: Hashable = None, **fields: int) -> None:
        fields |= {"op": op, "site": self.sites.setdefault(site, len(self.sites))}
        self.instructions.append(fields)
        self.notes.append(note)
        if op == Op.BRANCH:
            self._jumps.append((fields, target))

    def drop_from(self, start: int) -> None:
        del self.instructions[start:], self.notes[start:]

    def code(self) -> np.ndarray:
        for fields, target in self._jumps:
            fields["immediate"] = self.labels.get(target, 0)
        blank = dict.fromkeys(_INSTRUCTION.names or (), 0) | {"rounding": Rounding.NEAREST}
        rows = [tuple(as_word(value) for value in (blank | fields).values()) for fields in self.instructions]
        return np.array(rows, _INSTRUCTION)

    def constants(self) -> list[int | Late]:
        return [
            self.labels.get(key.label, 0) if isinstance(key, _CodeAddress) else key for key in self._constants
        ]
