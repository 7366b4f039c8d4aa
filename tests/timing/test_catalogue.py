import pytest

from labkit import timing
from labkit.timing import catalogue, experiments, machine
from labkit.timing.fingerprint import fingerprint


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
