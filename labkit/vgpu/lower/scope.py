"""All that is known of the function being lowered, and the rows that its registers get."""

from __future__ import annotations

from labkit.vgpu.isa.program import Row
from labkit.vgpu.lower.assembler import Assembler
from labkit.vgpu.lower.folding import Folding
from labkit.vgpu.lower.layout import KernelLayout, frame_of
from labkit.vgpu.ptx.dataflow import Dataflow
from labkit.vgpu.ptx.flow import flow_of
from labkit.vgpu.ptx.idioms import Idioms
from labkit.vgpu.ptx.provenance import Provenance
from labkit.vgpu.ptx.syntax import Function, Operand, Register
from labkit.vgpu.ptx.widening import merged_sizes


class Scope:
    def __init__(self, function: Function, layout: KernelLayout, assembler: Assembler, debug: bool) -> None:
        self.function = function
        self.layout = layout
        self.assembler = assembler
        self.flow = flow_of(function)
        self.dataflow = Dataflow(self.flow)
        self.idioms = Idioms(self.dataflow)
        self.merged_sizes = merged_sizes(self.dataflow, layout.shared_offsets)
        self._provenance = Provenance(function, self.dataflow, layout.dynamic_shared)
        short_lived = self.dataflow.short_lived()
        #: Registers whose rows are reused. A debugger must be able to read any register at any time.
        self._borrowed = set() if debug else short_lived
        self._rows: dict[str, Row] = {}
        self.is_recursive = layout.is_recursive(function)
        written = (register for item in self.dataflow.instructions for register in item.written)
        lasting = (register for register in written if register.name not in short_lived)
        #: What a call must save, because the callee may be this same function.
        self.saved_rows = sorted({self.row_of(register) for register in lasting}) if self.is_recursive else []
        self.frame = frame_of(function, len(self.saved_rows))
        self.folding = None if debug else Folding(assembler, self.dataflow)
        self._unsaved = short_lived if self.is_recursive else set()

    @property
    def readable_rows(self) -> dict[str, Row]:
        """The registers that keep their values: their rows are not reused, even by a recursive call."""
        lost = self._borrowed | self._unsaved
        return {name: row for name, row in self._rows.items() if name not in lost}

    def value_of(self, register: Register) -> Row:
        """The row to read it from."""
        return (self.folding and self.folding.source_of(register)) or self.row_of(register)

    def row_of(self, register: Register) -> Row:
        if register.name not in self._rows:
            take = self.assembler.borrow_row if register.name in self._borrowed else self.assembler.new_row
            self._rows[register.name] = take(register.bits)
        return self._rows[register.name]

    def base_of(self, address: Operand) -> int:
        """As `MicroOp.base` holds it."""
        if not (base := self._provenance.base_of(address)):
            return 0
        starts = {"local": self.frame.offsets, "param": self.layout.parameter_offsets}.get(base.space, {})
        base = base._replace(offset=starts.get(base.name, 0) + base.offset)
        return self.assembler.bases.setdefault(base, len(self.assembler.bases) + 1)

    def retire(self, name: str) -> None:
        """The register will not be used again in this basic block."""
        if name in self._borrowed and name in self._rows:
            self.assembler.give_back(self._rows.pop(name))
