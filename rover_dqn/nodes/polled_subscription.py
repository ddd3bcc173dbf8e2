"""Subscriptions that are read on demand.

rclpy's executor rebuilds its wait set in Python for each message. For a topic such as a 1 kHz
/clock, that costs far more than everything that the node does with the messages.
"""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.subscription import Subscription


class _UnscheduledGroup(ReentrantCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class PolledSubscription:
    """Takes `subscription` from the executor. Messages are queued until `take_messages`."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription
        # With Fast DDS, each message also wakes an executor that waits for the QoS events.
        event_handlers: Any = subscription.event_handlers  # rclpy annotates it as one handler.
        for entity in (subscription, *event_handlers):
            entity.callback_group = _UnscheduledGroup()

    def take_messages(self) -> None:
        """Pass each queued message to the subscription's callback."""
        subscription = self._subscription
        for _ in range(subscription.qos_profile.depth):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
            if not taken:
                return
            subscription.callback(taken[0])
