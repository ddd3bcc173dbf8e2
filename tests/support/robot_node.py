"""The robot's side of the deploy node's topics."""

import time
from array import array

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_srvs.srv import SetBool

from tests.support.processes import wait_until

TEST_IMAGE = (
    np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8).repeat(10, 0).repeat(10, 1)
)


def build_raw_image(pixels=TEST_IMAGE):
    height, width, _ = pixels.shape
    data = array("B", pixels.tobytes())
    return Image(height=height, width=width, encoding="rgb8", step=3 * width, data=data)


def build_jpeg_image(pixels=TEST_IMAGE):
    return CompressedImage(
        format="jpeg", data=array("B", cv2.imencode(".jpg", pixels)[1].tobytes())
    )


class RobotNode:
    """A 20 Hz camera, which runs only while the test waits, and a log of the commands received.

    `frame` is a message to repeat, None, or a function that encodes each frame of a moving scene.
    """

    def __init__(
        self,
        node,
        frame=build_raw_image,
        qos=1,
        command_type=TwistStamped,
        topic="camera/image_raw",
    ):
        self.node, self.frame, self._frame_count = node, frame, 0
        self.get_stamp = time.time
        self.commands, self.status = [], None
        message_type = type(self._build_frame())
        topic += "/compressed" * (message_type is CompressedImage)
        self.image_publisher = node.create_publisher(message_type, topic, qos)
        self.info = CameraInfo(width=160, height=120, k=[67.0, 0, 80, 0, 67, 60, 0, 0, 1])
        self.info_publisher = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        self.camera_timer = node.create_timer(0.05, self._publish_frame)
        node.create_subscription(command_type, "cmd_vel", self._on_command, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._enable_client = node.create_client(SetBool, "deploy/enable")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def _publish_frame(self):
        if self.info:
            self.info_publisher.publish(self.info)
        if frame := self._build_frame():
            frame.header.stamp = Time(nanoseconds=int(self.get_stamp() * 1e9)).to_msg()
            self.image_publisher.publish(frame)

    def _build_frame(self):
        self._frame_count += 1
        if callable(self.frame):
            return self.frame(np.roll(TEST_IMAGE, self._frame_count, axis=1))
        return self.frame

    def _on_command(self, message):
        twist = getattr(message, "twist", message)
        self.commands.append((twist.linear.x, twist.angular.z))

    def _on_diagnostics(self, diagnostics):
        if diagnostics.status[0].name.startswith(self.node.get_namespace()):
            self.status = diagnostics.status[0]

    def spin_until(self, condition, seconds=20):
        return wait_until(condition, seconds, lambda: self._executor.spin_once(0.01))

    def spin_once(self):
        self._executor.spin_once(0)

    def collect_commands(self, seconds):
        """Spin for `seconds`, and return the commands received meanwhile."""
        count, end = len(self.commands), time.monotonic() + seconds
        self.spin_until(lambda: time.monotonic() > end)
        return self.commands[count:]

    def wait_until_driving(self):
        count = len(self.commands)
        self.spin_until(lambda: any(map(any, self.commands[count:])))

    def wait_until_stopped(self, seconds=2):
        """Wait for a burst of zeros, and assert that silence follows."""
        self.spin_until(lambda: self.commands[-3:] == [(0, 0)] * 3, seconds)
        self.collect_commands(0.2)
        assert not self.collect_commands(0.5) and self.commands[-1] == (0, 0)

    def wait_for_diagnostic(self, words):
        self.spin_until(lambda: self.status and words in self.status.message)

    def set_enabled(self, is_enabled, expected_success=True):
        self.spin_until(self._enable_client.service_is_ready)
        reply = self._enable_client.call_async(SetBool.Request(data=is_enabled))
        self.spin_until(reply.done)
        assert reply.result().success == expected_success
