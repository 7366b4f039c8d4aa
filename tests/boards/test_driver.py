import ctypes
from types import SimpleNamespace

from labkit.boards import driver


def install(monkeypatch, version, init_error=0):
    def answer(pointer, value):
        pointer._obj.value = value
        return 0

    library = SimpleNamespace(
        cuDriverGetVersion=lambda out: answer(out, version),
        cuInit=lambda flags: init_error,
        cuDeviceGet=lambda out, index: answer(out, 0),
        cuDeviceGetAttribute=lambda out, attribute, device: answer(out, {75: 8, 76: 7}[attribute]),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)


def test_no_library_means_no_driver(tmp_path):
    assert driver.probe(str(tmp_path / "libcuda.so.1")) is None


def test_version_and_capability(monkeypatch):
    install(monkeypatch, 12060)
    assert driver.probe() == driver.Driver((12, 6), (8, 7))


def test_a_driver_without_a_gpu_keeps_its_error(monkeypatch):
    install(monkeypatch, 13000, init_error=100)
    assert driver.probe() == driver.Driver((13, 0), None, 100)
