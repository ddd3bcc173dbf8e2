"""Frames of a camera in a room with random textures, whose geometry is exact."""

import cv2
import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation

CAMERA = CameraIntrinsics.from_horizontal_fov(1.75, 160, 120)
GEOMETRY = RobotGeometry((0.1, 0, 0.22), (0, 0.26, 0), None, 0.3, "base_link")
PERIOD_SECONDS = 0.2
_BOUNDS = np.array([(-2, -2, 0), (2, 2, 2.5)])
_TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).uniform(-300, 550, (128, 128)), (0, 0), 1.2)


def render_frame(pose, orientation=GEOMETRY.camera_orientation, is_plain=False):
    """Return the RGB frame of the robot at `pose` (x, y, yaw), with its camera at `orientation`.

    If `is_plain`, each wall and the floor has one color, so the only corners are aliased edges.
    """
    rows, columns = np.mgrid[: CAMERA.height, : CAMERA.width]
    rays = np.dstack([columns - CAMERA.cx, rows - CAMERA.cy, np.full(rows.shape, CAMERA.fx)])
    heading = build_rotation(0, 0, pose[2])
    rays = rays @ (heading @ build_rotation(*orientation) @ OPTICAL_AXES).T
    origin = np.array([*pose[:2], 0]) + heading @ GEOMETRY.camera_position
    distances = (np.where(rays > 0, _BOUNDS[1], _BOUNDS[0]) - origin) / rays
    if is_plain:
        return np.uint8([200, 150, 70])[distances.argmin(axis=2), None].repeat(3, axis=2)
    x, y, z = np.moveaxis(origin + rays * distances.min(axis=2, keepdims=True), 2, 0)
    u, v = (np.float32(30 * coordinate) for coordinate in (x + z, y + z))
    gray = cv2.remap(_TEXTURE, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return gray.clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=2)


def iterate_drive(orientation=GEOMETRY.camera_orientation, step_count=40, angular=0.5):
    """Yield the stamp, the velocity and the frame of each step around a circle."""
    linear, _ = velocity = 0.35, angular
    for index in range(step_count):
        yaw = angular * PERIOD_SECONDS * index
        pose = linear / angular * np.sin(yaw), -linear / angular * np.cos(yaw), yaw
        yield 1 + PERIOD_SECONDS * index, velocity, render_frame(pose, orientation)
