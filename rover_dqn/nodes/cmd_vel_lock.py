"""Mutual exclusion between deploy nodes that publish to one `cmd_vel` topic."""

import os
import socket
import time
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

# A running node may be discovered only by its next announcement, which Fast DDS sends every 3 s.
DISCOVERY_SECONDS = 3.5


class CmdVelLock:
    """Each node latches a claim on a hidden topic below `topic`, and the earliest claim wins.

    `on_conflict` is called with the reason when an earlier claim arrives.
    """

    def __init__(self, node: Node, topic: str, on_conflict: Callable[[str], None]) -> None:
        self._node, self._topic, self._on_conflict = node, topic, on_conflict
        self._claim_topic = f"{topic}/_deploy_claims"
        self._conflict_reason: str | None = None
        self._start_time, self._claim_count = time.monotonic(), 0
        # Claims sort by their start time, which has a fixed width.
        self._claim = (
            f"{time.time_ns():020d} {node.get_fully_qualified_name()}, process {os.getpid()} on "
            f"{socket.gethostname()}"
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_publisher(String, self._claim_topic, latched).publish(String(data=self._claim))
        latched.depth = 100
        node.create_subscription(String, self._claim_topic, self._on_claim, latched)

    @property
    def has_listened(self) -> bool:
        """Whether the claims of all earlier nodes have arrived."""
        has_discovered = time.monotonic() - self._start_time >= DISCOVERY_SECONDS
        return has_discovered and self._claim_count >= self._node.count_publishers(
            self._claim_topic
        )

    def find_conflict(self) -> str | None:
        """Return why this node must not drive, until no other deploy node remains."""
        if self._node.count_publishers(self._claim_topic) == 1:
            self._conflict_reason = None
        return self._conflict_reason

    def _on_claim(self, claim: String) -> None:
        self._claim_count += 1
        if claim.data < self._claim:
            self._conflict_reason = (
                f"another deploy node ({claim.data.partition(' ')[2]}) already publishes "
                f"{self._topic}; end it, then enable this one"
            )
            self._on_conflict(self._conflict_reason)
