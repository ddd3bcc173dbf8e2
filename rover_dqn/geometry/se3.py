"""Rotations and rigid transforms in three dimensions, with the Euler angles of URDF and SDF."""

import math

import numpy as np

Vector = np.ndarray | list[float] | tuple[float, ...]

# Its columns are an optical frame's axes (right, down, forward) in the x-forward camera frame.
OPTICAL_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def build_rotation(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """Return the 3x3 matrix that rotates about the fixed x, y and z axes, in that order."""
    (cos_x, cos_y, cos_z), (sin_x, sin_y, sin_z) = (f((roll, pitch, yaw)) for f in (np.cos, np.sin))
    return (
        np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]])
        @ np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
        @ np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
    )


def convert_quaternion(x: float, y: float, z: float, w: float) -> np.ndarray:
    """Return the 3x3 rotation of a quaternion of any length. It is NaN if the length is 0."""
    norm = math.hypot(x, y, z, w) or math.nan
    x, y, z, w = x / norm, y / norm, z / norm, w / norm
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def build_transform(position: Vector, angles: Vector = (0, 0, 0)) -> np.ndarray:
    """Return the 4x4 transform of a pose. `angles` are roll, pitch and yaw."""
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = build_rotation(*angles), position
    return transform


def compute_euler_angles(rotation: np.ndarray) -> tuple[float, float, float]:
    """Return the roll, pitch and yaw of a 3x3 or 4x4 matrix: the inverse of `build_rotation`."""
    return (
        math.atan2(rotation[2, 1], rotation[2, 2]),
        math.atan2(-rotation[2, 0], math.hypot(rotation[0, 0], rotation[1, 0])),
        math.atan2(rotation[1, 0], rotation[0, 0]),
    )


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` (..., 3) scaled to unit length. A zero vector stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors)).clip(1e-20)[..., None]


def apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4x4 `transform` to `points`, shape (..., 3)."""
    return points @ transform[:3, :3].T + transform[:3, 3]
