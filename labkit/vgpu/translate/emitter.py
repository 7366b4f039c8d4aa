"""Translating one PTX instruction: reading its modifiers and operands, and emitting engine instructions."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from labkit.vgpu.engine.codes import ALL_LANES, Fixed, Op
from labkit.vgpu.program import Late, Note, Site, SiteKind
from labkit.vgpu.ptx.declarations import bits_of
from labkit.vgpu.ptx.syntax import TYPE_BITS, Group, Instruction, Number, Operand, Register, Symbol
from labkit.vgpu.translate.assembler import DISCARD, Row, fixed
from labkit.vgpu.translate.layout import function_pointer
from labkit.vgpu.translate.scope import Scope

_FIXED = {
    "%tid.x": Fixed.THREAD_X,
    "%tid.y": Fixed.THREAD_Y,
    "%tid.z": Fixed.THREAD_Z,
    "%ctaid.x": Fixed.BLOCK_X,
    "%ctaid.y": Fixed.BLOCK_Y,
    "%ctaid.z": Fixed.BLOCK_Z,
    "%laneid": Fixed.LANE,
    "%warpid": Fixed.WARP,
    "%smid": Fixed.MULTIPROCESSOR,
}
_PER_LAUNCH = {
    *(f"%{name}.{axis}" for name in ("ntid", "nctaid") for axis in "xyz"),
    *("%dynamic_smem_size", "%total_smem_size", "%nsmid", "%nwarpid", "%envreg1", "%envreg2"),
}
#: A lane mask is `(first << lane) + second`.
_LANE_MASKS = {
    "%lanemask_eq": (1, 0),
    "%lanemask_lt": (1, -1),
    "%lanemask_le": (2, -1),
    "%lanemask_ge": (-1, 0),
    "%lanemask_gt": (-2, 0),
}


class Unsupported(Exception):
    """The instruction, or the named part of it, has no translation."""


class Type(NamedTuple):
    name: str

    @property
    def bits(self) -> int:
        return TYPE_BITS[self.name]

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1 if self.name[0] == "s" else 0

    @property
    def is_float(self) -> bool:
        return self.name.startswith(("f", "bf"))

    @property
    def fields(self) -> dict[str, Any]:
        return {"bits": self.bits, "sign": self.sign}


B32, B64, PREDICATE = Type("b32"), Type("b64"), Type("pred")


class Emitter:
    def __init__(self, scope: Scope, instruction: Instruction) -> None:
        self.scope = scope
        self.assembler = scope.assembler
        self.instruction = instruction
        self.operands = instruction.operands
        self.types = [Type(word) for word in instruction.modifiers if word in TYPE_BITS and word != "b128"]
        #: Modifiers that no translation has asked about. One left over would mean a wrong result.
        self.unread = set(instruction.modifiers) - {kind.name for kind in self.types}
        self.guard = instruction.guard
        self.note = Note(instruction.name)
        self.temporaries: list[Row] = []

    # Reading the instruction.

    @property
    def type(self) -> Type:
        return self.types[-1]

    def has(self, *choices: str) -> str:
        """Which of these modifiers the instruction has, or ""."""
        self.unread -= set(choices)
        return next((word for word in self.instruction.modifiers if word in choices), "")

    def results(self) -> list[Row]:
        first = self.operands[0]
        return [self._result_row(item) for item in (first.items if isinstance(first, Group) else [first])]

    @property
    def result(self) -> Row:
        (row,) = self.results()
        return row

    def _result_row(self, operand: Operand) -> Row:
        if operand == Symbol("_"):
            return DISCARD
        if not isinstance(operand, Register) or operand.bits > 64:
            raise Unsupported
        return self.scope.row_of(operand)

    def inputs(self, *types: Type) -> list[Row]:
        """The input operands. The last type, or the instruction's own, serves for all the rest."""
        types = types or (self.type,)
        return [
            self.read(item, types[min(at, len(types) - 1)]) for at, item in enumerate(self.instruction.inputs)
        ]

    def read(self, operand: Operand, kind: Type) -> Row:
        if isinstance(operand, Register) and operand.bits <= 64:
            row = self.scope.row_of(operand)
            return self.value(Op.XOR, row, 1) if operand.negated else row
        if isinstance(operand, Number):
            return self.assembler.constant(bits_of(operand, kind.name))
        if isinstance(operand, Symbol):
            return self._symbol(operand)
        raise Unsupported

    def _symbol(self, symbol: Symbol) -> Row:
        name, layout, constant = symbol.name, self.scope.layout, self.assembler.constant
        if name in self.scope.frame.offsets:
            return self.value(
                Op.ADD, fixed(Fixed.STACK_POINTER), self.scope.frame.offsets[name] + symbol.offset
            )
        if name in layout.parameter_offsets:
            return constant(Late("launch", "parameters", layout.parameter_offsets[name] + symbol.offset))
        if name in layout.shared_addresses:
            return constant(layout.shared_addresses[name] + symbol.offset)
        if name in layout.module.variables and not layout.module.variables[name].extern:
            return constant(Late("variable", name, symbol.offset))
        if name in layout.module.functions:
            return constant(function_pointer(layout.module, name))
        if name in _FIXED:
            return fixed(_FIXED[name])
        if name in _PER_LAUNCH:
            return constant(Late("launch", name))
        if name in _LANE_MASKS:
            first, second = _LANE_MASKS[name]
            return self.value(Op.ADD, self.value(Op.SHIFT_LEFT, first, fixed(Fixed.LANE)), second, width=32)
        if name in ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"):
            return self.value(Op.CLOCK)
        if name == "WARP_SZ":
            return constant(32)
        raise Unsupported(name)

    # Emitting.

    def temporary(self, width: int = 64) -> Row:
        self.temporaries.append(self.assembler.borrow_row(width))
        return self.temporaries[-1]

    def emit(
        self,
        op: Op,
        result: Row = DISCARD,
        *inputs: Row | int,
        kind: SiteKind = "other",
        check: int = 0,
        target: Hashable = None,
        **fields: Any,
    ) -> None:
        rows = (self.assembler.constant(item) if isinstance(item, int) else item for item in inputs)
        fields |= {name: row.offset for name, row in zip("abce"[: len(inputs)], rows, strict=True)}
        fields = {"d": result.offset, "keep": 2**result.bits - 1} | fields
        if self.guard:
            fields["guard"] = self.scope.row_of(self.guard).offset
            fields["guard_flip"] = ALL_LANES if self.guard.negated else 0
        self.assembler.add(op, Site(self.instruction.origin, kind, check), self.note, target, **fields)
        self.note = Note()

    def value(self, op: Op, *inputs: Row | int, width: int = 64, **fields: Any) -> Row:
        """Emit an instruction whose result goes to a temporary."""
        result = self.temporary(width)
        self.emit(op, result, *inputs, **fields)
        return result

    def copy(self, result: Row, source: Row | int, kind: Type = B64) -> None:
        """Copy a value of the given type, extending its sign if it has one."""
        self.emit(Op.EXTEND, result, source, **kind.fields)

    def field(self, source: Row, start: int, width: int) -> Row:
        return self.value(Op.SHIFT_RIGHT, source, start, width=width)

    def join(self, result: Row, parts: list[Row], width: int) -> None:
        """Pack parts of `width` bits each, the first lowest."""
        packed = parts[0]
        for position, part in enumerate(parts[1:], 1):
            packed = self.value(Op.OR, packed, self.value(Op.SHIFT_LEFT, part, position * width))
        self.copy(result, packed)


Translation = Callable[[Emitter], None]


class Table(dict[str, Translation]):
    """Translations by opcode."""

    def of(self, *opcodes: str) -> Callable[[Translation], Translation]:
        def register(translation: Translation) -> Translation:
            self.update(dict.fromkeys(opcodes, translation))
            return translation

        return register
