"""Whether a policy can drive with a camera: the one check of `evaluate`, `drive` and `deploy`."""

import math
from dataclasses import replace

import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.camera_limits import build_navigation_view, check_camera_limits
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.perception.range_estimator import compute_free_scan
from rover_dqn.perception.rectification import Rectifier
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.scan_input import find_known_beams
from rover_dqn.runtime.controller import get_drive_spec

# A scan must reach this far, or else this fraction of its reach in training.
MIN_SCAN_RANGE_METERS, MIN_SCAN_RANGE_FRACTION = 1.0, 0.8
CAMERA_HEIGHT_TOLERANCE_METERS = 0.02
NO_GEOMETRY_REASON = (
    "the robot's geometry is unknown; publish robot_description, set robot to a URDF file, or set "
    "camera_height, camera_pitch and footprint"
)
NO_FOOTPRINT_REASON = (
    "the robot's footprint is unknown; set footprint, such as '[[0.2, 0.15], [-0.2, 0.15], "
    "[-0.2, -0.15], [0.2, -0.15]]', or add collision shapes to its description"
)


def get_policy_view(policy: Policy) -> CameraIntrinsics:
    """Return the pinhole camera of the policy's input image."""
    height, width, _ = policy.spec.observations["image"].shape
    horizontal_fov = get_drive_spec(policy).camera.horizontal_fov
    return CameraIntrinsics.from_horizontal_fov(horizontal_fov, width, height)


def check_compatibility(
    policy: Policy, camera: CameraIntrinsics, geometry: RobotGeometry | None
) -> None:
    """Raise InvalidFrameError if `policy` cannot drive with `camera`."""
    uses_scans = policy.has_estimator or policy.spec.navigation
    (build_scan_view if uses_scans else build_policy_rectifier)(policy, camera, geometry)


def build_scan_view(
    policy: Policy, camera: CameraIntrinsics, geometry: RobotGeometry | None
) -> CanonicalView:
    """Return the view of `camera` for the policy's estimator, or raise InvalidFrameError.

    With no `geometry`, the robot is assumed to be that of training.
    """
    if navigation := policy.spec.navigation:
        return _build_navigation_view(camera, geometry, navigation.geometry)
    training_view, expected = policy.training_view, get_drive_spec(policy).camera
    geometry = geometry or training_view.robot
    if geometry.footprint is None:  # Parameters give the camera's height, and not the body's.
        geometry = replace(geometry, height=max(geometry.height, training_view.robot.height))
    check_camera_limits(camera, geometry)
    view = CanonicalView(camera, geometry)
    scan, training_scan = compute_free_scan(view), compute_free_scan(training_view)
    if (find_known_beams(scan, expected) < find_known_beams(training_scan, expected)).any():
        actual_span, expected_span = (
            math.degrees(np.ptp(bearings)) if len(bearings) else 0
            for bearings in (s.bearings[~np.isnan(s.ranges)] for s in (scan, training_scan))
        )
        raise InvalidFrameError(
            f"the camera's scan, {actual_span:.0f} degrees wide, does not cover the policy's "
            f"{expected_span:.0f} degrees straight ahead; use a camera mode that shows more, or "
            "train a policy with --robot"
        )
    min_range = min(MIN_SCAN_RANGE_METERS, MIN_SCAN_RANGE_FRACTION * training_scan.max_range)
    if scan.max_range < min_range:
        raise InvalidFrameError(
            f"the camera sees the floor only to {scan.max_range:.1f} m, and the policy needs "
            f"{min_range:.1f} m; tilt the camera up, or train a policy with --robot"
        )
    return view


def _build_navigation_view(
    camera: CameraIntrinsics, geometry: RobotGeometry | None, trained_for: RobotGeometry | None
) -> CanonicalView:
    if not (geometry := geometry or trained_for):
        raise InvalidFrameError(NO_GEOMETRY_REASON)
    if not geometry.footprint:
        if not trained_for:
            raise InvalidFrameError(NO_FOOTPRINT_REASON)
        height = max(geometry.height, trained_for.height)
        geometry = replace(geometry, footprint=trained_for.footprint, height=height)
    return build_navigation_view(camera, geometry)


def build_policy_rectifier(
    policy: Policy, camera: CameraIntrinsics, geometry: RobotGeometry | None
) -> Rectifier:
    """Return the map from frames of `camera` to the policy's view, or raise InvalidFrameError.

    It corrects the lens and the orientation. With no `geometry`, the camera is assumed to be
    mounted as in training.
    """
    expected, rotation = get_drive_spec(policy).camera, np.eye(3)
    if geometry:
        height = geometry.camera_position[2]
        if abs(height - expected.height) > CAMERA_HEIGHT_TOLERANCE_METERS:
            raise InvalidFrameError(
                f"the camera is {height:.2f} m above the floor, and the policy needs "
                f"{expected.height:.2f} m; train a policy with --robot"
            )
        view_axes = build_rotation(0, expected.pitch, 0) @ OPTICAL_AXES
        rotation = view_axes.T @ build_rotation(*geometry.camera_orientation) @ OPTICAL_AXES
    return Rectifier(camera, get_policy_view(policy), rotation)
