"""A kernel, translated for the engine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from labkit.vgpu.ptx.syntax import Origin

SiteKind = Literal["load", "store", "atomic", "index", "other"]


class Site(NamedTuple):
    """A place in the source, and what happens there."""

    origin: Origin
    kind: SiteKind
    #: For an index check, its number.
    check: int = 0


class Late(NamedTuple):
    """A constant whose value is known only at the launch."""

    #: "variable": an address. "parameter": the bytes at `offset`. "launch": a value such as "%ntid.x".
    source: Literal["variable", "parameter", "launch"]
    name: str = ""
    offset: int = 0


class Note(NamedTuple):
    """What an engine instruction stands for."""

    #: The PTX instruction that it begins; empty for the further steps of one.
    ptx: str = ""
    float32_operations: int = 0
    float64_operations: int = 0


class SharedArray(NamedTuple):
    name: str
    address: int
    #: None for dynamic shared memory.
    size: int | None


@dataclass(frozen=True, eq=False)
class Program:
    code: np.ndarray
    notes: list[Note]
    sites: list[Site]
    entry: int
    constants: list[int | Late]
    register_count: int
    stack_bytes: int
    shared_arrays: list[SharedArray]
    static_shared_bytes: int
    #: The offset and size of each parameter.
    parameters: list[tuple[int, int]]
    max_threads: int | None
    #: For each store to global memory, the values that its address may be made from.
    store_bases: list[set[Late]]
    has_atomics: bool
    has_fences: bool
    has_updates: bool
    #: Whether its blocks may wait for each other.
    waits: bool
