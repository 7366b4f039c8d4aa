"""Running one source under the recorder, in a process of its own. `replay.py record` starts it."""

from __future__ import annotations

import contextlib
import os
import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from replay_engine import Recorder
from replay_format import Recording

import labkit


def _seed_everything() -> None:
    """Two recordings can be compared only if their inputs are the same."""
    random.seed(0)
    np.random.seed(0)
    # Every generator that is given no seed draws one from here, as those behind `cupy.random` do.
    vars(np.random.bit_generator)["randbits"] = random.Random(0).getrandbits


def _fix_link_order() -> None:
    """numba-cuda keeps a kernel's device functions in a set, so their addresses would order its PTX."""
    from numba.cuda.codegen import CUDACodeLibrary

    CUDACodeLibrary.__hash__ = lambda library: hash(library.name)


def _run_notebook(path: Path, course: Path) -> None:
    import nbformat
    from IPython.core.interactiveshell import InteractiveShell

    from labkit.course import workspace

    workspace.populate(Path.cwd(), course)
    os.chdir("notebooks" if path.parent.name == "notebooks" else "exercises")
    shell = InteractiveShell.instance()
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            result = shell.run_cell(cell.source)
            if "raises-exception" not in cell.metadata.get("tags", ()):
                result.raise_error()


def _run_program(path: Path) -> None:
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    with labkit.virtual(quiet=True):
        runpy.run_path(str(path), run_name="__main__")


def _run(path: Path, course: Path) -> None:
    if path.suffix == ".ipynb":
        _run_notebook(path, course)
    elif path.is_dir():
        for program in sorted(path.glob("*.py")):
            # A faulty program may well end in an exception.
            with contextlib.suppress(Exception, SystemExit):
                _run_program(program)
    elif path.name.startswith("test_"):
        import pytest

        if pytest.main(["-q", "-p", "no:cacheprovider", str(path)]):
            raise SystemExit(f"{path} has failing tests.")
    else:
        _run_program(path)


def main(folder: str, name: str, source: str, course: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # Paths appear in PTX and in findings. These names replace those that differ between checkouts.
        folders = {
            sys.prefix: "/environment",
            str(Path(labkit.__file__).parent): "/package",
            str(Path(__file__).parent): "/scripts",
            course: "/course",
            scratch: "/scratch",
        }
        recording = Recording(Path(folder))
        recorder = Recorder(recording, folders)
        _seed_everything()
        _fix_link_order()
        _run(Path(source), Path(course))
        recording.write(name, recorder.lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
