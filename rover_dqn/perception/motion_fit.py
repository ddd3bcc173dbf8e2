"""A robust fit of a camera's tilt and its planar motion to the optical flow between two frames.

Every static point moves in its epipolar plane, which reveals the pitch, and in turns also the roll.
Points on the floor also move by a known amount, which reveals the roll and the height.
"""

from typing import NamedTuple

import numpy as np

# The scales of the robust loss in successive Gauss-Newton steps.
LOSS_SCALES_PIXELS = (3, 1.5, 0.8, 0.5, 0.4)
TRACKING_STD_PIXELS = 0.25
# A point with less parallax would fit the floor even if it were on a wall.
MIN_FLOOR_PARALLAX_PIXELS = 2.0
_DIFFERENCE_STEP = 1e-5
_PERTURBATIONS = _DIFFERENCE_STEP * np.eye(7, 6, -1)


class Motion(NamedTuple):
    """Angles in radians. `roll` and `pitch` rotate the first frame's rays onto a level floor."""

    roll: float
    pitch: float
    turn: float
    heading: float  # Of the camera's translation.
    relative_distance: float  # In units of the camera's height.
    pitch_change: float  # Between the frames, as the body rocks.


class MotionFit(NamedTuple):
    motion: Motion
    std: Motion
    inlier_fraction: float
    floor_point_count: float


def fit_motion(
    first_rays: np.ndarray,
    second_rays: np.ndarray,
    pixel_angle: float,
    prior: Motion,
    prior_std: Motion,
) -> MotionFit:
    """Fit unit rays (count, 3) of the same points, in the base frame of the described mounting."""
    values, prior_information = np.array(prior), np.array(prior_std) ** -2
    for scale in LOSS_SCALES_PIXELS:
        outputs = _compute_residuals(first_rays, second_rays, values + _PERTURBATIONS) / pixel_angle
        residuals, floor_parallaxes = outputs[:2, 0], outputs[2, 0]
        jacobian = np.hstack(outputs[:2, 1:] - residuals[:, None]) / _DIFFERENCE_STEP
        weights = (1 + ((residuals / scale) ** 2).cumsum(axis=0)) ** -2
        weights[1] *= floor_parallaxes > MIN_FLOOR_PARALLAX_PIXELS
        weighted_jacobian = jacobian * weights.ravel() / max(TRACKING_STD_PIXELS, scale / 2) ** 2
        covariance = np.linalg.inv(weighted_jacobian @ jacobian.T + np.diag(prior_information))
        gradient = weighted_jacobian @ residuals.ravel() + prior_information * (values - prior)
        values -= covariance @ gradient
    std = Motion(*np.sqrt(covariance.diagonal()))
    return MotionFit(Motion(*values), std, weights[0].mean(), weights[1].sum())


def _compute_residuals(
    first_rays: np.ndarray, second_rays: np.ndarray, motions: np.ndarray
) -> np.ndarray:
    """Return angles (3, motions, points): the epipolar and floor residuals, and floor parallax."""
    roll, pitch, turn, heading, distance, pitch_change = motions.T[..., None]
    x, y, z = _rotate_rays(first_rays, roll, pitch, -heading)
    end_x, end_y, end_z = _rotate_rays(second_rays, roll, pitch + pitch_change, turn - heading)
    sines = np.hypot(y, z).clip(0.02)
    offsets = (y * end_z - z * end_y) / sines
    floor_angles = np.arctan2(sines, x + distance * z)
    excesses = np.arctan2((y * end_y + z * end_z) / sines, end_x) - floor_angles
    return np.array([offsets, excesses, (floor_angles - np.arctan2(sines, x)) * (z < 0)])


def _rotate_rays(
    rays: np.ndarray, roll: np.ndarray, pitch: np.ndarray, yaw: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y, z = rays.T
    y, z = rotate_coordinates(y, z, roll)
    z, x = rotate_coordinates(z, x, pitch)
    return *rotate_coordinates(x, y, yaw), z


def rotate_coordinates(
    x: np.ndarray, y: np.ndarray, angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = np.cos(angles), np.sin(angles)
    return cos * x - sin * y, sin * x + cos * y
