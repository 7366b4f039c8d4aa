"""Idle micro-ops: copies of what never changes, and checks of a constant index that is in range."""

from __future__ import annotations

from labkit.vgpu.isa.micro_op import ROW_BYTES, Fixed, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Relocation, Row
from labkit.vgpu.lower.assembler import Assembler
from labkit.vgpu.ptx.dataflow import Dataflow
from labkit.vgpu.ptx.syntax import Instruction, Register

#: These keep their values for as long as a block runs, and need at most 31 bits.
_INDICES = {row * ROW_BYTES for row in Fixed if row.name.startswith(("THREAD_", "BLOCK_"))}
_SIZES = {Relocation("launch", f"%{name}.{axis}") for name in ("ntid", "nctaid") for axis in "xyz"}
_SMALL = 2**31 - 1


class Folding:
    """For one function. A register that is set once, to such a copy, is read from the copy's source."""

    def __init__(self, assembler: Assembler, dataflow: Dataflow) -> None:
        self._assembler, self._definitions = assembler, dataflow.definitions
        self._sources: dict[str, Row] = {}
        self._read: set[str] = set()

    def source_of(self, register: Register) -> Row | None:
        self._read.add(register.name)
        return self._sources.get(register.name)

    def note(self, instruction: Instruction, pc: int) -> None:
        """The instruction has been lowered to that one micro-op."""
        uop = self._assembler.micro_ops[pc]
        if uop.op == Op.CHECK_INDEX:
            index, length = map(self._assembler.value_in, (uop.a, uop.b))
            if isinstance(index, int) and isinstance(length, int) and 0 <= index < length:
                self._assembler.idle.add(pc)
        elif not uop.guard and self._is_copy(uop) and len(instruction.written) == 1:
            (register,) = instruction.written
            if len(self._definitions[register.name]) == 1 and register.name not in self._read:
                self._sources[register.name] = Row(uop.a, register.bits)
                self._assembler.idle.add(pc)

    def _is_copy(self, uop: MicroOp) -> bool:
        if uop.op == Op.EXTEND:
            kept = uop.result_mask & (2 ** (uop.bits - bool(uop.sign and uop.bits < 64)) - 1)
        elif uop.op == Op.AND and isinstance(mask := self._assembler.value_in(uop.b), int):
            kept = uop.result_mask & mask
        else:
            return False
        value = self._assembler.value_in(uop.a)
        if uop.a in _INDICES or value in _SIZES:
            return _SMALL & ~kept == 0
        return value is not None and (value if isinstance(value, int) else -1) % 2**64 & ~kept == 0
