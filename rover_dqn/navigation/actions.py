"""The velocity commands among which a navigation policy selects, for any speed limits."""

import numpy as np

STOP_ACTION = 0
MIN_FORWARD_SPEED, REVERSE_SPEED = 0.12, 0.15  # In m/s.
SPEED_STEP = 0.28  # In m/s: how much the next command may be faster or slower than the last.
_MOVING_TURNS = (0, 0.15, -0.15, 0.45, -0.45, 1, -1)
# For each of the four speeds of `build_commands`, the fractions of the angular speed limit.
_TURNS_BY_SPEED = ((0, 0.3, -0.3, 1, -1), _MOVING_TURNS, _MOVING_TURNS, (0, 0.3, -0.3))
_SPEED_INDICES = np.repeat(np.arange(4), [len(turns) for turns in _TURNS_BY_SPEED])
_TURNS = np.concatenate(_TURNS_BY_SPEED)
ACTION_COUNT = len(_TURNS)
MAX_TURN_SPEED = 1.5  # In rad/s. Faster turns blur frames, and pass what the camera has seen.


def build_commands(previous_speed: float, speed_limits: np.ndarray) -> np.ndarray:
    """Return each action's (m/s, rad/s). Its speed is zero, slower, faster or reverse."""
    max_linear, max_angular = speed_limits
    fast = min(max(previous_speed, 0) + SPEED_STEP, max_linear)
    slow = min(
        max(previous_speed - SPEED_STEP, MIN_FORWARD_SPEED), max(fast / 2, fast - SPEED_STEP)
    )
    speeds = np.array([0, slow, fast, -min(REVERSE_SPEED, max_linear)])
    return np.column_stack([speeds[_SPEED_INDICES], _TURNS * min(max_angular, MAX_TURN_SPEED)])
