"""Planar transforms. A pose is (x, y, yaw), in meters and counterclockwise radians."""

import numpy as np


def compute_range_and_bearing(pose: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Return the range and bearing from `pose` to the position `goal`, as float32.

    Either may have one batch axis. The bearing is positive to the left, and within ±π.
    """
    x, y = (goal - pose[..., :2]).T
    bearing = (np.arctan2(y, x) - pose[..., 2] + np.pi) % (2 * np.pi) - np.pi
    return np.stack([np.hypot(x, y), bearing], axis=-1).astype(np.float32)


def rotate_points(points: np.ndarray, yaw: np.ndarray | float) -> np.ndarray:
    """Rotate `points` (..., 2) about the origin. `yaw` broadcasts with their leading axes."""
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(yaw), np.sin(yaw)
    rotated_x = cos * x - sin * y
    rotated = np.empty((*rotated_x.shape, 2), rotated_x.dtype)  # Faster than np.stack.
    rotated[..., 0], rotated[..., 1] = rotated_x, sin * x + cos * y
    return rotated


def transform_points(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform `points` (..., 2) from the frame of `pose` (..., 3) to that frame's parent.

    The leading axes broadcast: pass `poses[:, None]` to transform several points for each pose.
    """
    return pose[..., :2] + rotate_points(points, pose[..., 2])
