"""CUB as a peer. It can be built anywhere, and run only on a real GPU."""

import ctypes

import numpy as np
import pytest

from labkit.devices.remote.failures import NotForBoard
from labkit.timing import cub, machine
from labkit.toolchain.nvcc import installation


def test_a_call_is_built_once_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    library = cub.build(cub.SUM, "87")
    assert ctypes.CDLL(str(library)).run
    monkeypatch.setattr(installation, "run", lambda *_: pytest.fail("It was built again."))
    assert [cub.build(cub.SUM, "87")] == list(library.parent.iterdir())


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (installation.ToolchainError("No nvcc."), "takes nvcc"),
        (installation.BuildFailed("bad\nmore"), ": bad$"),
    ],
)
def test_with_no_working_nvcc_it_is_left_out(monkeypatch, error, reason):
    def fail():
        raise error

    monkeypatch.setattr(installation, "find", fail)
    with pytest.raises(NotForBoard, match=reason):
        cub._loaded(cub.SUM, "87")


def test_it_never_gets_the_virtual_gpus_addresses(gpu):
    import cupy as cp

    with pytest.raises(NotForBoard, match="own GPU"):
        cub.SUM(cp.ones(4, np.float32))


@pytest.mark.parametrize(
    ("algorithm", "specification"),
    [
        (cub.SUM, lambda x: x.sum(keepdims=True)),
        (cub.SCAN, np.cumsum),
        (cub.HISTOGRAM, lambda x: np.bincount(x, minlength=256)),
        (cub.SORT, np.sort),
    ],
)
def test_it_matches_numpy_on_a_real_gpu(algorithm, specification):
    if machine.is_virtual():
        pytest.skip("needs a real GPU, and LABKIT_BACKEND=gpu")
    import cupy as cp

    items = np.random.default_rng(0).integers(0, 256, 50_001).astype(algorithm.input_type)
    np.testing.assert_array_equal(algorithm(cp.asarray(items)).get(), specification(items))
