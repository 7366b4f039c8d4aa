"""Pictures. Each function returns a matplotlib Figure, which a notebook shows as the value of a cell."""

from labkit.plots.timings import ladder, roofline, time_against_size

__all__ = ["ladder", "roofline", "time_against_size"]
