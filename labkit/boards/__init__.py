"""The GPUs that labkit can stand in for: their limits, memory behaviour and occupancy."""

from labkit.boards.launch_limits import Refusal, refusal
from labkit.boards.profile import NAMES, Board, get
from labkit.boards.residency import Occupancy, occupancy

__all__ = ["NAMES", "Board", "Occupancy", "Refusal", "get", "occupancy", "refusal"]
