"""Whether the robot drives, and why not."""

from enum import Enum, auto
from typing import NamedTuple


class DriveState(Enum):
    DRIVING = auto()
    ARRIVED = auto()
    WAITING_FOR_CAMERA = auto()
    WAITING_FOR_GOAL = auto()
    PAUSED = auto()
    DISABLED = auto()
    FAULT = auto()


class DriveStatus(NamedTuple):
    state: DriveState
    reason: str = ""  # Why the robot is stopped.
