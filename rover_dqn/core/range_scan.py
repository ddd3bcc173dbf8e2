"""Metric ranges to the obstacles in one camera frame."""

from dataclasses import dataclass

import numpy as np

from rover_dqn.geometry.se2 import rotate_points


@dataclass(frozen=True)
class RangeScan:
    """Horizontal beams from `origin`, the camera's (x, y) in the robot's base frame.

    `bearings` are evenly spaced and increasing, in radians from the x axis. Each of `ranges`, in
    meters, is to the nearest point in the beam's width that the robot's body would hit. As in
    REP 117, +inf is free up to `max_range`, and NaN is unknown. `deviations` holds the expected
    absolute error of each finite range.
    """

    origin: tuple[float, float]
    bearings: np.ndarray
    ranges: np.ndarray
    deviations: np.ndarray
    max_range: float

    def compute_points(self) -> np.ndarray:
        """Return each beam's end (beams, 2) in the base frame. A free beam ends at `max_range`."""
        lengths = np.where(np.isposinf(self.ranges), self.max_range, self.ranges)
        return self.origin + rotate_points(np.outer(lengths, (1, 0)), self.bearings)
