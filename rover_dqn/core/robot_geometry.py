"""The camera mounting and the body of a robot, independent of where they were read."""

from dataclasses import dataclass

import numpy as np

FLOOR_FRAME = "base_footprint"  # As in REP 120.
MAX_HIDDEN_RANGE_METERS = 0.5


@dataclass(frozen=True)
class RobotGeometry:
    """Lengths are in meters, in the frame `base_frame` with its origin lowered to the floor.

    The axes are x forward, y left and z up.
    """

    camera_position: tuple[float, float, float]
    # Roll, pitch and yaw in radians of the camera's x-forward frame. Positive pitch looks down.
    camera_orientation: tuple[float, float, float]
    footprint: tuple[tuple[float, float], ...] | None  # Polygon vertices, or None if unknown.
    height: float  # Of the robot's top.
    base_frame: str
    hidden_range: float = 0  # Ahead of the camera, to which the body hides the floor.


def compute_hidden_range(points: np.ndarray, camera_position: tuple[float, float, float]) -> float:
    """Return the `hidden_range` for the vertices `points` (count, 3) of a body's collisions.

    A range over MAX_HIDDEN_RANGE_METERS is attributed to a coarse shape, and ignored.
    """
    x, _, height = camera_position
    points = points[points[:, 2] < height]
    ranges = (points[:, 0] - x) * height / (height - points[:, 2])
    return round(float(ranges[ranges <= MAX_HIDDEN_RANGE_METERS].max(initial=0)), 6)
