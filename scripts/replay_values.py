"""labkit's plain values, such as findings, arrays and kernels, to a recording's JSON and back."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

from replay_format import Entry

from labkit import boards
from labkit.boards.profile import Caching
from labkit.core.arrays import Array
from labkit.core.findings import Finding, Location
from labkit.core.image import IndexCheck, KernelImage, LineTable
from labkit.core.operation import Operation
from labkit.vgpu.memory import Memory
from labkit.vgpu.module import Kernel, Module

#: Those that JSON holds as they are.
_IMAGE_FIELDS = (
    "name",
    "symbol",
    "language",
    "register_limit",
    "holds_addresses",
    "is_generated",
    "has_own_guard",
)


def from_location(location: Location | None) -> list[Any] | None:
    return [location.file, location.line, location.text] if location else None


def from_finding(finding: Finding) -> Entry:
    names = ("kind", "severity", "message", "fix", "kernel", "array", "count", "is_generated")
    return {name: getattr(finding, name) for name in names} | {
        "location": from_location(finding.location),
        "other": from_location(finding.other),
        "accesses": [
            [access.kind, from_location(access.location), access.block, access.thread, access.element]
            for access in finding.accesses
        ],
    }


def from_array(array: Array) -> Entry:
    """All but its address."""
    names = ("name", "space", "shape", "itemsize", "strides", "is_flat", "memory", "is_view")
    return {name: getattr(array, name) for name in names}


def to_array(fields: Entry, address: int) -> Array:
    strides = None if fields["strides"] is None else tuple(fields["strides"])
    values: Entry = fields | {"address": address, "shape": tuple(fields["shape"]), "strides": strides}
    return Array(**values)


def from_kernel(kernel: Kernel) -> Entry:
    image, registers = kernel.image, None
    # The assembler refuses some kernels that the virtual GPU runs.
    with contextlib.suppress(Exception):
        registers = kernel.registers
    return {name: getattr(image, name) for name in _IMAGE_FIELDS} | {
        "target": image.target,
        "registers": registers,
        "ptx": image.ptx,
        "checked_ptx": image.checked_ptx,
        "source": [from_location(line) for line in image.source],
        "line_table": [
            [file, line, from_location(place)]
            for file, lines in image.line_table.items()
            for line, place in lines.items()
        ],
        "index_checks": [[number, *check] for number, check in image.index_checks.items()],
        "declared_arrays": {symbol: from_array(array) for symbol, array in image.declared_arrays.items()},
    }


def to_kernel(fields: Entry) -> Kernel:
    table: LineTable = {}
    for file, line, place in fields["line_table"]:
        table.setdefault(file, {})[line] = Location(*place)
    image = KernelImage(
        ptx=tuple(fields["ptx"]),
        target=tuple(fields["target"]),
        source=tuple(Location(*line) for line in fields["source"]),
        line_table=table,
        checked_ptx=tuple(fields["checked_ptx"]),
        index_checks={number: IndexCheck(*check) for number, *check in fields["index_checks"]},
        declared_arrays={symbol: to_array(array, 0) for symbol, array in fields["declared_arrays"].items()},
        registers=fields["registers"],
        **{name: fields[name] for name in _IMAGE_FIELDS},
    )
    return Kernel(Module(image.ptx, Memory(), image.checked_ptx), image)


def to_board(fields: Entry) -> boards.Board:
    values: Entry = {name: tuple(item) if isinstance(item, list) else item for name, item in fields.items()}
    values["caching"] = {kind: Caching(*pair) for kind, pair in fields["caching"].items()}
    return boards.Board(**values)


def from_board(board: boards.Board) -> Entry:
    caching = {kind: [pair.cpu, pair.gpu] for kind, pair in board.caching.items()}
    return {field.name: getattr(board, field.name) for field in dataclasses.fields(board)} | {
        "caching": caching
    }


def from_operation(operation: Operation) -> Entry:
    names = ("kind", "name", "stream", "start", "end", "size", "memory", "uncached", "bound")
    return {name: getattr(operation, name) for name in names} | {
        "location": from_location(operation.location)
    }
