"""The limits on a goal, which training and deployment share."""

from typing import NamedTuple

GOAL_TOLERANCE_METERS = 0.3
MAX_GOAL_DISTANCE_METERS = 1000


class GoalTolerances(NamedTuple):
    position: float = GOAL_TOLERANCE_METERS
    heading: float = 0.25  # In radians.
    transform_age: float = 1.0  # In seconds.
