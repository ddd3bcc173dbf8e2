"""The topics of a real robot, for one simulated rover."""

import math

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.nodes.conversions import build_camera_info, build_image_message
from rover_dqn.nodes.geometry_source import DESCRIPTION_TOPIC, LATCHED_QOS

ODOMETRY_FRAME = "odom"
CAMERA_FRAME = "camera_optical_frame"


class SimulatedRobot:
    """Publishes the description, clock, camera and odometry of a fleet's only rover.

    `command`, shape (1, 2), is the latest linear and angular velocity from `cmd_vel`. Frames have
    `image_size`, by default that of the camera's whole view.
    """

    def __init__(self, node: Node, robot: Robot, image_size: tuple[int, int] | None = None) -> None:
        self.command, self.command_count = np.zeros((1, 2)), 0
        self._camera_info = build_camera_info(robot.get_intrinsics(image_size))
        description = String(data=robot.build_description(CAMERA_FRAME))
        node.create_publisher(String, DESCRIPTION_TOPIC, LATCHED_QOS).publish(description)
        self._clock_publisher = node.create_publisher(Clock, "/clock", 1)
        self._image_publisher = node.create_publisher(Image, "camera/image_raw", 1)
        self._camera_info_publisher = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        self._odometry_publisher = node.create_publisher(Odometry, "odom", 1)
        self.command_subscription = node.create_subscription(
            TwistStamped, "cmd_vel", self._on_command, 1
        )

    def _on_command(self, message: TwistStamped) -> None:
        self.command[0] = message.twist.linear.x, message.twist.angular.z
        self.command_count += 1

    def publish_sensors(
        self, time_ns: int, pixels: np.ndarray, odometry_pose: np.ndarray, velocity: np.ndarray
    ) -> None:
        """Publish the frame last, so that a node has the other messages when it arrives."""
        stamp = Time(nanoseconds=time_ns).to_msg()
        image = build_image_message(pixels)
        image.header = Header(stamp=stamp, frame_id=CAMERA_FRAME)
        self._camera_info.header = image.header
        odometry = Odometry(
            header=Header(stamp=stamp, frame_id=ODOMETRY_FRAME), child_frame_id="base_link"
        )
        pose, twist = odometry.pose.pose, odometry.twist.twist
        pose.position.x, pose.position.y, yaw = odometry_pose.tolist()
        pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        twist.linear.x, twist.angular.z = velocity.tolist()
        self._clock_publisher.publish(Clock(clock=stamp))
        self._camera_info_publisher.publish(self._camera_info)
        self._odometry_publisher.publish(odometry)
        self._image_publisher.publish(image)
