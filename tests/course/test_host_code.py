import numpy as np
import pytest
from numba import cuda

from labkit.course.host_code import Camera, frames_of

FRAMES = np.arange(6, dtype=np.uint8).reshape(2, 3)


def test_the_camera_writes_a_frame_into_the_buffer():
    camera, buffer = Camera(FRAMES), np.zeros(3, np.uint8)
    camera.read(1, buffer)
    assert (len(camera), camera.shape, buffer.tolist()) == (2, (3,), [3, 4, 5])
    assert (frames_of(camera) == FRAMES).all()


@pytest.mark.parametrize("buffer", [np.zeros(3), np.zeros((2, 3), np.uint8)])
def test_a_buffer_that_does_not_fit_is_refused(buffer):
    with pytest.raises(ValueError, match=r"needs a uint8 buffer of shape \(3,\)"):
        Camera(FRAMES).read(0, buffer)


def test_a_write_to_registered_memory_in_flight_is_seen(gpu):
    buffer = np.zeros(3, np.uint8)
    with cuda.pinned(buffer):
        cuda.to_device(buffer, stream=cuda.stream())
        Camera(FRAMES).read(0, buffer)
    assert [finding.kind for finding in gpu.findings] == ["race"]
