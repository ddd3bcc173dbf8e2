"""Conversions between standard ROS messages and plain values."""

import math
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped, Quaternion, Transform
from nav_msgs import msg as nav_msgs
from sensor_msgs.msg import CameraInfo, Image

from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import convert_quaternion
from rover_dqn.navigation.goal import Goal
from rover_dqn.navigation.odometry_monitor import Odometry


def to_byte_array(data: bytes) -> array:
    """Convert `data` to the only type that rclpy assigns without checking each byte."""
    return array("B", data)


def build_image_message(pixels: np.ndarray) -> Image:
    """Convert uint8 `pixels`, shape (height, width, 1 or 3), to a message with no header."""
    height, width, channels = pixels.shape
    message = Image(height=height, width=width, step=width * channels)
    message.encoding = "rgb8" if channels == 3 else "mono8"
    message.data = to_byte_array(pixels.tobytes())
    return message


def build_camera_info(camera: CameraIntrinsics) -> CameraInfo:
    """Return the calibration of a monocular camera."""
    return CameraInfo(
        width=camera.width,
        height=camera.height,
        distortion_model="equidistant" if camera.is_fisheye else "plumb_bob",
        d=list(camera.distortion) or [0.0] * (4 if camera.is_fisheye else 5),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.pad(camera.matrix, ((0, 0), (0, 1))).ravel(),
    )


def build_goal_message(
    frame_id: str, position: np.ndarray, stamp: Time, yaw: float = 0
) -> PoseStamped:
    """Return a goal at `position`, which is (x, y) in meters in the frame `frame_id`."""
    message = PoseStamped()
    message.header.frame_id, message.header.stamp = frame_id, stamp
    message.pose.position.x, message.pose.position.y = position.tolist()
    message.pose.orientation.z, message.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def convert_goal_pose(message: PoseStamped, is_identity_unset: bool = False) -> Goal:
    """As `convert_goal_path`, for a path of one pose."""
    path = nav_msgs.Path(header=message.header, poses=[message])
    return convert_goal_path(path, is_identity_unset)


def convert_goal_path(message: nav_msgs.Path, is_identity_unset: bool = False) -> Goal:
    """The last pose gives the heading, unless its quaternion is zero.

    With `is_identity_unset`, neither does the identity, which is the message's default value.
    """
    points = [entry.pose.position for entry in message.poses]
    positions = np.array([(point.x, point.y, point.z) for point in points]).reshape(-1, 3)
    frame_id, direction = message.header.frame_id, None
    if message.poses:
        last = message.poses[-1]
        frame_id, q = frame_id or last.header.frame_id, last.pose.orientation
        if any((q.x, q.y, q.z)) or (q.w and not is_identity_unset):
            direction = _convert_orientation(q)[:, 0]
    return Goal(frame_id.lstrip("/"), positions, direction)


def convert_odometry(message: nav_msgs.Odometry) -> Odometry:
    """The yaw is NaN if the quaternion is zero."""
    position = message.pose.pose.position
    x, y, _ = _convert_orientation(message.pose.pose.orientation)[:, 0]
    return Odometry(
        stamp_to_seconds(message.header.stamp),
        message.header.frame_id.lstrip("/"),
        message.child_frame_id.lstrip("/"),
        np.array([position.x, position.y, math.atan2(y, x)]),
    )


def convert_transform(message: Transform) -> np.ndarray:
    """Return the 4x4 matrix."""
    matrix, offset = np.eye(4), message.translation
    matrix[:3, :3] = _convert_orientation(message.rotation)
    matrix[:3, 3] = offset.x, offset.y, offset.z
    return matrix


def _convert_orientation(quaternion: Quaternion) -> np.ndarray:
    return convert_quaternion(quaternion.x, quaternion.y, quaternion.z, quaternion.w)


def stamp_to_seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def build_status_message(
    name: str, level: bytes, text: str, values: Mapping[str, Any]
) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    return DiagnosticStatus(name=name, level=level, message=text, values=pairs)
