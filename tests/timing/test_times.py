import pickle
from dataclasses import replace

import pytest

from labkit import timing
from labkit.timing import Origin, Time
from labkit.timing.units import duration, rate


def test_a_time_is_a_number_that_prints_its_origin():
    time = Time(0.002, Origin("measured", "Card"), (0.0019, 0.0023), runs=9)
    assert time / Time(0.001, time.origin) == 2
    assert f"{time}" == "2 ms ± 200 µs (median of 9, measured here on Card)"
    assert str(Time(3e-6, Origin("modelled", "Board"))) == "3 µs (modelled for Board)"
    assert str(pickle.loads(pickle.dumps(time))) == str(time)


def test_units():
    assert [duration(s) for s in (0, 4.56e-8, 999.7e-6, 1234)] == ["0 s", "45.6 ns", "1 ms", "1230 s"]
    assert rate(4.321e12, "B") == "4.32 TB/s"


def test_a_case_alone_means_the_last_size_that_all_reached():
    whole = timing.recorded("matmul")
    cut = replace(
        whole, measurements=tuple(m for m in whole.measurements if m.case != "naive" or m.size <= 512)
    )
    assert cut["shared tiles"] == whole["shared tiles", 512]
    assert cut.only("shared tiles")["shared tiles"] == whole["shared tiles", 4096]
    assert repr(cut).splitlines()[-1].split()[:2] == ["4,096", "-"]


def test_a_missing_case_or_size_lists_those_present():
    times = timing.recorded("matmul")
    with pytest.raises(KeyError, match=r"no case 'nave'.*'naive'"):
        times["nave"]
    with pytest.raises(KeyError, match=r"not timed at 7.*256"):
        times["naive", 7]
