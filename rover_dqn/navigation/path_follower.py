"""A pure pursuit controller: the baseline that shows what the Q-network contributes."""

import math

import numpy as np

TURN_GAIN = 2.5  # In rad/s per radian of bearing.
MAX_DRIVING_BEARING = 0.9  # Beyond this many radians, the robot turns in place.


def select_pursuit_action(
    subgoal: np.ndarray, commands: np.ndarray, allowed_mask: np.ndarray
) -> int:
    """Return the allowed action that best steers to `subgoal`, a position in the base frame."""
    bearing = math.atan2(subgoal[1], subgoal[0])
    linear = commands[:, 0].max() * max(1 - (bearing / MAX_DRIVING_BEARING) ** 2, 0)
    angular = np.clip(TURN_GAIN * bearing, commands[:, 1].min(), commands[:, 1].max())
    errors = abs(commands - (linear, angular)) @ (2, 1) + ~commands.any(axis=1)
    return int(np.where(allowed_mask, errors, np.inf).argmin())
