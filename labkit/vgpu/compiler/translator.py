"""From a function's syntax tree to LLVM IR. language.py says what a function may contain.

An expression gives a `Value` if it is known only at run time, and otherwise the Python object itself.
"""

from __future__ import annotations

import ast
import builtins
import ctypes
import functools
import linecache
import typing
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from labkit.vgpu.compiler import operators
from labkit.vgpu.compiler.builder import BOOL, FLOAT, FLOAT32, INT, Builder, Loop, Module, Type, Value
from labkit.vgpu.compiler.language import MARKED, Primitive, side_by_side
from labkit.vgpu.compiler.operators import binary, is_constant, truth

#: The alias tag of all memory that is not a record's field.
RAW = "raw"
_FLOATS = {float: FLOAT, np.float32: FLOAT32}


class TranslationError(Exception):
    pass


class _Source(NamedTuple):
    body: list[ast.stmt]
    parameters: list[str]
    hints: dict[str, Any]
    #: How many statements assign to each name.
    assignments: Counter[str]


@functools.cache
def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    nodes = ast.parse("".join(linecache.getlines(file))).body
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


@functools.cache
def _source_of(function: Callable[..., Any]) -> _Source:
    node = _definitions(function.__code__.co_filename)[function.__name__]
    names = (item for item in ast.walk(node) if isinstance(item, ast.Name))
    stored = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    return _Source(node.body, [item.arg for item in node.args.args], typing.get_type_hints(function), stored)


def _type_of(hint: Any) -> Type | None:
    """None where the value itself decides, as for a record."""
    if hint is bool:
        return BOOL
    return INT if isinstance(hint, type) and issubclass(hint, int) else _FLOATS.get(hint)


def _mapped(change: Callable[[Any], Any], item: Any) -> Any:
    """Goes into tuples, and keeps their class."""
    if not isinstance(item, tuple):
        return change(item)
    return tuple.__new__(type(item), [_mapped(change, part) for part in item])


def _signature(item: Any) -> Hashable:
    """What a translation depends on. A constant goes by its text, since 0, -0.0 and False are equal."""
    if isinstance(item, Value):
        return item.type, item.known
    return (type(item), *map(_signature, item)) if isinstance(item, tuple) else repr(item)


def _leaves(item: Any) -> Iterator[Any]:
    for part in item if isinstance(item, tuple) else ():
        yield from _leaves(part)
    if not isinstance(item, tuple):
        yield item


class Translator(Module):
    """A module, to which each function is added when it is first called with a new kind of arguments."""

    def __init__(self) -> None:
        super().__init__()
        self._translated: dict[tuple[Any, ...], tuple[str, Any]] = {}

    def call(self, builder: Builder, function: Any, *arguments: Any) -> Any:
        if isinstance(function, Primitive):
            return function.emit(builder, *arguments)
        if function in MARKED:
            return self._call_marked(builder, function, arguments)
        if isinstance(function, type) and issubclass(function, tuple):
            return function(*arguments)
        if function in (min, max, abs, int) and is_constant(*arguments):
            return function(*arguments)
        if function not in operators.FUNCTIONS:
            raise TypeError(f"{function.__name__} is not marked for the compiler.")
        return operators.FUNCTIONS[function](builder, *arguments)

    def _call_marked(self, builder: Builder, function: Any, arguments: Sequence[Any]) -> Any:
        source, is_inlined = _source_of(function), MARKED[function]

        def passed(name: str, item: Any) -> Any:
            if is_inlined and not isinstance(item, Value) and is_constant(item):
                return item
            if kind := _type_of(source.hints[name]):
                return builder.convert(item, kind)
            return item if is_inlined or not isinstance(item, Value) else Value(item.type, item.name)

        given = tuple(passed(name, item) for name, item in zip(source.parameters, arguments, strict=True))
        if (key := (function, _signature(given))) not in self._translated:
            name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}.{len(self._translated)}"
            self._translated[key] = name, None
            self._translated[key] = name, _Function(self, function, name).translate(given)
        name, results = self._translated[key]
        if results is None:
            raise TypeError(f"{function.__name__} calls itself.")
        values = [item for item in _leaves(given) if isinstance(item, Value)]
        result = builder.call(name, _packed(results), *values)
        if len(results) < 2:
            return result
        parts = [builder.emit(kind, f"extractvalue {result}, {at}") for at, kind in enumerate(results)]
        return tuple.__new__(typing.get_origin(hint := source.hints["return"]) or hint, parts)


def _packed(results: list[Type]) -> Type | None:
    if len(results) < 2:
        return next(iter(results), None)
    return Type("{" + ", ".join(kind.ir for kind in results) + "}")


@dataclass(frozen=True)
class _Place:
    """What can be assigned to: a variable, a field or an element."""

    pointer: Value
    type: Type
    #: Its type in memory, where that is a narrower integer.
    stored: Type
    tag: str = ""


class _Function:
    def __init__(self, module: Translator, function: Callable[..., Any], name: str) -> None:
        self._module, self._function, self._name = module, function, name
        self._source, self._builder = _source_of(function), Builder(module)
        self._names: dict[str, Any] = {}
        self._loops: list[Loop] = []
        self._results: list[Type] = []

    def translate(self, shape: tuple[Any, ...]) -> list[Type]:
        """Returns the types of its results."""
        parameters: list[Value] = []

        def parameter(item: Any) -> Any:
            if not isinstance(item, Value):
                return item
            parameters.append(replace(item, name=f"%p{len(parameters)}"))
            return parameters[-1]

        for name, item in zip(self._source.parameters, _mapped(parameter, shape), strict=True):
            if self._source.assignments[name]:
                kind = _type_of(self._source.hints[name])
                item = self._variable(self._builder.convert(item, kind) if kind else item)
            self._names[name] = item
        self._run(self._source.body)
        if self._builder.block and self._results:
            raise TranslationError(f"{self._name} can end without returning.")
        self._builder.end_block("ret void")
        result, listed = _packed(self._results), ", ".join(map(str, parameters))
        inlining = "alwaysinline" if MARKED[self._function] else "noinline"
        self._builder.finish(f"internal {result.ir if result else 'void'} @{self._name}({listed}) {inlining}")
        return self._results

    # Statements.

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                if self._builder.block:
                    self._statement(statement)
            except (TypeError, ValueError, AttributeError, KeyError) as error:
                place = f"{self._function.__code__.co_filename}, line {statement.lineno}"
                raise TranslationError(f"{place}: {error}") from error

    def _statement(self, node: ast.stmt) -> None:
        builder = self._builder
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                item = self._value(value)
                for target in targets:
                    self._assign(target, item)
            case ast.AugAssign(target, op, value):
                place = self._place(target)
                self._write(place, binary(builder, op, self._read(place), self._value(value)))
            case ast.If(test, body, otherwise):
                yes, no, after = builder.label(), builder.label(), builder.label()
                self._branch(test, yes, no)
                for label, statements in ((yes, body), (no, otherwise)):
                    builder.enter(label)
                    self._run(statements)
                    builder.jump(after)
                builder.enter(after)
            case ast.While(test, body, []):
                loop, inside = Loop(builder.label(), builder.label()), builder.label()
                builder.jump(loop.next)
                builder.enter(loop.next)
                self._branch(test, inside, loop.end)
                builder.enter(inside)
                self._trip(loop, body)
                builder.enter(loop.end)
            case ast.For(target, items, body, []):
                self._for(target, items, body)
            case ast.Break():
                builder.jump(self._loops[-1].end)
            case ast.Continue():
                builder.jump(self._loops[-1].next)
            case ast.Return(None):
                builder.end_block("ret void")
            case ast.Return(value) if value:
                self._return(self._value(value))
            case _:
                raise TypeError(f"The compiler lacks this kind of {type(node).__name__}.")

    def _trip(self, loop: Loop, body: list[ast.stmt]) -> None:
        self._loops.append(loop)
        self._run(body)
        self._builder.jump(self._loops.pop().next)

    def _for(self, target: ast.expr, items: ast.expr, body: list[ast.stmt]) -> None:
        builder = self._builder
        if isinstance(items, ast.Call) and (function := self._value(items.func)) in (range, side_by_side):
            limits = [self._value(item) for item in items.args]
            start, stop, *step = limits if len(limits) > 1 else (0, *limits)
            width = stop if function is side_by_side else 0
            with builder.counting(start, stop, step[0] if step else 1, width) as (index, loop):
                self._assign(target, index)
                self._trip(loop, body)
            return
        # A loop over a tuple is unrolled.
        end = builder.label()
        for item in self._value(items):
            if builder.block:
                self._assign(target, item)
                self._trip(loop := Loop(builder.label(), end), body)
                builder.enter(loop.next)
        builder.jump(end)
        builder.enter(end)

    def _return(self, item: Any) -> None:
        builder, hint = self._builder, self._source.hints["return"]
        hints = typing.get_type_hints(hint).values() if hasattr(hint, "_fields") else typing.get_args(hint)
        parts = zip(_leaves(item), hints or [hint], strict=True)
        values = [builder.convert(part, _type_of(kind) or part.type) for part, kind in parts]
        self._results, result = [value.type for value in values], values[0]
        if len(values) > 1 and (packed := _packed(self._results)):
            result = Value(packed, "undef")
            for at, value in enumerate(values):
                result = builder.emit(packed, f"insertvalue {result}, {value}, {at}")
        builder.end_block(f"ret {result}")

    # Variables, fields and elements.

    def _assign(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, value in zip(target.elts, item, strict=True):
                self._assign(part, value)
        elif not isinstance(target, ast.Name):
            self._write(self._place(target), item)
        elif (
            target.id in self._names
            and self._source.assignments[target.id] + (target.id in self._source.parameters) > 1
        ):
            for place, part in zip(_leaves(self._names[target.id]), _leaves(item), strict=True):
                self._write(place, part)
        elif is_constant(item) and self._source.assignments[target.id] == 1:
            self._names[target.id] = item
        else:
            self._names[target.id] = _mapped(self._variable, item)

    def _variable(self, item: Any) -> _Place:
        kind = operators.common_type(item)
        self._write(place := _Place(self._builder.slot(kind.ir), kind, kind), item)
        return place

    def _place(self, node: ast.expr) -> Any:
        """A `_Place`, or what the expression gives if that cannot be assigned to."""
        builder = self._builder
        match node:
            case ast.Name(name):
                scopes = self._names, self._function.__globals__, vars(builtins)
                return next((scope for scope in scopes if name in scope), {})[name]
            case ast.Subscript(owner, index):
                whole, at = self._value(owner), self._value(index)
                if not isinstance(whole, Value):
                    return whole[at]
                text = f"getelementptr {whole.type.target}, {whole}, {builder.convert(at, INT)}"
                return _Place(builder.emit(Type("ptr"), text), INT, Type(whole.type.target), RAW)
            case ast.Attribute(owner, name):
                whole = self._value(owner)
                return self._field(whole, name) if isinstance(whole, Value) else getattr(whole, name)
        raise TypeError(f"The compiler lacks this kind of {type(node).__name__}.")

    def _field(self, whole: Value, name: str) -> Any:
        if name in (known := dict(whole.known)):
            return known[name]
        record = whole.type.target
        kind, text = (
            dict(record._fields_)[name],
            f"getelementptr i8, {whole}, i64 {getattr(record, name).offset}",
        )
        if kind is not ctypes.c_int64:
            return self._builder.emit(Type("ptr", kind), text)
        return _Place(
            self._builder.emit(Type("ptr"), text), INT, INT, f"{record.__module__}.{record.__name__}.{name}"
        )

    def _read(self, place: Any) -> Any:
        if not isinstance(place, _Place):
            return place
        value = self._builder.load(place.stored, place.pointer, place.tag)
        return value if place.stored == place.type else self._builder.cast("zext", value, INT)

    def _write(self, place: _Place, item: Any) -> None:
        value = self._builder.convert(item, place.type)
        if place.stored != place.type:
            value = self._builder.cast("trunc", value, place.stored)
        self._builder.store(value, place.pointer, place.tag)

    # Expressions.

    def _value(self, node: ast.expr) -> Any:
        builder = self._builder
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(parts):
                return tuple(map(self._value, parts))
            case ast.UnaryOp(op, operand):
                return operators.unary(builder, op, self._value(operand))
            case ast.BinOp(left, op, right):
                return binary(builder, op, self._value(left), self._value(right))
            case ast.Compare(first, ops, others):
                items = [self._value(item) for item in (first, *others)]
                tests = map(functools.partial(binary, builder), ops, items, items[1:])
                return functools.reduce(functools.partial(binary, builder, ast.BitAnd()), tests)
            case ast.BoolOp(op, operands):
                return self._first_to_settle(operands, isinstance(op, ast.Or))
            case ast.IfExp(test, chosen, otherwise):
                yes, no, results = builder.label(), builder.label(), []
                self._branch(test, yes, no)
                for label, side in ((yes, chosen), (no, otherwise)):
                    if builder.enter(label):
                        item = self._value(side)
                        results.append((str(builder.block), item))
                return builder.merge(results)
            case ast.Call(function, arguments, []):
                return self._module.call(builder, self._value(function), *map(self._value, arguments))
        return _mapped(self._read, self._place(node))

    def _first_to_settle(self, operands: list[ast.expr], settles: bool) -> Any:
        """`or` gives its first true operand, and `and` its first false one."""
        builder, results = self._builder, []
        for operand in operands:
            item = self._value(operand)
            test = settles if operand is operands[-1] else truth(builder, item)
            if test is settles:
                results.append((str(builder.block), item))
                break
            if isinstance(test, Value):
                done, further = builder.label(), builder.label()
                builder.branch(test, *((done, further) if settles else (further, done)))
                results.append((done, item))
                builder.enter(further)
        return builder.merge(results)

    def _branch(self, test: ast.expr, yes: str, no: str) -> None:
        if isinstance(test, ast.BoolOp):
            for operand in test.values[:-1]:
                further = self._builder.label()
                self._branch(operand, *((yes, further) if isinstance(test.op, ast.Or) else (further, no)))
                if not self._builder.enter(further):
                    return
            self._branch(test.values[-1], yes, no)
        elif isinstance(condition := truth(self._builder, self._value(test)), Value):
            self._builder.branch(condition, yes, no)
        else:
            self._builder.jump(yes if condition else no)
