"""The experiments that ship with labkit, by name."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import Any

from labkit.timing import experiments, machine
from labkit.timing.experiment import run
from labkit.timing.files import load
from labkit.timing.times import Timings

RECORDINGS = Path(__file__).with_name("recordings")


def names() -> list[str]:
    found = pkgutil.iter_modules(experiments.__path__)
    return sorted(module.name for module in found if not module.name.startswith("_"))


def _require(name: str) -> None:
    if name not in names():
        raise ValueError(f"There is no experiment {name!r}. There are: {', '.join(names())}.")


def find(name: str) -> Any:
    _require(name)
    return importlib.import_module(f"{experiments.__name__}.{name}").experiment


def recorded(name: str) -> Timings:
    """The times that ship with labkit, whatever GPU is here."""
    _require(name)
    path = RECORDINGS / f"{name}.json"
    if not path.exists():
        raise FileNotFoundError(
            f"{name} has no recording. On a real GPU, run: labkit bench --record {RECORDINGS} {name}"
        )
    return load(path)


def results(name: str) -> Timings:
    """An experiment's times: measured now on a real GPU, in a few seconds, or else the recorded ones."""
    return recorded(name) if machine.is_virtual() else run(name, find(name), quick=True)
