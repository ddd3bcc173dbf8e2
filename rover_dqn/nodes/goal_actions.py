"""The adapter to Nav2's actions. Importing it needs nav2_msgs, which is optional."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from nav2_msgs.action import ComputePathToPose, FollowPath, NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState
from rover_dqn.nodes.conversions import build_goal_message, convert_goal_path, convert_goal_pose
from rover_dqn.nodes.goal_interface import ACTION_NAMES, READINESS_SERVICES, GoalInterface

# Jazzy's NavigateToPose has no codes of its own: it passes on the controller's and the planner's.
_FOLLOW_PATH_CODES = {
    None: FollowPath.Result.NONE,
    GoalFailure.PREEMPTED: FollowPath.Result.NONE,
    GoalFailure.INVALID_GOAL: FollowPath.Result.INVALID_PATH,
    GoalFailure.NO_TRANSFORM: FollowPath.Result.TF_ERROR,
    GoalFailure.ODOMETRY_JUMP: FollowPath.Result.TF_ERROR,
    GoalFailure.NO_PATH: FollowPath.Result.NO_VALID_CONTROL,
    GoalFailure.NO_PROGRESS: FollowPath.Result.FAILED_TO_MAKE_PROGRESS,
    GoalFailure.EXPIRED: FollowPath.Result.PATIENCE_EXCEEDED,
    GoalFailure.DISABLED: FollowPath.Result.UNKNOWN,
}
_ERROR_CODES = {
    FollowPath: _FOLLOW_PATH_CODES,
    NavigateToPose: _FOLLOW_PATH_CODES
    | {GoalFailure.NO_PATH: ComputePathToPose.Result.NO_VALID_PATH},
}
MIN_SPEED_FOR_ESTIMATE = 0.01  # In m/s. Below it, the estimated time remaining is 0, as in Nav2.


class _Task(NamedTuple):
    handle: ServerGoalHandle
    goal: Goal
    start_time: float


class GoalActions:
    """Serves navigate_to_pose and follow_path. `get_speed` returns the robot's m/s.

    Every request is accepted, because only a result can say why a goal fails.
    """

    def __init__(self, node: Node, goals: GoalInterface, get_speed: Callable[[], float]) -> None:
        self._node, self._goals, self._get_speed = node, goals, get_speed
        self._task: _Task | None = None
        goals.on_progress = self._publish_feedback
        for action_type, name in zip((NavigateToPose, FollowPath), ACTION_NAMES, strict=True):
            ActionServer(
                node,
                action_type,
                node.resolve_topic_name(name),  # rcl does not remap an action's name.
                partial(self._execute_task, action_type),
                cancel_callback=self._cancel_task,
            )
        # BasicNavigator.waitUntilNav2Active and RViz's Navigation 2 panel wait for these.
        state_service, activity_service = READINESS_SERVICES
        state = State(id=State.PRIMARY_STATE_ACTIVE, label="active")
        node.create_service(
            GetState, state_service, lambda *_: GetState.Response(current_state=state)
        )
        node.create_service(Trigger, activity_service, lambda *_: Trigger.Response(success=True))

    async def _execute_task(self, action_type: Any, handle: ServerGoalHandle) -> Any:
        request, end_future = handle.request, Future()
        is_path = action_type is FollowPath
        goal = convert_goal_path(request.path) if is_path else convert_goal_pose(request.pose)
        self._task = _Task(handle, goal, self._goals.read_clock().ros_time)
        self._goals.start_goal(goal, end_future.set_result)
        if handle.is_cancel_requested:
            self._cancel_task(handle)
        state, reason, failure = await end_future
        if state is GoalState.REACHED:
            handle.succeed()
            return action_type.Result()
        if handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        error_code = _ERROR_CODES[action_type][failure]
        return action_type.Result(error_code=error_code, error_msg=reason)

    def _cancel_task(self, handle: ServerGoalHandle) -> CancelResponse:
        if (task := self._get_active_task()) and task.handle is handle:
            self._goals.navigator.cancel_goal()
        return CancelResponse.ACCEPT

    def _get_active_task(self) -> _Task | None:
        return self._task if self._task and self._task.goal is self._goals.navigator.goal else None

    def _publish_feedback(self) -> None:
        task, navigator = self._get_active_task(), self._goals.navigator
        if not task or (pose := navigator.compute_robot_pose()) is None:
            return
        distance, speed = navigator.remaining_distance, abs(self._get_speed())
        if isinstance(task.handle.request, FollowPath.Goal):
            feedback = FollowPath.Feedback(distance_to_goal=distance, speed=float(speed))
        else:
            now = self._node.get_clock().now()
            elapsed_seconds = max(now.nanoseconds / 1e9 - task.start_time, 0)
            remaining_seconds = distance / speed if speed > MIN_SPEED_FOR_ESTIMATE else 0
            feedback = NavigateToPose.Feedback(
                current_pose=build_goal_message(
                    task.goal.frame_id, pose[:2], now.to_msg(), pose[2]
                ),
                navigation_time=Duration(seconds=elapsed_seconds).to_msg(),
                estimated_time_remaining=Duration(seconds=remaining_seconds).to_msg(),
                distance_remaining=distance,
            )
        task.handle.publish_feedback(feedback)
