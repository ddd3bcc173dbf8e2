"""The `cmd_vel` publisher."""

import time
from collections.abc import Callable

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time

STOP_MESSAGE_COUNT = 4
STOP_INTERVAL_SECONDS = 0.05


class CmdVelPublisher:
    """A stop is several zeros, in case one is lost, and then silence, so a joystick can take over.

    Call `continue_stop` every STOP_INTERVAL_SECONDS. While `is_muted`, no new stop begins unless
    the last command was a motion. `before_motion` is called once `is_moving` has become true, and
    before that command is published.
    """

    def __init__(
        self, node: Node, is_stamped: bool, frame_id: str, get_time: Callable[[], Time]
    ) -> None:
        self._node, self._get_time = node, get_time
        self.is_stamped, self.frame_id = is_stamped, frame_id
        self._message_type = TwistStamped if is_stamped else Twist
        self._publisher = node.create_publisher(self._message_type, "cmd_vel", 10)
        self.topic = self._publisher.topic_name
        self._remaining_stop_messages = 0
        self.is_moving = self.is_muted = False
        self.velocity = 0.0, 0.0  # The last command.
        self.before_motion: Callable[[], None] = lambda: None

    @property
    def subscription_count(self) -> int:
        return self._publisher.get_subscription_count()

    @property
    def is_stopping(self) -> bool:
        return bool(self._remaining_stop_messages)

    def publish_velocity(self, linear: float, angular: float) -> None:
        self._remaining_stop_messages = 0
        if (linear or angular) and not self.is_moving:
            self.is_moving = True
            self.before_motion()
        self._publish_twist(linear, angular)

    def publish_stop(self) -> None:
        if self.is_moving or not self.is_muted:
            self._remaining_stop_messages = STOP_MESSAGE_COUNT
            self.continue_stop()

    def continue_stop(self) -> None:
        if self._remaining_stop_messages:
            self._remaining_stop_messages -= 1
            self._publish_twist(0.0, 0.0)

    def stop_and_wait(self) -> None:
        self.publish_stop()
        while self._remaining_stop_messages:
            time.sleep(STOP_INTERVAL_SECONDS)
            self.continue_stop()

    def wait_for_acknowledgment(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=0.5))

    def find_type_mismatch(self) -> str | None:
        """Describe a subscriber of the other message type, which ROS does not report."""
        own_type = f"geometry_msgs/msg/{self._message_type.__name__}"
        subscriptions = self._node.get_subscriptions_info_by_topic(self.topic)
        if other_types := {subscription.topic_type for subscription in subscriptions} - {own_type}:
            return (
                f"a subscriber to {self.topic} expects {min(other_types)}, not {own_type}; "
                f"set enable_stamped_cmd_vel:={'false' if self.is_stamped else 'true'}"
            )
        return None

    def _publish_twist(self, linear: float, angular: float) -> None:
        message = twist = self._message_type()
        if self.is_stamped:
            message.header.stamp = self._get_time().to_msg()
            message.header.frame_id = self.frame_id
            twist = message.twist
        twist.linear.x, twist.angular.z = linear, angular
        self._publisher.publish(message)
        self.velocity, self.is_moving = (linear, angular), bool(linear or angular)
