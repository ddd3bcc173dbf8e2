"""Detection of a camera that is not mounted as described, from optical flow while driving.

Each candidate mounting predicts the epipolar lines of a robot that moves on a level floor. The
size of the motion is fitted to the flow, so wheel slip is no evidence. A candidate gains evidence
from each pair of frames that it explains much better than every mounting near the described one,
and loses more with each that it explains worse.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable

import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.motion_fit import rotate_coordinates
from rover_dqn.perception.mounting_estimator import MountingEstimator
from rover_dqn.perception.optical_flow import FeatureTracker

# Two frames are compared once the robot has moved this far, or turned this much, between them.
MIN_DISTANCE_METERS, MIN_TURN = 0.05, math.radians(4)
MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.09, 1.0
MAX_RESPONSE_SECONDS = 0.5  # By which the frames may lag the velocity.
MIN_FLOW_PIXELS, MIN_MOVING_COUNT = 0.7, 12
# The points that fit a candidate span at least this fraction of the frame, unlike a passerby.
MIN_INLIER_SPAN = 0.4
# The points are taken as static only if nearly all move in the frame, across half of its width.
MIN_STATIC_MOVING_FRACTION, MIN_STATIC_SPAN = 0.85, 0.5
MAX_RESIDUAL_PIXELS, MAX_FIT_PIXELS, MIN_ADVANTAGE_PIXELS = 1.5, 0.5, 0.08
MAX_RESIDUAL_RATIO = 0.65
MAX_EVIDENCE_SECONDS, EVIDENCE_LIFETIME_SECONDS = 0.2, 30  # Of one pair of frames.
REQUIRED_EVIDENCE_SECONDS = 1.5
LOSS_PENALTY = 2
MIN_DEPTH_METERS = 0.15
_TILTS_DEGREES = (-30, -20, -13, -8, -2.5, 0, 2.5, 8, 13, 20, 30)
_TOLERATED_TILT_DEGREES = 2.5
_HEADING_OFFSETS = np.linspace(-1, 1, 9)
# The errors in roll, pitch and yaw, in degrees, that have a name. A sideways camera is no
# candidate: it permits any horizontal flow, so it would fit the mistracked edges of plain walls.
_NAMED_ERRORS: dict[tuple[float, float, float], str] = {
    (180, 0, 0): "upside down",
    (90, 0, 0): "rolled onto its right side",
    (-90, 0, 0): "rolled onto its left side",
    (0, 0, 180): "facing backward",
}
_TILT_ERRORS = [(roll, pitch, 0) for roll, pitch in itertools.product(_TILTS_DEGREES, repeat=2)]
_TOLERATED_ERRORS = [e for e in _TILT_ERRORS if max(map(abs, e)) <= _TOLERATED_TILT_DEGREES]
_CANDIDATE_ERRORS = [*_NAMED_ERRORS, *(e for e in _TILT_ERRORS if e not in _TOLERATED_ERRORS)]


class MountingMonitor:
    """Sets `fault` while the flow persistently contradicts the mounting in `robot`."""

    def __init__(self, camera: CameraIntrinsics, robot: RobotGeometry) -> None:
        self._tracker, self._position = FeatureTracker(camera), robot.camera_position
        self._rotation = build_rotation(*robot.camera_orientation) @ OPTICAL_AXES
        # A tolerated mounting also gets each heading offset, for skidding and an unknown axle.
        errors = _CANDIDATE_ERRORS + _TOLERATED_ERRORS * len(_HEADING_OFFSETS)
        angles = robot.camera_orientation + np.radians(errors)
        rotations = [build_rotation(*row) @ OPTICAL_AXES for row in angles]
        self._rotations = np.array(rotations, np.float32).transpose(1, 0, 2).copy()
        self._heading_offsets = np.concatenate(
            [np.zeros(len(_CANDIDATE_ERRORS)), _HEADING_OFFSETS.repeat(len(_TOLERATED_ERRORS))]
        )
        self._velocities: deque[tuple[float, float, float]] = deque(maxlen=128)
        self._key_frame: tuple[float, np.ndarray] | None = None
        self._scores, self._total_residuals = np.zeros((2, len(_CANDIDATE_ERRORS)))
        self._estimator = MountingEstimator(self._tracker.camera, robot)
        self.fault = ""

    @property
    def geometry(self) -> RobotGeometry:
        """`robot`, with the small mounting errors corrected that the flow has shown so far."""
        return self._estimator.geometry

    def add_frame(
        self, stamp: float, velocity: tuple[float, float], get_frame: Callable[[], np.ndarray]
    ) -> None:
        """Record a frame taken at `velocity` (m/s, rad/s). `get_frame` is called only if needed."""
        if self._velocities and stamp <= self._velocities[-1][0]:
            self._velocities.clear()
            self._key_frame = None
        self._velocities.append((stamp, *velocity))
        if not any(velocity):
            self._key_frame = None
            return
        if not self._key_frame or stamp - self._key_frame[0] > MAX_INTERVAL_SECONDS:
            self._key_frame = stamp, self._tracker.shrink_frame(get_frame())
            return
        key_stamp, key_image = self._key_frame
        history, interval = np.array(self._velocities), stamp - key_stamp
        distance, turn = interval * history[history[:, 0] > key_stamp, 1:].mean(axis=0)
        has_moved = abs(distance) >= MIN_DISTANCE_METERS or abs(turn) >= MIN_TURN
        if interval < MIN_INTERVAL_SECONDS or not has_moved:
            return
        self._key_frame = stamp, (image := self._tracker.shrink_frame(get_frame()))
        motions = interval * history[history[:, 0] >= key_stamp - MAX_RESPONSE_SECONDS, 1:]
        if motions[:, 0].min() * motions[:, 0].max() < 0:
            return  # After a reversal, the frames may show the motion in either direction.
        weight = min(interval, MAX_EVIDENCE_SECONDS)
        self._scores *= math.exp(-weight / EVIDENCE_LIFETIME_SECONDS)
        rotation = self._rotation.T @ build_rotation(0, 0, -turn) @ self._rotation
        starts, ends = self._tracker.track_features(key_image, image, rotation)
        moving_mask = np.linalg.norm(ends - starts, axis=1) >= MIN_FLOW_PIXELS
        static_rays = np.zeros((2, 0, 3))
        if moving_mask.sum() >= max(MIN_MOVING_COUNT, len(starts) / 2):
            rays = np.array([self._tracker.compute_rays(xy[moving_mask]) for xy in (starts, ends)])
            residuals = self._compute_residuals(rays[0], rays[1], distance, turn, motions)
            columns = starts[moving_mask, 0] / image.shape[1]
            self._update_scores(residuals, columns, weight)
            if (
                moving_mask.mean() >= MIN_STATIC_MOVING_FRACTION
                and np.ptp(columns) >= MIN_STATIC_SPAN
            ):
                static_rays = rays
        self._estimator.add_frame_pair((key_image, image), static_rays, distance, turn)

    def _compute_residuals(
        self,
        first_rays: np.ndarray,
        second_rays: np.ndarray,
        distance: float,
        turn: float,
        recent_motions: np.ndarray,
    ) -> np.ndarray:
        """Return the pixels (mountings, points) between the flow and what each mounting permits.

        `distance` and `turn` are the reported motion, in meters and radians. `recent_motions`
        (count, 2) are those that each recent velocity would have caused.
        """
        camera_x, camera_y, _ = self._position
        max_distance, max_turn = abs(recent_motions).max(axis=0)
        heading = math.atan2(turn * (distance / 2 + camera_x), distance - turn * camera_y)
        turn_fraction = 0.3 * max_turn / (abs(distance) + 0.3 * max_turn)
        heading_spread = math.radians(15 + 165 * turn_fraction)
        headings = (heading + heading_spread * self._heading_offsets)[:, None].astype(np.float32)
        max_translation = 1.5 * max_distance + (math.hypot(camera_x, camera_y) + 0.05) * max_turn
        turn_limits = (
            1.5 * min(recent_motions[:, 1].min(), 0) - 0.3 * max_distance,
            1.5 * max(recent_motions[:, 1].max(), 0) + 0.3 * max_distance,
        )

        # The axes are the mounting and the point. The x axis is the direction of the translation.
        x, y, z = self._rotations @ first_rays.T.astype(np.float32)
        x, y = rotate_coordinates(x, y, -headings)
        end_x, end_y, end_z = self._rotations @ second_rays.T.astype(np.float32)
        end_x, end_y = rotate_coordinates(end_x, end_y, -headings)
        sines = np.sqrt(y * y + z * z).clip(0.02)
        normal_y, normal_z = -z / sines, y / sines  # Of each point's epipolar plane.
        pixel_angle = 1 / self._tracker.camera.fx
        turn_estimates = np.arctan2(end_x * y - end_y * x, end_x * x + end_y * y)
        turns = np.median(turn_estimates, axis=1, keepdims=True)
        for scale_pixels in (4, 2, 1, 0.5, 0):  # Iteratively reweighted least squares.
            turns = turns.clip(*turn_limits).astype(np.float32)
            turned_x, turned_y = rotate_coordinates(end_x, end_y, turns)
            offsets = (normal_y * turned_y + normal_z * end_z) / pixel_angle
            if scale_pixels:
                slopes = normal_y * turned_x / pixel_angle
                weighted_slopes = slopes / (scale_pixels**2 + offsets * offsets)
                steps = (weighted_slopes * offsets).sum(1) / ((weighted_slopes * slopes).sum(1) + 1)
                turns = turns - steps[:, None]
        # A point moves away from the translation's direction, by more if it is nearer.
        parallaxes = x * (normal_z * turned_y - normal_y * end_z) - sines * turned_x
        excesses = parallaxes - parallaxes.clip(0, sines * (max_translation / MIN_DEPTH_METERS))
        return np.hypot(offsets, excesses / pixel_angle).clip(max=MAX_RESIDUAL_PIXELS)

    def _update_scores(
        self, point_residuals: np.ndarray, columns: np.ndarray, weight: float
    ) -> None:
        """Add `weight` seconds of evidence. `columns` are the points' fractions of the width."""
        count = len(_CANDIDATE_ERRORS)
        residuals, tolerated_residuals = np.split(point_residuals.mean(axis=1), [count])
        reference = tolerated_residuals.min()
        win_limit = min(
            MAX_RESIDUAL_RATIO * reference, reference - MIN_ADVANTAGE_PIXELS, MAX_FIT_PIXELS
        )
        # The two outermost inliers on each side may fit by chance.
        inlier_mask = point_residuals[:count] < MAX_FIT_PIXELS
        left = np.sort(np.where(inlier_mask, columns, 1))[:, 2]
        right = np.sort(np.where(inlier_mask, columns, 0))[:, -3]
        win_mask = (residuals < win_limit) & (right - left >= MIN_INLIER_SPAN)
        loss_mask = residuals > reference + MIN_ADVANTAGE_PIXELS
        changes = weight * (win_mask - LOSS_PENALTY * loss_mask) / REQUIRED_EVIDENCE_SECONDS
        self._scores = (self._scores + changes).clip(0, 2)
        self._total_residuals = 0.95 * self._total_residuals + residuals
        if not self.fault and self._scores.max() >= 1:
            totals = np.where(self._scores >= 0.4, self._total_residuals, np.inf)
            self.fault = _describe_error(_CANDIDATE_ERRORS[totals.argmin()])
        elif self._scores.max() < 0.1:
            self.fault = ""


def _describe_error(error: tuple[float, float, float]) -> str:
    roll, pitch, _ = error
    tilts = {
        f"pitched about {abs(pitch):g} degrees further {'down' if pitch > 0 else 'up'}": pitch,
        f"rolled about {abs(roll):g} degrees to the {'right' if roll > 0 else 'left'}": roll,
    }
    name = _NAMED_ERRORS.get(error) or " and ".join(
        text for text, angle in tilts.items() if abs(angle) > _TOLERATED_TILT_DEGREES
    )
    return (
        f"the camera's mounting differs from its description: the motion in the frames shows it "
        f"{name}; remount it or correct the description, and check the signs of the odometry"
    )
