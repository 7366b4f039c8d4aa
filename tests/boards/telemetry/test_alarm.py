import math

import pytest

from labkit.boards.telemetry import Alarm


def test_it_holds_between_its_limits_and_through_missing_readings():
    alarm = Alarm(60, 3)
    states = [alarm.update(celsius) for celsius in (59.9, 60, 58, None, 57, 56.9, None, 59)]
    assert states == [False, True, True, True, True, False, False, False]


@pytest.mark.parametrize(("limit", "hysteresis"), [(math.nan, 3), (60, -1), (60, math.nan)])
def test_limits_that_could_never_work_are_refused(limit, hysteresis):
    with pytest.raises(ValueError, match="must be"):
        Alarm(limit, hysteresis)
