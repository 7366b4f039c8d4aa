import io

import numpy as np
import pytest

from labkit.boards.telemetry import Alarm, Reading
from labkit.plots.telemetry import sensors_over_time


def test_gaps_missing_sensors_and_the_source_are_shown():
    readings = [
        Reading(second, celsius, 50, source=r"$\bad$") for second, celsius in enumerate([40, None, 70])
    ]
    alarm = Alarm(60)
    figure = sensors_over_time(readings, alarm)
    figure.savefig(io.BytesIO())  # would fail if the source were taken for mathematics
    np.testing.assert_equal(figure.axes[0].lines[0].get_ydata(), [40, np.nan, 70])
    assert [text.get_text() for text in figure.axes[2].texts] == ["not reported"]
    assert "bad" in figure.get_supxlabel()
    assert not alarm.is_on


def test_nothing_to_plot():
    with pytest.raises(ValueError, match="no readings"):
        sensors_over_time([])
