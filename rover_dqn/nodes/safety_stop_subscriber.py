"""The input of a bumper or a cliff sensor."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

SAFETY_STOP_TOPIC = "safety_stop"
QUEUE_DEPTH = 100  # A short press must not be displaced while the node processes a frame.


class SafetyStopSubscriber:
    """Receives from any publisher at once, and from a reliable or latched one without loss."""

    def __init__(self, node: Node, on_state: Callable[[bool], None]) -> None:
        self._node, self._on_state = node, on_state
        self._subscribed_policies: set[tuple[ReliabilityPolicy, DurabilityPolicy]] = set()
        self._send_times: deque[int] = deque(maxlen=2 * QUEUE_DEPTH)
        self._add_subscription(ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE)

    def match_publishers(self) -> None:
        """Add a subscription for each new QoS among the publishers."""
        topic = self._node.resolve_topic_name(SAFETY_STOP_TOPIC)
        for publisher in self._node.get_publishers_info_by_topic(topic):
            self._add_subscription(
                publisher.qos_profile.reliability, publisher.qos_profile.durability
            )

    def _add_subscription(
        self, reliability: ReliabilityPolicy, durability: DurabilityPolicy
    ) -> None:
        if (reliability, durability) not in self._subscribed_policies:
            self._subscribed_policies.add((reliability, durability))
            qos = QoSProfile(depth=QUEUE_DEPTH, reliability=reliability, durability=durability)
            callback: Any = self._on_message  # rclpy's annotation omits the second argument.
            self._node.create_subscription(Bool, SAFETY_STOP_TOPIC, callback, qos)

    def _on_message(self, message: Bool, info: Mapping[str, Any]) -> None:
        # Each subscription delivers a copy, and a late copy must not undo a newer message.
        if info["source_timestamp"] not in self._send_times:
            self._send_times.append(info["source_timestamp"])
            self._on_state(message.data)
