import numpy as np
import pytest

import labkit
from labkit import boards
from labkit.course.exercise import Case
from labkit.course.outcome import Outcome
from labkit.kernels.transfers import halve


def outcome(*traces):
    return Outcome(Case({}, {}), boards.get("t4"), traces=list(traces))


def test_with_no_launch_every_counter_exists_and_is_zero(gpu):
    trace = labkit.trace(halve, 1, 32, np.ones(32, np.float32), np.empty(32, np.float32))
    launched, idle = outcome(trace).counters, outcome().counters
    assert launched["global_load_bytes"] == 128
    assert idle == dict.fromkeys(launched, 0)
    assert idle["registers_per_thread"] == 0


def test_a_misspelt_counter_is_still_refused():
    with pytest.raises(KeyError, match=r"no counter 'global_loads'.*global_load_bytes"):
        outcome().counters["global_loads"]
