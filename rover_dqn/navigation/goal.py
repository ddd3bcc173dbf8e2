"""A goal, and the ways in which it can end."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Goal:
    """A position, or a path to follow to its last position, in the frame `frame_id`."""

    frame_id: str
    positions: np.ndarray  # Shape (count, 3), in meters.
    direction: np.ndarray | None = None  # Shape (3,): where the robot must face at the end.

    @classmethod
    def from_position(cls, frame_id: str, x: float, y: float, heading: float | None = None) -> Self:
        direction = None if heading is None else np.array([math.cos(heading), math.sin(heading), 0])
        return cls(frame_id, np.array([[x, y, 0.0]]), direction)


class GoalState(Enum):
    NONE = auto()
    ACTIVE = auto()
    REACHED = auto()
    CANCELED = auto()
    FAILED = auto()


class GoalFailure(Enum):
    INVALID_GOAL = auto()
    NO_TRANSFORM = auto()
    NO_PATH = auto()
    NO_PROGRESS = auto()
    ODOMETRY_JUMP = auto()
    EXPIRED = auto()
    DISABLED = auto()
    PREEMPTED = auto()


class GoalStatus(NamedTuple):
    state: GoalState
    reason: str = ""  # Why no goal is active.
    failure: GoalFailure | None = None
