"""Recent positions of each robot, for the exploration reward.

The policy's obstacle memory uses the same step counts, so it observes all that the reward uses.
"""

import numpy as np

PATH_HISTORY_STEPS = 200
# The latest positions are always near the robot, so they do not indicate a revisit.
EXCLUDED_RECENT_STEPS = 8
NOVELTY_SCALE_METERS = 0.3


class PathHistory:
    def __init__(self, robot_count: int) -> None:
        self._positions = np.zeros((robot_count, PATH_HISTORY_STEPS, 2))  # Newest first.

    def update_and_compute_novelty(
        self, positions: np.ndarray, reset_mask: np.ndarray
    ) -> np.ndarray:
        """Record `positions`, shape (robot_count, 2) in meters, and return the novelty of each.

        Novelty is 0 on a robot's own path, and approaches 1 far from it. The history of each robot
        in `reset_mask` restarts at its position.
        """
        self._positions[reset_mask] = positions[reset_mask, None]
        self._positions = np.concatenate([positions[:, None], self._positions[:, :-1]], axis=1)
        older_positions = self._positions[:, EXCLUDED_RECENT_STEPS:]
        dx, dy = (older_positions[..., axis] - positions[:, axis, None] for axis in range(2))
        return 1 - np.exp(-(dx * dx + dy * dy).min(axis=1) / NOVELTY_SCALE_METERS**2)
