import os

import pytest
from hypothesis import HealthCheck, settings

# Tests give the same results with a real GPU present, and never allocate managed memory on it.
os.environ.setdefault("LABKIT_BACKEND", "virtual")
os.environ["LABKIT_MANAGED"] = "off"
os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def gpu():
    """Runs the test on a fresh virtual H200."""
    import labkit

    with labkit.virtual("h200", quiet=True) as virtual_gpu:
        yield virtual_gpu
