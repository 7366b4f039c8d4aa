"""A digest of kernels' source that ignores comments, layout and the Python version."""

from __future__ import annotations

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from labkit.kernels.cuda_c import CudaKernel

_NOT_CODE = {"annotation", "returns", "type_comment", "kind", "ctx"}


def fingerprint(kernels: Iterable[Any]) -> str:
    """Digest kernels or launchers, with the constants, kernels and same-file functions that they name."""
    seen: set[Any] = set()
    parts = [part for kernel in kernels for part in _describe(kernel, seen)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _describe(kernel: Any, seen: set[Any]) -> Iterator[str]:
    if kernel in seen:
        return
    seen.add(kernel)
    if isinstance(kernel, CudaKernel):
        yield from (kernel.essence, *kernel.options)
        return
    function = getattr(kernel, "py_func", kernel)
    if not inspect.isfunction(function):
        raise TypeError(f"Cannot fingerprint {kernel!r}: list Numba kernels, CudaKernels or functions.")
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    yield from _tokens(tree)
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    for name in sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}):
        value = scope.get(name)
        if _is_constant(value):
            yield f"{name}={value!r}"
        elif (
            isinstance(value, CudaKernel)
            or hasattr(value, "py_func")
            or (inspect.isfunction(value) and value.__module__ == function.__module__)
        ):
            yield from _describe(value, seen)


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float)


def _tokens(node: Any) -> Iterator[str]:
    """Like `ast.dump`, whose text changes with the Python version, less docstrings and annotations."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.AST):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if name not in _NOT_CODE and value is not None and value != []:
                yield from (name, *_tokens(value), "end")
    elif isinstance(node, list):
        for item in node:
            yield from _tokens(item)
    else:
        yield repr(node)
