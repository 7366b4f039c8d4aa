"""Filling in the records from which the engine executes a chain."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from labkit.vgpu.engine.chains import IN_COMMON, Chain, Load, Series
from labkit.vgpu.engine.run_code import scratch_rows
from labkit.vgpu.engine.run_shapes import Shape, Source
from labkit.vgpu.isa.micro_op import ROW_BYTES, MicroOp
from labkit.vgpu.isa.operations import Op
from labkit.vgpu.isa.registers import operands
from labkit.vgpu.state.buffers import Buffers


def lay_out(buffers: Buffers, start: int, code: list[MicroOp], shape: Shape, rows: list[int]) -> Chain:
    """All but its functions. `code` is the chain's own."""
    places, chain = scratch_rows(shape), Chain.from_address(buffers.table(Chain, 1))
    scratch = buffers.zeros(len(places) * ROW_BYTES)
    loads = [(pc, uop) for pc, uop in enumerate(code, start) if uop.op == Op.LOAD]
    chain.end, chain.loads, chain.load_count = start + len(code), buffers.table(Load, len(loads)), len(loads)
    chain.rows = buffers.address(np.array([scratch, chain.loads, *rows], np.int64)[2:])
    series: dict[tuple, int] = defaultdict(lambda: buffers.table(Series, 1))
    for number, load in enumerate((Load * len(loads)).from_address(chain.loads)):
        (load.pc, uop), varying = loads[number], shape.addresses[number].varying
        load.uop, load.target = buffers.holding(bytes(uop)), scratch + places[Source("loaded", number)]
        copy = MicroOp.from_address(load.uop)
        copy.a = copy.v0 = 0
        load.series = series[(varying, *operands(uop, IN_COMMON))]
        Series.from_address(load.series).row = scratch + places[varying]
    return chain
