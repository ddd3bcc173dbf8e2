"""The robot's velocity, from odometry or else from the commands."""

import math
import time
from collections.abc import Callable

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from rover_dqn.core.timing import SENSOR_TIMEOUT_SECONDS
from rover_dqn.nodes.polled_subscription import PolledSubscription

VELOCITY_TOPICS = ODOMETRY_TOPIC, COMMAND_TOPIC = "odom", "cmd_vel"
_LATEST_ONLY_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class VelocitySubscriber:
    """Odometry is read only in `poll_odometry`, which passes it on to `on_odometry`."""

    def __init__(
        self, node: Node, on_odometry: Callable[[Odometry], None] = lambda _: None
    ) -> None:
        self._node, self._forward_odometry = node, on_odometry
        self._command_subscription: Subscription | None = None
        self._readings: dict[str, tuple[float, tuple[float, float]]] = {}
        self._odometry_subscription = PolledSubscription(
            node.create_subscription(Odometry, ODOMETRY_TOPIC, self._on_odometry, _LATEST_ONLY_QOS)
        )

    def poll_odometry(self) -> None:
        self._odometry_subscription.take_messages()

    def get_velocity(self, default: tuple[float, float] = (0, 0)) -> tuple[float, float]:
        """Return the m/s and rad/s of the first topic that has a recent message, or `default`."""
        for topic in VELOCITY_TOPICS:
            arrival_time, velocity = self._readings.get(topic, (-math.inf, default))
            if time.monotonic() - arrival_time <= SENSOR_TIMEOUT_SECONDS:
                return velocity
        return default

    def match_command_publisher(self) -> None:
        """Subscribe to cmd_vel once a publisher shows which of the two types it has."""
        if self._command_subscription:
            return
        publishers = self._node.get_publishers_info_by_topic(
            self._node.resolve_topic_name(COMMAND_TOPIC)
        )
        if publishers:
            message_type = TwistStamped if publishers[0].topic_type.endswith("Stamped") else Twist
            self._command_subscription = self._node.create_subscription(
                message_type, COMMAND_TOPIC, self._on_command, _LATEST_ONLY_QOS
            )

    def _on_odometry(self, message: Odometry) -> None:
        self._record_twist(ODOMETRY_TOPIC, message.twist.twist)
        self._forward_odometry(message)

    def _on_command(self, message: Twist | TwistStamped) -> None:
        self._record_twist(COMMAND_TOPIC, getattr(message, "twist", message))

    def _record_twist(self, topic: str, twist: Twist) -> None:
        if math.isfinite(twist.linear.x + twist.angular.z):
            self._readings[topic] = time.monotonic(), (twist.linear.x, twist.angular.z)
