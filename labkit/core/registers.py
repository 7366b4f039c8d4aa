"""A kernel's register count, which costs a compile and is seldom wanted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class RegisterCount:
    """Counts when it is first read or pickled, so what reaches another process is only the answer."""

    def __init__(self, count: int | str | Callable[[], int]) -> None:
        """`count` is the number, the reason why there is none, or a function that asks the assembler."""
        self._count = count
        self._refusal = ""

    def get(self) -> int:
        if callable(self._count):
            self._count = self._count()
        if isinstance(self._count, str):
            raise RuntimeError(f"The kernel's registers could not be counted: {self._count}")
        return self._count

    def outcome(self) -> int | str:
        """The number, or why there is none. The assembler refuses some kernels that the virtual GPU runs."""
        if callable(self._count) and not self._refusal:
            try:
                self._count = self._count()
            except Exception as error:
                self._refusal = str(error) or repr(error)
        return self._refusal if callable(self._count) else self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return RegisterCount, (self.outcome(),)
