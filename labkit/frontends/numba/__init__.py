"""Running numba.cuda on the virtual GPU. Every use of a private name of numba-cuda is in this package.

All of numba-cuda stays in use: arrays, dispatch, marshalling and the compiler. Its calls to the driver
are passed to the current virtual device, and a few steps of a launch have short cuts.
"""

from labkit.frontends.numba import arguments, driver, launches, marks, reuse
from labkit.frontends.numba.real import forbid_managed_memory, is_kernel, prepare, real_gpu
from labkit.frontends.patches import Patches

__all__ = ["forbid_managed_memory", "go_virtual", "is_kernel", "marks", "prepare", "real_gpu"]


def go_virtual(patches: Patches) -> None:
    driver.install(patches)
    reuse.install(patches)
    arguments.install(patches)
    launches.install(patches)
