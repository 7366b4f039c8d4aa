"""Temperature, GPU load and clock: from a Jetson, a desktop card or a log."""

from labkit.boards.telemetry.alarm import Alarm
from labkit.boards.telemetry.reading import Reading, TelemetryError
from labkit.boards.telemetry.sources import EXAMPLE_LOG, live, replay

__all__ = ["EXAMPLE_LOG", "Alarm", "Reading", "TelemetryError", "live", "replay"]
