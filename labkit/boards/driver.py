"""What NVIDIA's driver says about this machine, asked before any CUDA package is installed."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@dataclass(frozen=True)
class Driver:
    cuda: tuple[int, int]  # the newest CUDA that it supports
    compute_capability: tuple[int, int] | None = None  # of the first GPU; None if none answers
    error: int = 0  # the CUresult of starting it


def probe(library: str = "libcuda.so.1") -> Driver | None:
    """Return the installed driver, or None if there is none."""
    try:
        cuda = ctypes.CDLL(library)
    except OSError:
        return None
    number = ctypes.c_int()
    # A toolkit's stub library loads, but fails even this call.
    if cuda.cuDriverGetVersion(ctypes.byref(number)) or not number.value:
        return None
    version = (number.value // 1000, number.value % 1000 // 10)
    device = ctypes.c_int()
    if error := cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), 0):
        return Driver(version, error=error)
    capability = []
    for attribute in _CAPABILITY_ATTRIBUTES:
        if error := cuda.cuDeviceGetAttribute(ctypes.byref(number), attribute, device):
            return Driver(version, error=error)
        capability.append(number.value)
    return Driver(version, (capability[0], capability[1]))
