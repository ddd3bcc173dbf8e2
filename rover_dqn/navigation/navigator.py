"""The state of a robot's goal."""

import math
from collections.abc import Callable

import numpy as np

from rover_dqn.core.timing import ClockReading
from rover_dqn.core.transform_source import TransformSource
from rover_dqn.geometry.se2 import compute_range_and_bearing
from rover_dqn.geometry.se3 import build_transform, compute_euler_angles
from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState, GoalStatus
from rover_dqn.navigation.goal_checker import MAX_GOAL_DISTANCE_METERS, GoalTolerances
from rover_dqn.navigation.goal_frame import GoalFrame, TransformError
from rover_dqn.navigation.odometry_monitor import OdometryMonitor
from rover_dqn.navigation.path_tracker import PathTracker, compute_arc_lengths
from rover_dqn.navigation.progress_checker import PROGRESS_TIMEOUT_SECONDS, ProgressChecker

# A goal that the robot cannot follow for this long expires, so that it never sets off unexpectedly.
GOAL_EXPIRY_SECONDS = 5.0
# While it turns to the final heading, the robot may exceed the position tolerance by this much.
TURN_HYSTERESIS_METERS = 0.15
# A plan that is longer than the previous one by this much is a new detour.
MIN_DETOUR_METERS = 0.5


class Navigator:
    """Tracks one goal by odometry. It calls `stop_robot` when the goal ends or has no transform.

    `on_goal_end` receives each goal once, with its final status. While a goal is active:

    - `transform_fault` says why its frame cannot be located, or is empty.
    - `target` is its position or the path's lookahead point, in the odometry's frame. It is None
      until the goal has been located.
    - `remaining_distance` is in meters, along the plan and the path.
    - `heading_error` is None until only the final turn remains. It is positive to the left.
    """

    def __init__(self, odometry_monitor: OdometryMonitor, stop_robot: Callable[[], None]) -> None:
        self._monitor, self._stop_robot = odometry_monitor, stop_robot
        self.on_goal_end: Callable[[Goal, GoalStatus], None] = lambda *_: None
        self.transform_source: TransformSource | None = None
        self.tolerances = GoalTolerances()
        self.status = GoalStatus(GoalState.NONE, "no goal")
        self._clear_goal()

    def _clear_goal(self) -> None:
        self.goal: Goal | None = None
        self.target: np.ndarray | None = None
        self.heading_error: float | None = None
        self.transform_fault = ""
        self.remaining_distance = self._detour_length = 0.0
        self._to_odometry: np.ndarray | None = None

    @property
    def has_goal(self) -> bool:
        return self.goal is not None

    def set_goal(self, goal: Goal, now: ClockReading) -> None:
        """Replace the active goal. The robot does not stop in between."""
        if previous_goal := self.goal:
            status = GoalStatus(GoalState.FAILED, "a new goal replaced it", GoalFailure.PREEMPTED)
            self.on_goal_end(previous_goal, status)
        self._clear_goal()
        self.goal, self.status = goal, GoalStatus(GoalState.ACTIVE)
        if reason := _find_goal_error(goal):
            self.fail_goal(GoalFailure.INVALID_GOAL, reason)
            return
        self._frame = GoalFrame(goal.frame_id, self.transform_source)
        self._path_tracker = PathTracker(goal.positions)
        self.restart_timeouts(now)
        self.update_goal(now)

    def cancel_goal(self) -> None:
        self._end_goal(GoalStatus(GoalState.CANCELED, "the goal was canceled"))

    def fail_goal(self, failure: GoalFailure, reason: str) -> None:
        self._end_goal(GoalStatus(GoalState.FAILED, reason, failure))

    def restart_timeouts(self, now: ClockReading) -> None:
        """Restart the goal's expiry and its progress timeout, as during a pause."""
        self._last_followed_time, self._progress_checker = now.robot_time, ProgressChecker()

    def follow_goal(self, now: ClockReading) -> np.ndarray:
        """Postpone the goal's expiry, and return the range and bearing of `target`."""
        assert self._monitor.odometry and self.target is not None
        self._last_followed_time = now.robot_time
        return compute_range_and_bearing(self._monitor.odometry.pose, self.target)

    def set_plan_length(self, length: float) -> None:
        """Take the planner's distance from the robot to `target`, in place of the straight line."""
        assert self._monitor.odometry and self.target is not None
        position = self._monitor.odometry.pose[:2]
        detour_length = max(length - math.dist(position, self.target), 0)
        if detour_length > self._detour_length + MIN_DETOUR_METERS:
            self._progress_checker.accept_detour(position)
        self.remaining_distance += detour_length - self._detour_length
        self._detour_length = detour_length

    def check_goal_expiry(self, now: ClockReading, stop_reason: str) -> None:
        """`stop_reason` says why the robot is not driving."""
        if not self.has_goal:
            return
        # Simulated time may have jumped back.
        self._last_followed_time = min(self._last_followed_time, now.robot_time)
        if now.robot_time - self._last_followed_time > GOAL_EXPIRY_SECONDS:
            self.fail_goal(
                GoalFailure.NO_TRANSFORM if self.transform_fault else GoalFailure.EXPIRED,
                f"the goal expired, as the robot could not drive for {GOAL_EXPIRY_SECONDS:g} s "
                f"({self.transform_fault or stop_reason}); send it again",
            )

    def update_goal(self, now: ClockReading) -> None:
        """Locate the goal from the monitor's latest odometry, and end it if that is due."""
        goal, odometry = self.goal, self._monitor.odometry
        if not goal or not odometry or self._monitor.find_fault(now):
            return
        try:
            transform = self._frame.lookup_transform(odometry, self.tolerances.transform_age)
        except TransformError as error:
            if error.is_permanent:
                self.fail_goal(GoalFailure.NO_TRANSFORM, str(error))
                return
            if not self.transform_fault:
                self._stop_robot()
            self.transform_fault = str(error)
            return
        self.transform_fault, self._to_odometry = "", transform
        self.target = self._path_tracker.advance_lookahead(transform, odometry.pose[:2])
        distance = math.dist(odometry.pose[:2], self.target)
        if not distance <= MAX_GOAL_DISTANCE_METERS:
            reason = f"the goal is over {MAX_GOAL_DISTANCE_METERS} m away"
            self.fail_goal(GoalFailure.INVALID_GOAL, reason)
            return
        path_length = self._path_tracker.remaining_length
        self.remaining_distance = distance + self._detour_length + path_length
        hysteresis = 0 if self.heading_error is None else TURN_HYSTERESIS_METERS
        is_at_position = not path_length and distance <= self.tolerances.position + hysteresis
        self.heading_error = (
            _compute_heading_error(goal, transform, odometry.pose[2]) if is_at_position else None
        )
        self._check_arrival_and_progress(now)

    def compute_robot_pose(self) -> np.ndarray | None:
        """Return the robot's x, y and yaw in the goal's frame, once that has been located."""
        if self._to_odometry is None or not self._monitor.odometry:
            return None
        x, y, yaw = self._monitor.odometry.pose
        pose = np.linalg.inv(self._to_odometry) @ build_transform((x, y, 0), (0, 0, yaw))
        return np.append(pose[:2, 3], compute_euler_angles(pose)[2])

    def _check_arrival_and_progress(self, now: ClockReading) -> None:
        # The final turn also counts as progress, at one meter for each radian.
        remaining_angle = math.pi if self.heading_error is None else abs(self.heading_error)
        if self.heading_error is not None and remaining_angle <= self.tolerances.heading:
            self._end_goal(GoalStatus(GoalState.REACHED, "arrived"))
        elif not self._progress_checker.check_progress(
            self.remaining_distance + remaining_angle, now.robot_time
        ):
            self.fail_goal(
                GoalFailure.NO_PROGRESS,
                f"gave up, having come no nearer to the goal for {PROGRESS_TIMEOUT_SECONDS:g} s",
            )

    def _end_goal(self, status: GoalStatus) -> None:
        if goal := self.goal:
            self.status = status
            self._clear_goal()
            self._stop_robot()
            self.on_goal_end(goal, status)


def _find_goal_error(goal: Goal) -> str | None:
    if not len(goal.positions):
        return "the path has no poses"
    if not np.isfinite(goal.positions).all():
        return "the goal's position is not finite"
    if goal.direction is not None and not np.isfinite(goal.direction).all():
        return "the goal's orientation is not finite"
    with np.errstate(over="ignore"):
        if compute_arc_lengths(goal.positions)[-1] > MAX_GOAL_DISTANCE_METERS:
            return f"the path is over {MAX_GOAL_DISTANCE_METERS} m long"
    return None


def _compute_heading_error(goal: Goal, to_odometry: np.ndarray, yaw: float) -> float:
    if goal.direction is None:
        return 0.0
    x, y, _ = to_odometry[:3, :3] @ goal.direction
    return math.remainder(math.atan2(y, x) - yaw, math.tau)
