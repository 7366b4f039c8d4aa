"""All that is known of the function being translated, and the rows that its registers get."""

from __future__ import annotations

from labkit.vgpu.ptx.dataflow import Dataflow
from labkit.vgpu.ptx.flow import flow_of
from labkit.vgpu.ptx.idioms import Idioms
from labkit.vgpu.ptx.syntax import Function, Register
from labkit.vgpu.ptx.widening import merged_sizes
from labkit.vgpu.translate.assembler import Assembler, Row
from labkit.vgpu.translate.layout import KernelLayout, frame_of


class Scope:
    def __init__(self, function: Function, layout: KernelLayout, assembler: Assembler) -> None:
        self.function = function
        self.layout = layout
        self.assembler = assembler
        self.flow = flow_of(function)
        self.dataflow = Dataflow(self.flow)
        self.idioms = Idioms(self.dataflow)
        self.merged_sizes = merged_sizes(self.dataflow, layout.shared_offsets)
        self.short_lived = self.dataflow.short_lived()
        self._rows: dict[str, Row] = {}
        self.is_recursive = layout.is_recursive(function)
        written = (register for item in self.dataflow.instructions for register in item.written)
        lasting = (register for register in written if register.name not in self.short_lived)
        #: What a call must save, because the callee may be this same function.
        self.saved_rows = sorted({self.row_of(register) for register in lasting}) if self.is_recursive else []
        self.frame = frame_of(function, len(self.saved_rows))

    def row_of(self, register: Register) -> Row:
        if register.name not in self._rows:
            take = self.assembler.borrow_row if register.name in self.short_lived else self.assembler.new_row
            self._rows[register.name] = take(register.bits)
        return self._rows[register.name]

    def retire(self, name: str) -> None:
        """The register will not be used again in this basic block."""
        if name in self.short_lived and name in self._rows:
            self.assembler.give_back(self._rows.pop(name))
