"""Build .venv with the packages that suit this machine, or bring it up to date. `make setup` runs this."""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # labkit is not installed yet, and labkit.boards runs without its dependencies

from labkit.boards import driver, jetson, packages  # noqa: E402

STAMP_FORMAT = 1


class SetupError(Exception):
    pass


def build(root: Path, chosen: packages.Packages, *, keep_choice: bool = False) -> None:
    """Make root/.venv match pyproject.toml and `chosen`, or its last choice if `keep_choice`."""
    venv = root / ".venv"
    stamp = venv / "labkit-setup.json"
    # Outlives a run that was killed, when pip may have left a package half unpacked.
    installing = venv / "labkit-installing"
    last = _read_stamp(stamp)
    if keep_choice and last:
        chosen = packages.Packages(tuple(last["extras"]), tuple(last["pins"]), "Updating .venv.", False)
    wanted = {
        "format": STAMP_FORMAT,
        "root": str(root),
        "pyproject": hashlib.sha256((root / "pyproject.toml").read_bytes()).hexdigest(),
        "extras": list(chosen.extras),
        "pins": list(chosen.pins),
    }
    python = venv / "bin/python"
    is_sound = not installing.exists() and _has_pip(python)
    if is_sound and last == wanted:
        return

    print(chosen.reason, flush=True)
    # A moved environment has stale paths in its scripts, and two builds of CuPy cannot share one.
    is_foreign = last and (last["root"] != wanted["root"] or last["extras"][0] != chosen.extras[0])
    if not is_sound or is_foreign:
        _create(venv)
    command = [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--prefer-binary"]
    command += ["--editable", f".[{','.join([*chosen.extras, 'dev'])}]", *chosen.pins]
    print(shlex.join(command), flush=True)
    installing.touch()
    status = _run(command, root)
    if status >= 0:  # pip ended by itself, and undoes its own failures
        installing.unlink()
    if status:
        raise SetupError(
            "pip could not install the packages; its reason is above. Run `make setup` to retry."
        )
    stamp.write_text(json.dumps(wanted, indent=1) + "\n", encoding="utf-8")


def _read_stamp(path: Path) -> dict[str, Any] | None:
    try:
        stamp = json.loads(path.read_text(encoding="utf-8"))
        return stamp if stamp["format"] == STAMP_FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _has_pip(python: Path) -> bool:
    try:
        return subprocess.run([python, "-c", "import pip"], capture_output=True).returncode == 0
    except OSError:
        return False


def _create(venv: Path) -> None:
    # Empty only what is known to be an environment.
    clear = ["--clear"] if (venv / "pyvenv.cfg").exists() else []
    # The base Python, because .venv's own may be the one that is running.
    python = getattr(sys, "_base_executable", sys.executable)
    if _run([python, "-m", "venv", *clear, str(venv)], venv.parent):
        raise SetupError("Python could not create .venv. On Debian and Ubuntu: sudo apt install python3-venv")


def _run(command: list[str], folder: Path) -> int:
    return subprocess.run(command, cwd=folder).returncode


def _version(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)\.(\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a CUDA version such as 12.4")
    return int(match[1]), int(match[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", type=_version, help="install for a driver of this CUDA version")
    stated = parser.parse_args().cuda
    found = driver.Driver(stated) if stated else driver.probe()
    board = jetson.detect()
    chosen = packages.choose(found, board)
    if board and chosen.reaches_gpu and not Path("/usr/local/cuda/nvvm").is_dir():
        print(
            "JetPack's CUDA toolkit is not in /usr/local/cuda. Get it with: sudo apt install nvidia-jetpack"
        )
    try:
        with Path(__file__).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # `make lab` and `make test` may start together
            # A cluster's login node has no driver, and must not undo the choice made for its GPU nodes.
            build(ROOT, chosen, keep_choice=found is None and board is None)
    except (SetupError, OSError) as error:
        sys.exit(f"Set-up failed: {error}")
    except KeyboardInterrupt:
        sys.exit("Set-up was interrupted. Run `make setup` to start it again.")


if __name__ == "__main__":
    main()
