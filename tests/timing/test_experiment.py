from dataclasses import replace

import pytest

from labkit.devices.errors import CudaError, ErrorCode
from labkit.devices.remote.failures import NotForBoard
from labkit.timing import Case, Experiment, Origin, Time, experiment, machine, recorded
from labkit.timing.experiments import peers


@pytest.fixture(autouse=True)
def small_gpu(monkeypatch):
    """1,000 bytes to spare, and work that returns the time that it is to have taken."""
    monkeypatch.setattr(machine, "usable_memory", lambda: 1000)
    monkeypatch.setattr(experiment, "benchmark", lambda work, clock: Time(work(), Origin("measured", clock)))


def lasting(seconds_an_item):
    return lambda size: lambda: seconds_an_item * size


def make(*cases, sizes=(1, 10, 100, 1000)):
    return Experiment(
        title="Test", size_label="n", sizes=sizes, cases=cases, kernels=[], memory=lambda n: 4 * n, flops=abs
    )


def reached(measurements):
    return {m.case: m.size for m in measurements}


def test_sizes_that_do_not_fit_are_left_out_and_named(capsys):
    assert len(list(make(Case("a", lasting(1)), sizes=[1, 250]).measure())) == 2
    assert not capsys.readouterr().err
    assert [m.size for m in make(Case("a", lasting(1))).measure()] == [1, 10, 100]
    assert "'Test' leaves out n = 1,000, for want of memory" in capsys.readouterr().err
    with pytest.raises(MemoryError, match="'Test' needs 4 MiB"):
        list(make(Case("a", lasting(1)), sizes=[2**20]).measure())


def test_only_a_quick_run_gives_up_on_a_slow_case():
    both = make(Case("slow", lasting(0.01)), Case("fast", lasting(1e-6)))
    assert reached(both.measure(quick=True)) == {"slow": 10, "fast": 100}
    assert reached(both.measure()) == {"slow": 100, "fast": 100}


def test_a_case_has_its_own_clock_and_amounts():
    ours, own = make(
        Case("a", lasting(1)), Case("b", lasting(1), "host", flops=lambda n: 9), sizes=[5]
    ).measure()
    assert (ours.time.origin.device, ours.flops, ours.bytes_moved) == ("gpu", 5, None)
    assert (own.time.origin.device, own.flops) == ("host", 9)


@pytest.mark.parametrize(("setting", "cases"), [("off", ["plain"]), ("on", ["plain", "managed"])])
def test_managed_cases_obey_the_switch(monkeypatch, setting, cases):
    monkeypatch.setenv("LABKIT_MANAGED", setting)
    both = make(Case("plain", lasting(1)), Case("managed", lasting(1), managed=True))
    assert list(reached(both.measure())) == cases


def refusing(error):
    def prepare(size):
        raise error

    return prepare


def test_a_case_that_this_gpu_lacks_is_left_out_with_its_reason(gpu):
    both, left_out = make(Case("a", refusing(NotForBoard("it is too old."))), Case("b", lasting(1))), {}
    assert (reached(both.measure(left_out=left_out)), left_out) == ({"b": 100}, {"a": "it is too old"})


def test_an_error_of_this_machines_gpu_is_not_passed_over(gpu):
    with pytest.raises(CudaError):
        list(make(Case("a", refusing(CudaError(ErrorCode.INVALID_VALUE, "no")))).measure(left_out={}))


def test_with_no_cub_a_row_names_the_library_that_was_timed():
    times = recorded("peers")
    times = replace(times, measurements=tuple(m for m in times.measurements if m.case != "CUB"))
    [row] = (row for row in peers.rows(times) if row["case"] == "sort")
    assert (row["peer"], row["peer_seconds"]) == ("cupy.sort", times["library", "sort: 2^28"])


def test_cases_need_different_labels():
    with pytest.raises(ValueError, match="different labels"):
        make(Case("a", lasting(1)), Case("a", lasting(2)))


def test_contests_shrink_to_the_memory_and_say_so():
    fitted = [contest.within(2**30) for contest in peers.CONTESTS]
    assert all(contest.workload.memory(contest.shape) <= 2**30 for contest in fitted)
    assert {"transpose: 8192 x 8192", "scan: 2^26", "matvec: 4096 x 4096"} <= {c.label for c in fitted}
    with pytest.raises(MemoryError, match="too few for matvec"):
        peers.CONTESTS[0].within(8)
