"""One look at the sensors, and the choice of the temperature that it reports."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Zones on the chip itself. Not PMIC, a constant 50 or 100, nor cv0 to cv2, where a read can hang.
_CHIP_ZONE = re.compile(r"gpu|tj|[bm]?cpu|soc\d*|aux|ao|pll")


class TelemetryError(Exception):
    """Readings cannot be had or kept; the message says why."""


@dataclass(frozen=True)
class Reading:
    """A value is None where the sensor is missing or asleep."""

    seconds: float  # since the first reading
    temperature_c: float | None = None
    gpu_load_percent: float | None = None
    gpu_clock_mhz: float | None = None
    sensor: str = ""  # the zone that gave the temperature
    source: str = ""  # the board or card, or "simulated"


def chip_zone(label: str) -> str | None:
    """Return the plain name of a zone on the chip ("gpu" for "GPU-therm"), or None for any other."""
    name = re.split(r"[-_]", label.strip().lower())[0]
    return name if _CHIP_ZONE.fullmatch(name) else None


def is_temperature(celsius: float) -> bool:
    """Whether a sensor could mean it. One that is powered down reads -256."""
    return -100 < celsius < 200


def gpu_temperature(zones: Iterable[tuple[str, float]]) -> tuple[float | None, str]:
    """Return the GPU's temperature, or else the junction's, or else the hottest; and its zone."""
    awake = {name: celsius for name, celsius in zones if is_temperature(celsius)}
    if not awake:
        return None, ""
    name = "gpu" if "gpu" in awake else "tj" if "tj" in awake else max(awake, key=awake.__getitem__)
    return awake[name], name
