"""What a student does by accident, tried in a real notebook kernel."""

import os
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

import labkit

STARTUP = Path(labkit.__file__).parent / "cli/jupyter/kernel_startup.py"
DEFINE = """
import cupy as cp, numpy as np
from numba import cuda

@cuda.jit
def wait_for(flag):
    while cuda.atomic.add(flag, 0, 0) == 0:
        pass

early = cp.RawKernel('extern "C" __global__ void k() {}', "k")
"""


@pytest.fixture
def notebook(tmp_path):
    folder = tmp_path / "my course (2)"
    folder.mkdir()
    settings = {"PYTHONSTARTUP": str(STARTUP), "CUDA_VISIBLE_DEVICES": "", "LABKIT_BUDGET": str(2**60)}
    manager, client = start_new_kernel(kernel_name="python3", cwd=folder, env=os.environ | settings)

    def run(code, interrupt_at=None):
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(
                content.get("text") or content.get("ename") or content.get("data", {}).get("text/plain", "")
            )
            if interrupt_at and interrupt_at in shown[-1]:
                manager.interrupt_kernel()

        client.execute_interactive(code, output_hook=keep, timeout=600)
        return "".join(shown)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_each_accident_gets_a_clear_message_and_loses_nothing(notebook):
    assert "Run All Above" in notebook("labkit.check('02.reverse', None)")
    assert notebook(DEFINE) == ""
    assert "Run the first cell" in notebook("wait_for[1, 1](np.ones(1, np.int32))")
    assert "Run the first cell" in notebook("cp.zeros(3)")

    assert "using a virtual" in notebook("import labkit; labkit.start()")
    assert (
        notebook("kept = cuda.to_device(np.int32([7])); wait_for[1, 1](kept); print(cp.ones(2))")
        == "[1. 1.]\n"
    )
    assert "made before labkit.start()" in notebook("early((1,), (1,), ())")
    assert "using a virtual" in notebook("labkit.start()")

    endless = "print('going', flush=True); wait_for[1, 32](cuda.to_device(np.int32([0])))"
    assert "KeyboardInterrupt" in notebook(endless, interrupt_at="going")
    assert notebook("wait_for[1, 1](kept); print(kept.copy_to_host())") == "[7]\n"
    assert notebook("1 / 0") == "ZeroDivisionError"
