"""The deploy node's topics and service in goal mode."""

import math
import time
from collections.abc import Callable

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import Float32, String
from std_srvs.srv import Trigger

from rover_dqn.core.timing import ClockReading
from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState, GoalStatus
from rover_dqn.nodes.conversions import build_goal_message, convert_goal_path, convert_goal_pose
from rover_dqn.nodes.geometry_source import LATCHED_QOS
from rover_dqn.runtime.pipeline import DrivePipeline

GOAL_TOPICS = (
    *("goal_pose", "goal_path", "~/cancel_goal"),
    *("goal_reached", "goal_state", "goal_distance"),
)
# What `GoalActions` serves, where nav2_msgs is installed.
ACTION_NAMES = ("navigate_to_pose", "follow_path")
READINESS_SERVICES = ("bt_navigator/get_state", "lifecycle_manager_navigation/is_active")
PROGRESS_INTERVAL_SECONDS = 0.19  # Every fourth call at 20 Hz, despite jitter.


class GoalInterface:
    """Starts every goal, also those of actions, and publishes the state of the latest one."""

    def __init__(
        self,
        node: Node,
        pipeline: DrivePipeline,
        read_clock: Callable[[], ClockReading],
        poll_odometry: Callable[[], None],
    ) -> None:
        assert pipeline.navigator
        self._node, self._pipeline, self.read_clock = node, pipeline, read_clock
        self.navigator, self._poll_odometry = pipeline.navigator, poll_odometry
        self.navigator.on_goal_end = self._on_goal_end
        self._end_callbacks: dict[Goal, Callable[[GoalStatus], None]] = {}
        self.on_progress: Callable[[], None] = lambda: None
        self._state_text, self._progress_time = "", -math.inf
        self._reached_publisher = node.create_publisher(PoseStamped, "goal_reached", 10)
        self._state_publisher = node.create_publisher(String, "goal_state", LATCHED_QOS)
        self._distance_publisher = node.create_publisher(Float32, "goal_distance", 1)
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal_pose, 1)
        node.create_subscription(Path, "goal_path", self._on_goal_path, 1)
        node.create_service(Trigger, "~/cancel_goal", self._on_cancel)
        self._publish_state("none")

    def start_goal(self, goal: Goal, on_end: Callable[[GoalStatus], None] = lambda _: None) -> None:
        self._poll_odometry()  # An earlier jump must not fail this goal.
        self._end_callbacks[goal] = on_end
        self._pipeline.set_goal(goal, self.read_clock())
        self.publish_progress()

    def publish_progress(self) -> None:
        """Call this periodically. It publishes the distance at most five times a second."""
        if not self.navigator.has_goal:
            return
        if (text := "paused" if self._pipeline.is_paused else "active") != self._state_text:
            self._publish_state(text)
        is_due = time.monotonic() - self._progress_time >= PROGRESS_INTERVAL_SECONDS
        if is_due and self.navigator.target is not None:
            self._progress_time = time.monotonic()
            self._distance_publisher.publish(Float32(data=self.navigator.remaining_distance))
            self.on_progress()

    def _on_goal_pose(self, message: PoseStamped) -> None:
        self.start_goal(convert_goal_pose(message, is_identity_unset=True))

    def _on_goal_path(self, message: Path) -> None:
        self.start_goal(convert_goal_path(message, is_identity_unset=True))

    def _on_cancel(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self.navigator.has_goal
        response.message = "canceled" if response.success else "no goal is active"
        self.navigator.cancel_goal()
        return response

    def _on_goal_end(self, goal: Goal, status: GoalStatus) -> None:
        if status.state is GoalState.REACHED:
            stamp = self._node.get_clock().now().to_msg()
            message = build_goal_message(goal.frame_id, goal.positions[-1, :2], stamp)
            self._reached_publisher.publish(message)
        if status.failure is GoalFailure.DISABLED:  # The node's status does not mention the goal.
            self._node.get_logger().warning(
                f"Dropped a goal, as {status.reason}", throttle_duration_sec=5
            )
        if status.failure is not GoalFailure.PREEMPTED:
            text = status.state.name.lower()
            self._publish_state(f"{text}: {status.reason}" if status.failure else text)
        self._end_callbacks.pop(goal)(status)

    def _publish_state(self, text: str) -> None:
        self._state_text = text
        self._state_publisher.publish(String(data=text))
