"""Wheel odometry with systematic errors."""

import numpy as np

from rover_dqn.geometry.se2 import rotate_points

# Unequal wheels curve a straight path. Over this distance, the sideways error is the drift.
CURVATURE_REFERENCE_METERS = 10


class DriftingOdometry:
    """Integrates each rover's true motion with errors of the relative size `drift`.

    Distances are too long or too short by that fraction, and so are rotations. Straight paths curve
    to one side. The three signs are sampled for each episode.
    """

    def __init__(self, rover_count: int, drift: float) -> None:
        self._drift = drift
        self._errors, self._true_poses, self._poses = np.zeros((3, rover_count, 3))

    def sample_errors(self, rover_index: int, rng: np.random.Generator) -> None:
        self._errors[rover_index] = self._drift * rng.choice([-1, 1], 3)

    def update_poses(self, true_poses: np.ndarray, reset_mask: np.ndarray) -> np.ndarray:
        """Return the measured (x, y, yaw) of each rover. It is exact for those in `reset_mask`."""
        if not self._drift:
            return true_poses.copy()
        distance_errors, rotation_errors, curvature_errors = self._errors.T
        motion = true_poses - self._true_poses
        forward_distances = rotate_points(motion[:, :2], -self._true_poses[:, 2])[:, 0]
        translations = rotate_points(motion[:, :2], self._poses[:, 2] - self._true_poses[:, 2])
        self._poses[:, :2] += translations * (1 + distance_errors[:, None])
        self._poses[:, 2] = _wrap_angles(
            self._poses[:, 2]
            + _wrap_angles(motion[:, 2]) * (1 + rotation_errors)
            + forward_distances * 2 * curvature_errors / CURVATURE_REFERENCE_METERS
        )
        self._poses[reset_mask], self._true_poses = true_poses[reset_mask], true_poses.copy()
        return self._poses.copy()


def _wrap_angles(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
