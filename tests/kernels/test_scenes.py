import numpy as np
import pytest

import labkit
from labkit.kernels import scenes, suspects


# The lines are those in compute-sanitizer's reports on an H200, which lesson 16 quotes.
@pytest.mark.parametrize(
    ("scene", "kind", "line"),
    [("portrait", "out-of-bounds", 11), ("portrait_pooled", "out-of-bounds", 11), ("mask", "barrier", 36)],
)
def test_a_scene_in_cuda_c_has_the_fault_that_the_sanitizer_found(gpu, scene, kind, line):
    scenes.SCENES[scene]()
    assert (gpu.findings[0].kind, gpu.findings[0].line) == (kind, line)


@pytest.mark.parametrize(("scene", "kind"), [("heat", "race"), ("sums", "uninitialised")])
def test_a_scene_in_numba_has_only_its_own_fault(gpu, scene, kind):
    scenes.SCENES[scene]()
    assert {finding.kind for finding in gpu.findings} == {kind}


def test_the_twin_of_diffuse_has_its_race(gpu):
    trace = labkit.trace(suspects.diffuse_c, 1, suspects.ROD, np.ones(suspects.ROD, np.float32), np.int32(2))
    assert {finding.kind for finding in trace.findings} == {"race"}


@pytest.mark.parametrize("kernel", [suspects.sigmoid_in_chunks, suspects.sigmoid_strided])
def test_the_slow_kernel_and_its_cure_are_both_right(gpu, kernel):
    a, out = np.random.default_rng(0).standard_normal((2, 1001), np.float32)
    assert not labkit.trace(kernel, 2, 32, a, out, np.int32(a.size)).findings
    np.testing.assert_allclose(out, 1 / (1 + np.exp(-a.astype(np.float64))), rtol=1e-5)
