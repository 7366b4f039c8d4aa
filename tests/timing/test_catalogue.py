from functools import partial

import numpy as np
import pytest
from matplotlib.text import Text

from labkit import plots, timing
from labkit.timing import catalogue, experiments, machine
from labkit.timing.experiment import Modelled
from labkit.timing.fingerprint import fingerprint

MODELLED = [name for name in catalogue.names() if getattr(catalogue.find(name), "modelled", None)]


def test_every_shipped_experiment_is_recorded_and_not_modelled():
    assert MODELLED == []


@pytest.fixture
def doubling(monkeypatch, gpu):
    """Makes an experiment with no recording, whose kernel runs `spare` threads past the end."""
    from numba import cuda

    @cuda.jit
    def double(a):
        a[cuda.grid(1)] *= 2

    def make(spare):
        def prepare(n):
            return partial(double[n // 256 + spare, 256], cuda.to_device(np.ones(n, np.float32)))

        experiment = timing.Experiment(
            title="Doubling",
            size_label="items",
            sizes=[2**30],
            cases=[timing.Case("in place", prepare), timing.Case("a library", prepare)],
            kernels=[double],
            memory=lambda n: 4 * n,
            bytes_moved=lambda n: 8 * n,
            modelled=Modelled("tx2", [2**14, 2**17], without=["a library"]),
        )
        monkeypatch.setattr(catalogue, "names", lambda: ["doubling"])
        monkeypatch.setattr(catalogue, "find", lambda *_: experiment)

    return make


def test_with_no_recording_the_times_are_modelled_and_say_so(doubling, tmp_path):
    doubling(spare=0)
    times = timing.results("doubling")
    small, large = (m.time for m in times.measurements)
    assert [str(origin) for origin in times.origins] == ["modelled for Jetson TX2"]
    assert large > max(small, 4 * 2**17 / times.ceilings.bytes_per_second)
    words = " ".join(text.get_text() for text in plots.ladder(times).findobj(Text))
    assert "Times modelled for Jetson TX2, not measured." in words
    assert 'Left out "a library": the model cannot see inside the library.' in words
    assert "Medians" not in words
    with pytest.raises(ValueError, match="Modelled times cannot be saved"):
        timing.save(times, tmp_path / "doubling.json")
    with pytest.raises(FileNotFoundError, match="has no recording"):
        timing.recorded("doubling")


def test_a_faulty_case_gets_no_modelled_time(doubling):
    doubling(spare=1)
    with pytest.raises(RuntimeError, match=r"(?s)cannot be modelled.*out-of-bounds"):
        timing.results("doubling")


@pytest.mark.parametrize("name", catalogue.names())
def test_recording_matches_its_experiment(name):
    experiment = catalogue.find(name)
    managed = [case.label for case in getattr(experiment, "cases", ()) if case.managed]
    labels = [label for label in experiment.labels if label not in managed]
    if not labels:
        assert not (catalogue.RECORDINGS / f"{name}.json").exists()
        return
    recording = timing.recorded(name)
    cure = f"On a real GPU, run: LABKIT_MANAGED=off labkit bench --record labkit/timing/recordings {name}"
    assert recording.fingerprint == fingerprint(experiment.kernels), f"A kernel has changed. {cure}"
    assert (recording.cases, recording.sizes) == (labels, list(experiment.sizes)), cure
    assert (recording.name, recording.title) == (name, experiment.title), cure


def test_every_recording_has_an_experiment():
    assert {path.stem for path in catalogue.RECORDINGS.iterdir()} <= set(catalogue.names())


def test_the_virtual_gpu_gives_the_recording(gpu):
    times = timing.results("matmul")
    assert times == timing.recorded("matmul")
    assert f"recorded on {times.card}" in str(times["naive"])
    assert gpu.traces == []


def test_a_new_module_is_found_and_asks_for_its_recording(tmp_path, monkeypatch):
    (tmp_path / "brand_new.py").touch()
    monkeypatch.setattr(experiments, "__path__", [*experiments.__path__, str(tmp_path)])
    with pytest.raises(FileNotFoundError, match=r"labkit bench --record .* brand_new"):
        timing.recorded("brand_new")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=r"no experiment 'matmal'.*matmul"):
        timing.recorded("matmal")


def test_a_real_gpu_measures_afresh():
    if machine.is_virtual():
        pytest.skip("needs a real GPU, and LABKIT_BACKEND=gpu")
    times = timing.results("matvec")
    assert [origin.kind for origin in times.origins] == ["measured"]
    assert times.cases == timing.recorded("matvec").cases
    assert all(0 < m.time.quartiles[0] <= m.time <= m.time.quartiles[1] for m in times.measurements)
