"""A camera that sends frames to a scan node in another process, and receives the scans."""

import os
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import psutil
import rclpy
from common import build_cli_command, build_ros_arguments
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from std_msgs.msg import String

from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation, compute_euler_angles
from rover_dqn.nodes.conversions import build_camera_info, build_image_message
from rover_dqn.nodes.geometry_source import LATCHED_QOS
from rover_dqn.utils.dds_isolation import generate_private_namespace

FRAME_PERIOD_SECONDS = 0.2  # Between stamps.
SCAN_TIMEOUT_SECONDS, START_TIMEOUT_SECONDS = 10, 120
# The body is a mast below and above the camera, which gives the robot's height and no footprint
# that reaches into the view.
DESCRIPTION_TEMPLATE = """<robot name="benchmark">
  <link name="base_footprint"><collision>
    <origin xyz="0 0 {center}"/><geometry><box size="0.01 0.01 {height}"/></geometry>
  </collision></link>
  <link name="{frame}"/>
  <joint name="camera" type="fixed">
    <parent link="base_footprint"/><child link="{frame}"/><origin xyz="{xyz}" rpy="{rpy}"/>
  </joint>
</robot>"""


class ScanClient(ExitStack):
    """Runs `rover-dqn scan` with `parameters`, on one core."""

    def __init__(self, parameters):
        super().__init__()
        self._node = node = rclpy.create_node("camera", namespace=generate_private_namespace())
        self.callback(node.destroy_node)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._images = node.create_publisher(Image, "camera/image_raw", 1)
        self._calibrations = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        self._descriptions = node.create_publisher(String, "robot_description", LATCHED_QOS)
        self._odometry = node.create_publisher(Odometry, "odom", 1)
        self._scans, self._indices = [], count(1)
        node.create_subscription(LaserScan, "camera/scan", self._scans.append, 10)
        arguments = build_ros_arguments(node.get_namespace(), parameters)
        core = str(max(os.sched_getaffinity(0)))
        command = build_cli_command("scan", *arguments, "--log-level", "error")
        self.process = self.enter_context(psutil.Popen(["taskset", "-c", core, *command]))
        self.callback(self.process.terminate)

    def set_camera(self, camera, geometry):
        """Publish the calibration and the description, and wait until the node uses them."""
        # The node scans no frame whose frame_id is absent from its description.
        self._frame_id = f"camera_{next(self._indices)}"
        rotation = build_rotation(*geometry.camera_orientation) @ OPTICAL_AXES
        description = DESCRIPTION_TEMPLATE.format(
            center=geometry.height / 2,
            height=geometry.height,
            frame=self._frame_id,
            xyz=" ".join(map(str, geometry.camera_position)),
            rpy=" ".join(map(str, compute_euler_angles(rotation))),
        )
        self._descriptions.publish(String(data=description))
        pixels = np.zeros((camera.height, camera.width, 3), np.uint8)
        deadline, scan_count = time.monotonic() + START_TIMEOUT_SECONDS, 0
        while scan_count < 2 or not self._has_reliable_subscriber():
            assert time.monotonic() < deadline, f"The node sent no scan for {geometry}."
            assert self.process.poll() is None, "The scan node exited."
            self._calibrations.publish(build_camera_info(camera))
            scan_count += bool(self._exchange_frame(pixels, 0.5))

    def publish_velocity(self, linear, angular):
        message = Odometry()
        message.twist.twist.linear.x, message.twist.twist.angular.z = linear, angular
        self._odometry.publish(message)

    def request_scan(self, pixels):
        """Return the `LaserScan` of the RGB frame `pixels`, and set `latency_seconds`."""
        scan = self._exchange_frame(pixels, SCAN_TIMEOUT_SECONDS)
        assert scan, f"The node sent no scan in {SCAN_TIMEOUT_SECONDS} s."
        return scan

    def _has_reliable_subscriber(self):
        """The node subscribes again after detecting the camera's reliable QoS."""
        subscriptions = self._node.get_subscriptions_info_by_topic(self._images.topic_name)
        expected = self._images.qos_profile.reliability
        return [entry.qos_profile.reliability for entry in subscriptions] == [expected]

    def _exchange_frame(self, pixels, timeout_seconds):
        message = build_image_message(pixels)
        message.header.frame_id = self._frame_id
        message.header.stamp = Time(seconds=FRAME_PERIOD_SECONDS * next(self._indices)).to_msg()
        start_time = time.perf_counter()
        self._images.publish(message)
        while time.perf_counter() - start_time < timeout_seconds:
            self._executor.spin_once(0.1)
            if self._scans and (scan := self._scans.pop()).header.stamp == message.header.stamp:
                self.latency_seconds = time.perf_counter() - start_time
                return scan
        return None
