"""A node's clocks, which read a simulator's /clock only on demand."""

import time

from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from rover_dqn.core.timing import ClockReading
from rover_dqn.nodes.polled_subscription import PolledSubscription

# Later than any ROS time, so that the first /clock message counts as a jump back.
STEADY_EPOCH = 2.0**32


class NodeClock:
    """With use_sim_time, the node's own clock then advances only in `read_clock`."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        subscriptions = [entry for entry in node.subscriptions if entry.msg_type is Clock]
        self._subscription = PolledSubscription(subscriptions[0]) if subscriptions else None

    def read_clock(self) -> ClockReading:
        if self._subscription:
            self._subscription.take_messages()
        steady_time, ros_time = time.monotonic(), self._clock.now().nanoseconds / 1e9
        robot_time = ros_time if self._subscription and ros_time else STEADY_EPOCH + steady_time
        return ClockReading(steady_time, robot_time, ros_time)
