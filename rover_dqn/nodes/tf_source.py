"""The adapter to tf2_ros, which is optional."""

import re

from rclpy.clock import JumpThreshold, TimeJump
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time

from rover_dqn.core.transform_source import StampedTransform
from rover_dqn.nodes.conversions import convert_transform, stamp_to_seconds
from rover_dqn.nodes.polled_subscription import PolledSubscription

TF_TOPICS = ("/tf", "/tf_static")


class TfSource:
    """A `TransformSource`. It reads /tf only for a lookup, so an idle node pays nothing for it."""

    def __init__(self, node: Node) -> None:
        import tf2_ros

        self._buffer, self._lookup_error = tf2_ros.Buffer(), tf2_ros.TransformException
        self._listener = tf2_ros.TransformListener(self._buffer, node)
        self._subscription = PolledSubscription(self._listener.tf_sub)
        threshold = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1))
        self._jump_handle = node.get_clock().create_jump_callback(
            threshold, post_callback=self._discard_transforms
        )

    def lookup_transform(self, target_frame: str, source_frame: str) -> StampedTransform | None:
        self._subscription.take_messages()
        try:
            message = self._buffer.lookup_transform_core(target_frame, source_frame, Time())
        except self._lookup_error:
            return None
        stamp = stamp_to_seconds(message.header.stamp)
        return StampedTransform(convert_transform(message.transform), stamp)

    def is_descendant(self, frame: str, ancestor_frame: str) -> bool:
        text = self._buffer.all_frames_as_string()
        parents = dict(re.findall(r"^Frame (.+) exists with parent (.+)\.$", text, re.MULTILINE))
        while frame in parents:
            if (frame := parents.pop(frame)) == ancestor_frame:
                return True
        return False

    def _discard_transforms(self, _: TimeJump) -> None:
        """After a simulator's reset, they would hide newer ones. Static transforms are kept."""
        self._subscription.take_messages()
        self._buffer.clear()


def create_tf_source(node: Node) -> TfSource | None:
    """Return None, and log what is off, if tf2_ros cannot be imported."""
    try:
        return TfSource(node)
    except ImportError as error:
        node.get_logger().info(
            f"tf is off ({error}): frames come only from the robot's description and the "
            "odometry. Install tf2_ros to use it."
        )
        return None
