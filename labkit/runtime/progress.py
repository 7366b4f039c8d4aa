"""Saying what the user is waiting for: a launch that turns out to be long, or the engine's first build."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any

from labkit.runtime.display import in_notebook
from labkit.vgpu import engine_cache

_QUIET_SECONDS = 3.0
_SECONDS_BETWEEN_LINES = 10.0


def _show_widget(kind: str, **options: Any) -> Any:
    import ipywidgets
    from IPython.display import display

    widget = getattr(ipywidgets, kind)(**options)
    # With no text form, it leaves nothing for nbval to compare.
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view}, raw=True)
    return widget


def waiting_for(text: str) -> contextlib.AbstractContextManager[Any]:
    if in_notebook():
        return contextlib.closing(_show_widget("Label", value=f"labkit: {text}"))
    return engine_cache.on_stderr(text)


class Progress:
    def __init__(self, kernel: str) -> None:
        self._label = f"{kernel} on the virtual GPU"
        self._next: float | None = None
        self._widget: Any = None
        self._on_terminal = False

    def __enter__(self) -> Progress:
        return self

    def update(self, fraction: float) -> None:
        now = time.monotonic()
        if self._next is None:
            self._next = now + _QUIET_SECONDS
        if now < self._next:
            return
        self._next = now + 0.25
        if in_notebook():
            self._update_widget(fraction)
        elif sys.stderr.isatty():
            self._on_terminal = True
            print(f"\r{self._label}: {fraction:4.0%}", end="", file=sys.stderr, flush=True)
        else:
            self._next = now + _SECONDS_BETWEEN_LINES
            print(f"{self._label}: {fraction:.0%}", file=sys.stderr, flush=True)

    def _update_widget(self, fraction: float) -> None:
        if self._widget is None:
            style = {"description_width": "initial"}
            self._widget = _show_widget("FloatProgress", max=1, description=self._label, style=style)
        self._widget.value = fraction

    def __exit__(self, *_: object) -> None:
        if self._widget is not None:
            self._widget.close()
        if self._on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
