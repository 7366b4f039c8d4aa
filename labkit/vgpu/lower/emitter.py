"""Lowering one PTX instruction: reading its modifiers and operands, and emitting micro-ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from labkit.vgpu.isa.micro_op import ALL_LANES, Fixed
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Accounting, Relocation, Row, Site, SiteKind
from labkit.vgpu.lower.assembler import DISCARD, encode, fixed
from labkit.vgpu.lower.layout import function_pointer
from labkit.vgpu.lower.scope import Scope
from labkit.vgpu.ptx.declarations import bits_of
from labkit.vgpu.ptx.syntax import TYPE_BITS, Group, Instruction, Number, Operand, Register, Symbol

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
    """The instruction, or the named part of it, has no lowering."""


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
    def attributes(self) -> dict[str, Any]:
        return {"bits": self.bits, "sign": self.sign}


B32, B64, PREDICATE = Type("b32"), Type("b64"), Type("pred")


class Guard(NamedTuple):
    row: Row
    negated: bool = False


class Emitter:
    def __init__(self, scope: Scope, instruction: Instruction) -> None:
        self.scope = scope
        self.assembler = scope.assembler
        self.instruction = instruction
        self.operands = instruction.operands
        self.types = [Type(word) for word in instruction.modifiers if word in TYPE_BITS and word != "b128"]
        #: Modifiers that no lowering has asked about. One left over would mean a wrong result.
        self.unread = set(instruction.modifiers) - {kind.name for kind in self.types}
        predicate = instruction.guard
        self.guard = Guard(scope.value_of(predicate), predicate.negated) if predicate else None
        self.accounting = Accounting(instruction.name)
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
            row = self.scope.value_of(operand)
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
            return constant(
                Relocation("launch", "parameters", layout.parameter_offsets[name] + symbol.offset)
            )
        if name in layout.shared_addresses:
            return constant(layout.shared_addresses[name] + symbol.offset)
        if name in layout.module.variables and not layout.module.variables[name].extern:
            return constant(Relocation("variable", name, symbol.offset))
        if name in layout.module.functions:
            return constant(function_pointer(layout.module, name))
        if name in _FIXED:
            return fixed(_FIXED[name])
        if name in _PER_LAUNCH:
            return constant(Relocation("launch", name))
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
        results: Row | Sequence[Row] = (),
        *inputs: Row | int,
        kind: SiteKind = "other",
        check: int = 0,
        label: Hashable = None,
        **attributes: Any,
    ) -> None:
        """Add one micro-op, under the instruction's guard. An `int` among the inputs is a constant."""
        rows = [self.assembler.constant(item) if isinstance(item, int) else item for item in inputs]
        uop = encode(op, [results] if isinstance(results, Row) else results, rows, attributes)
        if self.guard:
            uop.guard, uop.guard_flip = self.guard.row.offset, ALL_LANES if self.guard.negated else 0
        site = Site(self.instruction.origin, kind, check)
        self.assembler.add(uop, site, self.accounting, self.instruction, label)
        self.accounting = Accounting()

    def value(self, op: Op, *inputs: Row | int, width: int = 64, **attributes: Any) -> Row:
        """Emit a micro-op whose result goes to a temporary."""
        result = self.temporary(width)
        self.emit(op, result, *inputs, **attributes)
        return result

    def copy(self, result: Row, source: Row | int, kind: Type = B64) -> None:
        """Copy a value of the given type, extending its sign if it has one."""
        self.emit(Op.EXTEND, result, source, **kind.attributes)

    def field(self, source: Row, start: int, width: int) -> Row:
        return self.value(Op.SHIFT_RIGHT, source, start, width=width)

    def join(self, result: Row, parts: list[Row], width: int) -> None:
        """Pack parts of `width` bits each, the first lowest."""
        packed = parts[0]
        for position, part in enumerate(parts[1:], 1):
            packed = self.value(Op.OR, packed, self.value(Op.SHIFT_LEFT, part, position * width))
        self.copy(result, packed)


Lowering = Callable[[Emitter], None]


class Table(dict[str, Lowering]):
    """Lowerings by opcode."""

    def of(self, *opcodes: str) -> Callable[[Lowering], Lowering]:
        def register(lowering: Lowering) -> Lowering:
            self.update(dict.fromkeys(opcodes, lowering))
            return lowering

        return register
