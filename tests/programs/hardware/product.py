"""Seconds for the first launch of an N x N product on so many cores, as JSON. Usage: product.py N CORES"""

import json
import os
import sys
import time

import numpy as np
from numba import cuda, float32


@cuda.jit
def product(a, b, out):
    column, row = cuda.grid(2)
    total = float32(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    out[row, column] = total


n, cores = map(int, sys.argv[1:])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
a, b, out = (cuda.to_device(np.ones((n, n), np.float32)) for _ in range(3))
product.specialize(a, b, out)
start = time.perf_counter()
product[(n // 16, n // 16), (16, 16)](a, b, out)
print(json.dumps({"seconds": time.perf_counter() - start}))
assert (out.copy_to_host() == n).all()
