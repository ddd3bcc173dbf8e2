"""The cameras and mountings for which the range estimator is trained."""

import math

import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.canonical_view import FULL_SIZE, CanonicalView, project_rays

HEIGHT_RANGE_METERS, HEIGHT_TOLERANCE_METERS = (0.05, 0.8), 0.01
PITCH_RANGE_DEGREES, ANGLE_TOLERANCE_DEGREES = (-5, 35), 2
FOV_RANGE_DEGREES, FOV_TOLERANCE_DEGREES = (55, 180), 3
MAX_YAW_DEGREES = 10
MAX_BASE_OFFSET_METERS = 1.0
MAX_BODY_SIZE_METERS, BODY_SIZE_TOLERANCE_METERS = 0.7, 0.02
MAX_BLIND_DISTANCE_METERS = 1.0  # From the bumper to the nearest floor in view.
_ANGLE_STEP_DEGREES = 0.1


def check_camera_limits(camera: CameraIntrinsics, robot: RobotGeometry) -> None:
    """Raise InvalidFrameError, which names the limit and the remedy, if one is exceeded."""
    height = robot.camera_position[2]
    _, pitch, yaw = map(math.degrees, robot.camera_orientation)
    if abs(yaw) > MAX_YAW_DEGREES + ANGLE_TOLERANCE_DEGREES:
        raise InvalidFrameError(
            f"the camera points {abs(yaw):.0f} degrees to the {'left' if yaw > 0 else 'right'}, "
            f"and the limit is {MAX_YAW_DEGREES}; turn it forward, or correct its description"
        )
    if not _is_within(height, HEIGHT_RANGE_METERS, HEIGHT_TOLERANCE_METERS):
        raise InvalidFrameError(
            f"the camera is {height:.2f} m above the floor, and the range is "
            "{} to {} m; move it, or correct camera_height".format(*HEIGHT_RANGE_METERS)
        )
    if not _is_within(pitch, PITCH_RANGE_DEGREES, ANGLE_TOLERANCE_DEGREES):
        raise InvalidFrameError(
            f"the camera is pitched {abs(pitch):.0f} degrees {'down' if pitch > 0 else 'up'}, and "
            f"the range is {-PITCH_RANGE_DEGREES[0]} up to {PITCH_RANGE_DEGREES[1]} down; tilt "
            "it, or correct camera_pitch"
        )
    if not _is_within(fov := _measure_fov(camera), FOV_RANGE_DEGREES, FOV_TOLERANCE_DEGREES):
        raise InvalidFrameError(
            f"the camera's view is {fov:.0f} degrees wide, and the range is {{}} to {{}}; use "
            "another lens or camera mode, or correct its calibration".format(*FOV_RANGE_DEGREES)
        )
    depression = _measure_max_depression(camera, robot)
    slopes = np.tan(np.radians([depression, min(depression + ANGLE_TOLERANCE_DEGREES, 90)]))
    bumper_x = max(x for x, _ in robot.footprint or [robot.camera_position[:2]])
    distance, min_distance = height / slopes.clip(1e-3) + robot.camera_position[0] - bumper_x
    if min_distance > MAX_BLIND_DISTANCE_METERS:
        raise InvalidFrameError(
            f"the nearest floor in view is {distance:.1f} m beyond the bumper, and the limit is "
            f"{MAX_BLIND_DISTANCE_METERS:g} m; tilt the camera down, or mount it lower"
        )


def build_navigation_view(
    camera: CameraIntrinsics, robot: RobotGeometry, size: tuple[int, int] = FULL_SIZE
) -> CanonicalView:
    """Return the view, or raise InvalidFrameError if a navigation policy cannot drive `robot`."""
    check_camera_limits(camera, robot)
    assert robot.footprint
    length, width = np.ptp(robot.footprint, axis=0)
    if max(length, width) > MAX_BODY_SIZE_METERS + BODY_SIZE_TOLERANCE_METERS:
        raise InvalidFrameError(
            f"the robot is {length:.2f} m long and {width:.2f} m wide, and the limit is "
            f"{MAX_BODY_SIZE_METERS} m; correct footprint, which is in meters"
        )
    offset = np.abs([*robot.footprint, robot.camera_position[:2]]).max()
    if offset > MAX_BASE_OFFSET_METERS:
        raise InvalidFrameError(
            f"the footprint or the camera is {offset:.2f} m from the base frame, and the limit is "
            f"{MAX_BASE_OFFSET_METERS:g} m; correct footprint or camera_x, which are in meters"
        )
    return CanonicalView(camera, robot, size)


def _is_within(value: float, limits: tuple[float, float], tolerance: float) -> bool:
    return limits[0] - tolerance - 1e-6 <= value <= limits[1] + tolerance + 1e-6


def _measure_fov(camera: CameraIntrinsics) -> float:
    """Return the degrees that the row through the principal point spans."""
    angles = np.radians(np.arange(-180, 180, _ANGLE_STEP_DEGREES))
    rays = np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)])
    return project_rays(camera, rays)[1].sum() * _ANGLE_STEP_DEGREES


def _measure_max_depression(camera: CameraIntrinsics, robot: RobotGeometry) -> float:
    """Return the degrees below the horizon of the lowest ray in view, straight ahead."""
    angles = np.radians(np.arange(0, 90, _ANGLE_STEP_DEGREES))
    rays = np.column_stack([np.cos(angles), np.zeros_like(angles), -np.sin(angles)])
    rotation = build_rotation(*robot.camera_orientation) @ OPTICAL_AXES
    return math.degrees(angles[project_rays(camera, rays @ rotation)[1]].max(initial=0))
