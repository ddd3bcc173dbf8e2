"""A node's status, on /diagnostics and in its log."""

from collections.abc import Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from rover_dqn.nodes.conversions import build_status_message

DIAGNOSTICS_TOPIC = "/diagnostics"
DIAGNOSTIC_INTERVAL_SECONDS = 0.5


class DiagnosticsPublisher:
    def __init__(self, node: Node) -> None:
        self._node, self._logged_text = node, ""
        self._publisher = node.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, 10)

    def publish_status(self, level: bytes, text: str, values: Mapping[str, Any]) -> None:
        """Publish the status, and log `text` if it has changed."""
        name = self._node.get_fully_qualified_name()
        message = DiagnosticArray(status=[build_status_message(name, level, text, values)])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        if text != self._logged_text:
            self._logged_text = text
            # rclpy requires each call site to log at one severity.
            if level == DiagnosticStatus.OK:
                self._node.get_logger().info(text)
            else:
                self._node.get_logger().warning(text)
