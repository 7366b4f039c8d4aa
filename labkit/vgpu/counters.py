"""The named counters, from the engine's tallies for each instruction."""

from __future__ import annotations

import weakref

import numpy as np

from labkit.vgpu.engine.codes import Op, Role, Tally
from labkit.vgpu.program import Program

_ACCESSES = {"load": Op.LOAD, "store": Op.STORE, "atomic": Op.ATOMIC}
_PER_ACCESS = {
    "global_{}_requests": Tally.GLOBAL_REQUESTS,
    "global_{}_sectors": Tally.GLOBAL_SECTORS,
    "global_{}_bytes": Tally.GLOBAL_BYTES,
    "shared_{}_requests": Tally.SHARED_REQUESTS,
    "shared_{}_wavefronts": Tally.SHARED_WAVEFRONTS,
}

#: The names, the tally that each adds up, and each instruction's weight in it.
_Recipe = tuple[list[str], list[int], np.ndarray]
_recipes: weakref.WeakKeyDictionary[Program, _Recipe] = weakref.WeakKeyDictionary()


def _recipe(program: Program) -> _Recipe:
    op = program.code["op"]
    is_ptx = np.array([bool(note.ptx) for note in program.notes])
    is_data = program.code["role"] != Role.FRAME
    every = np.ones(len(op))
    rules = {
        **{
            name.format(kind): (tally, op == code)
            for kind, code in _ACCESSES.items()
            for name, tally in _PER_ACCESS.items()
        },
        "local_load_requests": (Tally.LOCAL_REQUESTS, op == Op.LOAD),
        "local_store_requests": (Tally.LOCAL_REQUESTS, op == Op.STORE),
        "constant_requests": (Tally.CONSTANT_REQUESTS, every),
        "constant_replays": (Tally.CONSTANT_REPLAYS, every),
        "atomic_operations": (Tally.LANES, (op == Op.ATOMIC) & is_data),
        "atomic_conflicts": (Tally.ATOMIC_CONFLICTS, every),
        "branches": (Tally.ISSUED, (op == Op.BRANCH) & is_ptx),
        "divergent_branches": (Tally.DIVERGED, is_ptx),
        "barriers": (Tally.ISSUED, op == Op.BARRIER),
        "warp_instructions": (Tally.ISSUED, is_ptx),
        "thread_instructions": (Tally.LANES, is_ptx),
        "float32_operations": (Tally.LANES, np.array([note.float32_operations for note in program.notes])),
        "float64_operations": (Tally.LANES, np.array([note.float64_operations for note in program.notes])),
    }
    weights = np.array([weight for _, weight in rules.values()], np.int64).T
    return list(rules), [tally for tally, _ in rules.values()], weights


def count(
    program: Program, tallies: np.ndarray, instructions: np.ndarray | slice = slice(None)
) -> dict[str, int]:
    """The counters, summed over the chosen instructions."""
    if program not in _recipes:
        _recipes[program] = _recipe(program)
    names, columns, weights = _recipes[program]
    totals = (tallies[instructions][:, columns] * weights[instructions]).sum(axis=0)
    return dict(zip(names, totals.tolist(), strict=True))
