"""Lowering a kernel, with every function that it calls."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from labkit.vgpu.isa.micro_op import Role
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.program import Accounting, FunctionMap, Program, Relocation
from labkit.vgpu.lower import (
    asynchronous,
    comparisons,
    control,
    floats,
    integers,
    marks,
    matrices,
    memory,
    textures,
)
from labkit.vgpu.lower.assembler import Assembler
from labkit.vgpu.lower.emitter import Emitter, Unsupported
from labkit.vgpu.lower.layout import KernelLayout
from labkit.vgpu.lower.scope import Scope
from labkit.vgpu.ptx.flow import BasicBlock
from labkit.vgpu.ptx.idioms import is_private
from labkit.vgpu.ptx.syntax import Function, Instruction, PtxModule, Symbol

RECURSION_STACK_BYTES = 32 * 1024

_ANY_TYPE = {**comparisons.LOWERINGS, **memory.LOWERINGS, **control.LOWERINGS, **asynchronous.LOWERINGS}
_ANY_TYPE |= matrices.LOWERINGS | textures.LOWERINGS | marks.LOWERINGS
_ON_BITS = {**_ANY_TYPE, **integers.LOWERINGS}
_ON_FLOATS = {**_ANY_TYPE, **{opcode: _ON_BITS[opcode] for opcode in ("mov", "selp")}, **floats.LOWERINGS}
# What a lowering raises when its instruction has other operands or types than PTX allows.
_UNEXPECTED_FORM = (
    ValueError,
    IndexError,
    KeyError,
    TypeError,
    OverflowError,
    ZeroDivisionError,
    struct.error,
)


def lower(module: PtxModule, kernel: Function, debug: bool = False) -> Program:
    """`debug` gives each register a row of its own. The micro-ops are otherwise the same."""
    assembler, layout = Assembler(), KernelLayout(module, kernel)
    scopes = [Scope(function, layout, assembler, debug) for function in layout.functions]
    functions = []
    for scope in scopes:
        assembler.place(scope.function.name)
        blocks = scope.flow.blocks
        for block, next_block in zip(blocks, [*blocks[1:], None], strict=True):
            _lower_block(scope, block, next_block)
        span = range(assembler.labels[scope.function.name], len(assembler.micro_ops))
        functions.append(FunctionMap(scope.function, span, scope.readable_rows, scope.frame.offsets))
    code = assembler.code()
    ops = set(code["op"].tolist())
    is_recursive = any(scope.is_recursive for scope in scopes)
    return Program(
        code=code,
        accounting=assembler.accounting,
        instructions=assembler.instructions,
        sites=list(assembler.sites),
        functions=functions,
        entry=assembler.labels[kernel.name],
        constants=assembler.constants(),
        row_count=assembler.row_count,
        stack_bytes=sum(scope.frame.reach for scope in scopes) + is_recursive * RECURSION_STACK_BYTES,
        shared_arrays=layout.shared_arrays,
        static_shared_bytes=layout.static_shared_bytes,
        parameters=layout.parameters,
        max_threads=kernel.max_threads,
        store_bases={frozenset(bases) for scope in scopes for bases in _store_bases(scope)},
        bases=list(assembler.bases),
        has_declarations=Op.DECLARE in ops,
        has_async_copies=bool(np.isin(code["role"], (Role.COPY, Role.BULK_COPY)).any()),
        has_atomics=Op.ATOMIC in ops or bool((code["role"] == Role.SIGNAL).any()),
        has_fences=Op.FENCE in ops,
        has_updates=any(scope.idioms.updates for scope in scopes),
        uses_heap=bool(ops & {Op.MALLOC, Op.FREE}),
        reads_textures=any(item.opcode in ("tex", "tld4", "suld") for item in assembler.instructions),
        waits=Op.GRID_BARRIER in ops or any(scope.idioms.spin_latches for scope in scopes),
    )


def _lower_block(scope: Scope, block: BasicBlock, next_block: BasicBlock | None) -> None:
    scope.assembler.place(block)
    last_use = {
        register.name: item for item in block.all_instructions for register in item.read + item.written
    }
    for instruction in block.all_instructions:
        if instruction is block.branch:
            Emitter(scope, instruction).emit(Op.BRANCH, label=block.taken)
        else:
            _lower_instruction(scope, instruction)
        for register in instruction.read + instruction.written:
            if last_use[register.name] is instruction:
                scope.retire(register.name)
    if block.following and block.following is not next_block:
        neighbours = block.all_instructions[::-1] + block.following.all_instructions
        jump = Emitter(scope, Instruction("", origin=neighbours[0].origin if neighbours else ()))
        jump.emit(Op.BRANCH, label=block.following, spins=block in scope.idioms.spin_latches)


def _lower_instruction(scope: Scope, instruction: Instruction) -> None:
    start, emitter = len(scope.assembler.micro_ops), Emitter(scope, instruction)
    table = _ON_FLOATS if any(kind.is_float for kind in emitter.types) else _ON_BITS
    try:
        table[instruction.opcode](emitter)
        if emitter.unread:
            raise Unsupported
    except (Unsupported, *_UNEXPECTED_FORM) as problem:
        # It stops only a kernel that reaches it.
        scope.assembler.drop_from(start)
        refusal = Emitter(scope, instruction)
        if isinstance(problem, Unsupported) and problem.args:
            refusal.accounting = Accounting(problem.args[0])
        refusal.emit(Op.UNSUPPORTED)
    if scope.folding and len(scope.assembler.micro_ops) == start + 1:
        scope.folding.note(instruction, start)
    for row in emitter.temporaries:
        scope.assembler.give_back(row)


def _store_bases(scope: Scope) -> Iterator[set[Relocation]]:
    offsets = scope.layout.parameter_offsets
    for store in scope.dataflow.instructions:
        if store.opcode == "sust":
            yield set()
        writes = store.opcode in ("st", "atom", "red") or store.name.startswith("wmma.store")
        if not writes or "shared" in store.modifiers or is_private(store):
            continue
        bases = set()
        for item in {store} | scope.dataflow.sources([store.address]):
            address = item.address
            base = address.base if address and item is store else next(iter(item.inputs), None)
            if address and isinstance(address.base, Symbol) and address.base.name in offsets:
                bases.add(Relocation("parameter", offset=offsets[address.base.name] + address.offset))
            elif isinstance(base, Symbol) and base.name in scope.layout.module.variables:
                bases.add(Relocation("variable", base.name))
        yield bases
