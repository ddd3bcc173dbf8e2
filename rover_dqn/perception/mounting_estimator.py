"""Online correction of small errors in a camera's described roll, pitch and height."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se2 import rotate_points
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation, compute_euler_angles
from rover_dqn.perception.floor_flow import FloorTracker
from rover_dqn.perception.motion_fit import Motion, MotionFit, fit_motion

MAX_CORRECTIONS = math.radians(6), math.radians(6), 0.02  # Of roll, pitch and height in meters.
# A smaller change of a correction is not applied, because rebuilding the view takes time.
MIN_ANGLE_CHANGE, MIN_HEIGHT_CHANGE_FRACTION = math.radians(0.2), 0.02
WINDOW_LENGTH, MIN_MEASUREMENT_COUNT = 300, 8  # In pairs of frames.
# The standard deviations of the prior, and of the noise that a fit's covariance omits.
TILT_STD, ROCKING_STD, TILT_NOISE_STD = map(math.radians, (6, 0.1, 0.3))
MAX_MEASUREMENT_STD = math.radians(2)
# The height is measured in units of the reported distance, so a high camera's is mostly kept.
DESCRIBED_HEIGHT_STD_METERS, DISTANCE_STD_FRACTION = 0.01, 0.04
MIN_FLOOR_DISTANCE_METERS, MIN_FLOOR_POINT_COUNT = 0.04, 2
MIN_POINT_COUNT, MIN_INLIER_FRACTION = 6, 0.55
MAX_TURN_ERROR, MAX_TURN_ERROR_FRACTION = math.radians(1.5), 0.25


class MountingEstimator:
    """Keeps `geometry`: `robot` with the median of the recent measurements, within bounds.

    `camera` is the calibration of the gray frames.
    """

    def __init__(self, camera: CameraIntrinsics, robot: RobotGeometry) -> None:
        self.geometry = self._robot = robot
        self._rotation = build_rotation(*robot.camera_orientation)
        self._camera, self._floor_tracker = camera, FloorTracker(camera, robot)
        # The errors in roll, pitch and height, and their weights.
        self._measurements: list[deque[tuple[float, float]]] = [
            deque(maxlen=WINDOW_LENGTH) for _ in range(3)
        ]
        self._corrections = np.zeros(3)

    def add_frame_pair(
        self, images: tuple[np.ndarray, np.ndarray], rays: np.ndarray, distance: float, turn: float
    ) -> None:
        """Add two gray frames, between which the robot reportedly moved `distance` and `turn`.

        `rays` (2, count, 3) point to static features, if any, in the optical frame of each.
        """
        height, offset = self._robot.camera_position[2], np.array(self._robot.camera_position[:2])
        translation = rotate_points(np.array([distance, 0]), turn / 2)
        translation += rotate_points(offset, turn) - offset
        if has_traveled := abs(distance) >= MIN_FLOOR_DISTANCE_METERS:
            floor_rays = self._floor_tracker.track_floor(*images, translation, turn)
            rays = np.concatenate([rays, floor_rays], axis=1)
        if rays.shape[1] < MIN_POINT_COUNT:
            return
        rays = rays @ (self._rotation @ OPTICAL_AXES).T
        length, heading = math.hypot(*translation), math.atan2(translation[1], translation[0])
        prior = Motion(0, 0, turn, heading, length / height, 0)
        heading_std = math.radians(10 if has_traveled else 60)
        distance_std = (0.02 + 0.3 * length) / height
        prior_std = Motion(
            TILT_STD, TILT_STD, math.radians(5), heading_std, distance_std, ROCKING_STD
        )
        fit = fit_motion(rays[0], rays[1], 1 / self._camera.fx, prior, prior_std)
        if not _is_plausible(fit, prior, prior_std):
            return
        for index in range(2):
            if fit.std[index] < MAX_MEASUREMENT_STD:
                weight = 1 / (fit.std[index] ** 2 + TILT_NOISE_STD**2)
                self._measurements[index].append((fit.motion[index], weight))
        if has_traveled and fit.floor_point_count >= MIN_FLOOR_POINT_COUNT:
            error = length / fit.motion.relative_distance - height
            self._measurements[2].append((error, fit.floor_point_count))
        self._update_geometry()

    def _update_geometry(self) -> None:
        x, y, height = self._robot.camera_position
        errors, uncertainties = np.transpose(list(map(_compute_median, self._measurements)))
        # A larger error is the monitor's to report, or is one in the reported distance.
        errors *= abs(errors) <= MAX_CORRECTIONS
        gain = 1 / (1 + (DISTANCE_STD_FRACTION * height / DESCRIBED_HEIGHT_STD_METERS) ** 2)
        corrections = errors * (1, 1, gain)
        min_changes = MIN_ANGLE_CHANGE, MIN_ANGLE_CHANGE, MIN_HEIGHT_CHANGE_FRACTION * height
        change_mask = abs(corrections - self._corrections) > np.maximum(min_changes, uncertainties)
        if change_mask.any():
            self._corrections = np.where(change_mask, corrections, self._corrections)
            roll_error, pitch_error, height_error = self._corrections.tolist()
            rotation = build_rotation(roll_error, pitch_error, 0) @ self._rotation
            roll, pitch, _ = compute_euler_angles(rotation)
            self.geometry = replace(
                self._robot,
                camera_position=(x, y, height + height_error),
                camera_orientation=(roll, pitch, self._robot.camera_orientation[2]),
            )
            self._floor_tracker = FloorTracker(self._camera, self.geometry)


def _is_plausible(fit: MotionFit, prior: Motion, prior_std: Motion) -> bool:
    """Return False if `fit` may be of mismatched points: it has outliers or contradicts `prior`."""
    errors = Motion(*abs(np.subtract(fit.motion, prior)))
    return (
        fit.inlier_fraction >= MIN_INLIER_FRACTION
        and errors.turn <= MAX_TURN_ERROR + MAX_TURN_ERROR_FRACTION * abs(prior.turn)
        and errors.heading <= prior_std.heading
        and errors.relative_distance <= prior_std.relative_distance / 2
    )


def _compute_median(measurements: deque[tuple[float, float]]) -> tuple[float, float]:
    """Return the weighted median of (value, weight) pairs, and about three standard errors."""
    if len(measurements) < MIN_MEASUREMENT_COUNT:
        return 0, math.inf
    values, weights = np.array(sorted(measurements)).T
    indices = np.searchsorted(weights.cumsum(), weights.sum() * np.array([0.25, 0.5, 0.75]))
    lower, median, upper = values[indices]
    return median, 3 * (upper - lower) / math.sqrt(len(values))
