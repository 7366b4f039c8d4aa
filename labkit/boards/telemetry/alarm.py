"""A temperature alarm that does not chatter around its limit."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass
class Alarm:
    """Comes on at `limit_c`, and goes off only below `limit_c - hysteresis_c`."""

    limit_c: float
    hysteresis_c: float = 3.0
    is_on: bool = False

    def __post_init__(self) -> None:
        if not math.isfinite(self.limit_c):
            raise ValueError(f"The alarm's limit must be a temperature, not {self.limit_c}.")
        if not 0 <= self.hysteresis_c < math.inf:
            raise ValueError(f"The hysteresis must be 0 or more degrees, not {self.hysteresis_c}.")

    def update(self, temperature_c: float | None) -> bool:
        """Return whether the alarm is now on. A missing reading changes nothing."""
        if temperature_c is not None:
            self.is_on = temperature_c >= self.limit_c - (self.hysteresis_c if self.is_on else 0)
        return self.is_on
