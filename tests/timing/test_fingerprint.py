import importlib.util
import itertools

import pytest

from labkit.timing.fingerprint import fingerprint

SOURCE = '''\
from numba import cuda

SCALE = 2
UNUSED = 5

@cuda.jit(device=True)
def scaled(x):
    return SCALE * x

@cuda.jit
def kernel(a):
    """Scales."""
    i = cuda.grid(1)  # Mine.
    if i < a.size:
        a[i] = scaled(a[i])
        a[i] += 1

def launcher(a):
    kernel[1, 32](a)
'''
numbers = itertools.count()


def digest(folder, source):
    spec = importlib.util.spec_from_file_location("kernels", folder / f"k{next(numbers)}.py")
    with open(spec.origin, "w") as file:
        file.write(source)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return fingerprint([module.launcher])


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("# Mine.", "# Reworded.", False),
        ("Scales.", "Reworded.", False),
        ("def kernel(a)", "def kernel(a: object) -> None", False),
        ("UNUSED = 5", "UNUSED = 6", False),
        ("i < a.size", "i <= a.size", True),
        ("        a[i] += 1", "    a[i] += 1", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("SCALE * x", "SCALE + x", True),
        ("@cuda.jit\n", "@cuda.jit(fastmath=True)\n", True),
        ("[1, 32]", "[1, 64]", True),
    ],
)
def test_only_changes_to_the_code_count(tmp_path, old, new, matters):
    assert (digest(tmp_path, SOURCE.replace(old, new)) != digest(tmp_path, SOURCE)) == matters


def test_what_is_no_kernel_is_refused():
    with pytest.raises(TypeError, match="Cannot fingerprint 'add'"):
        fingerprint(["add"])
