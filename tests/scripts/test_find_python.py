import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/find_python.sh"


def find(folder, python, system="Linux", machine="aarch64"):
    uname = folder / "uname"
    uname.write_text(f'#!/bin/sh\n[ "$1" = -s ] && echo {system} || echo {machine}\n')
    uname.chmod(0o755)
    environment = {"PATH": f"{folder}:{os.defpath}"}
    return subprocess.run(["sh", SCRIPT, python], env=environment, capture_output=True, text=True)


def test_a_path_with_spaces(tmp_path):
    python = tmp_path / "my python"
    python.symlink_to(sys.executable)
    assert find(tmp_path, python).stdout == f"{python}\n"


@pytest.mark.parametrize(
    ("host", "words"),
    [({"system": "Darwin"}, "macOS"), ({"machine": "armv7l"}, "64-bit"), ({}, "Python 3.10 or later")],
)
def test_an_unfit_machine_is_told_why(tmp_path, host, words):
    result = find(tmp_path, "false", **host)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr
