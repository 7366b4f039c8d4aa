import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from labkit.boards.driver import Driver
from labkit.boards.packages import choose

SCRIPT = Path(__file__).parents[2] / "scripts/build_venv.py"
spec = importlib.util.spec_from_file_location("build_venv", SCRIPT)
build_venv = importlib.util.module_from_spec(spec)
spec.loader.exec_module(build_venv)

NO_GPU = choose(None, None)
CUDA_12 = choose(Driver((12, 4)), None)


class Checkout:
    """A checkout in which venv and pip only record that they ran."""

    def __init__(self, root):
        self.root = root
        self.pip_status = 0
        root.mkdir()
        (root / "pyproject.toml").write_text("first")

    def run(self, command, folder):
        self.steps.append(command[2])
        if command[2] == "pip":
            self.pip_command = command
            return self.pip_status
        (folder / ".venv/bin").mkdir(parents=True, exist_ok=True)
        (folder / ".venv/bin/python").touch()
        return 0

    def build(self, chosen=NO_GPU, **options):
        self.steps = []
        build_venv.build(self.root, chosen, **options)
        return self.steps


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    checkout = Checkout(tmp_path / "my labkit")
    monkeypatch.setattr(build_venv, "_run", checkout.run)
    monkeypatch.setattr(build_venv, "_has_pip", Path.exists)
    assert checkout.build() == ["venv", "pip"]
    return checkout


def test_nothing_happens_until_pyproject_changes(checkout):
    assert checkout.build() == []
    (checkout.root / "pyproject.toml").write_text("second")
    assert checkout.build() == ["pip"]


@pytest.mark.parametrize(("status", "retry"), [(1, ["pip"]), (-9, ["venv", "pip"])])
def test_a_failed_install_is_retried_and_a_killed_one_starts_afresh(checkout, status, retry):
    (checkout.root / "pyproject.toml").write_text("second")
    checkout.pip_status = status
    with pytest.raises(build_venv.SetupError, match="make setup"):
        checkout.build()
    checkout.pip_status = 0
    assert checkout.build() == retry


def test_another_cuda_generation_starts_afresh_and_outlasts_a_missing_driver(checkout):
    assert checkout.build(CUDA_12) == ["venv", "pip"]
    assert checkout.pip_command[-3:] == [".[cu12,gpu,dev]", *CUDA_12.pins]
    assert checkout.build(NO_GPU, keep_choice=True) == []


def test_a_moved_checkout_starts_afresh(checkout):
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert checkout.build() == ["venv", "pip"]


def test_the_script_needs_no_installed_package():
    result = subprocess.run(
        [sys.executable, "-S", SCRIPT, "--cuda", "twelve"], capture_output=True, text=True
    )
    assert "'twelve' is not a CUDA version" in result.stderr
