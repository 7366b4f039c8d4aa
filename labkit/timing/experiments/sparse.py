"""Each way to multiply a sparse matrix by a vector, on even rows and on skewed ones, beside cuSPARSE.

The two matrices have as many non-zeros, so all the bars compare. Our kernels run in CUDA C.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labkit.kernels import sparse
from labkit.kernels.ladder import Array, Step
from labkit.kernels.sparse_matrices import AVERAGE, LONG, arrays_of, even, skewed, to_ell
from labkit.timing import Case, Experiment
from labkit.timing.workloads import random_array

#: The host makes a matrix of this many rows, and the GPU repeats it down the diagonal, which is far quicker.
PIECE = 2**13
_STEPS = [step.in_cuda_c for step in (sparse.ladder[0], sparse.ell, sparse.ladder[1], sparse.ladder[2])]


def _repeated(array: np.ndarray, copies: int, increase: int = 0) -> Array:
    """Copies along the last axis, each `increase` more than the one before."""
    import cupy

    increases = cupy.asarray((increase * np.arange(copies)).astype(array.dtype))
    return (cupy.asarray(array)[..., None, :] + increases[:, None]).reshape(*array.shape[:-1], -1)


def _csr(piece: Any, copies: int) -> tuple[Array, ...]:
    import cupy

    starts, columns, values = arrays_of(piece)
    starts = cupy.concatenate([cupy.zeros(1, np.int32), _repeated(starts[1:], copies, piece.nnz)])
    return starts, _repeated(columns, copies, PIECE), _repeated(values, copies)


def _ell(piece: Any, copies: int) -> tuple[Array, ...]:
    columns, values = to_ell(piece)
    return _repeated(columns, copies, PIECE), _repeated(values, copies)


def _ours(step: Step, make: Callable[[int], Any], rows: int) -> Callable[[], object]:
    import cupy

    matrix = (_ell if step.name == sparse.ell.name else _csr)(make(PIECE), rows // PIECE)
    return partial(step, *matrix, random_array(rows), out=cupy.empty(rows, np.float32))


def _cusparse(make: Callable[[int], Any], rows: int) -> Callable[[], object]:
    from cupyx.scipy.sparse import csr_matrix

    starts, columns, values = _csr(make(PIECE), rows // PIECE)
    matrix, x = csr_matrix((values, columns, starts), shape=(rows, rows)), random_array(rows)
    return lambda: matrix @ x


def _cases(make: Callable[[int], Any]) -> list[Case]:
    ours = [Case(f"{make.__name__} rows: {step.name}", partial(_ours, step, make)) for step in _STEPS]
    return [*ours, Case(f"{make.__name__} rows: cuSPARSE", partial(_cusparse, make), reference=True)]


experiment = Experiment(
    title="Sparse matrix times vector",
    size_label="rows",
    sizes=[2**16, 2**18, 2**20, 2**22],
    cases=[*_cases(even), *_cases(skewed)],
    kernels=[even, skewed, *(part for step in _STEPS for part in (step.kernel, step.launcher))],
    memory=lambda rows: (rows + 2 * PIECE) * (8 * LONG + 12),  # ELL, on skewed rows.
    bytes_moved=lambda rows: rows * (8 * AVERAGE + 12),
    flops=lambda rows: 2 * AVERAGE * rows,
)
