"""Blocks start in waves, each shuffled as NumPy would shuffle it."""

import numpy as np
import pytest
from numba import cuda

import labkit


@cuda.jit
def sign_in(order, count):
    order[cuda.atomic.add(count, 0, 1)] = cuda.blockIdx.x


@pytest.mark.parametrize("seed", [0, 7, 2**32, 10**17])
@pytest.mark.parametrize("blocks", [1, 2, 100, 256, 700])
def test_the_order_is_numpys_permutation_for_the_seed_and_the_launch(monkeypatch, seed, blocks):
    monkeypatch.setenv("LABKIT_SEED", str(seed))
    with labkit.virtual(quiet=True):
        for launch in (1, 2):
            sign_in[blocks, 1](order := np.zeros(blocks, np.int64), np.zeros(1, np.int32))
            random, wave = np.random.default_rng((seed, launch)), min(blocks, 256)
            first, whole = random.permutation(wave), blocks - blocks % wave
            waves = [start + first for start in range(0, whole, wave)]
            expected = np.concatenate([*waves, whole + random.permutation(blocks % wave)])
            assert order.tolist() == expected.tolist()
