"""A navigation policy, with its costmap, planner and collision check, on one robot."""

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.spaces import ACTION_MASK, DEFAULT_OBSERVATION_KEY
from rover_dqn.geometry.se2 import compute_range_and_bearing
from rover_dqn.navigation.actions import STOP_ACTION
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.local_navigator import PERIOD_SECONDS, LocalNavigator, compile_functions
from rover_dqn.navigation.path_follower import select_pursuit_action
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.controller import compute_turn_speed
from rover_dqn.runtime.options import DeployOptions

# A plain wall fills the view if most beams end within this of the camera's blind range.
WALL_RANGE_MARGIN_METERS = 0.25
MAX_BLANK_FRAME_COUNT = 15


class NavigationController:
    """Call `set_view` before `compute_command`. Speeds are in m/s and rad/s."""

    period = PERIOD_SECONDS

    def __init__(self, policy: Policy, options: DeployOptions) -> None:
        self._policy, self._options = policy, options
        self._stamp, self._has_odometry, self._is_first = 0.0, False, True
        self._vertices: object = None
        self._remaining_blank_count = 0
        compile_functions()
        self.local_navigator = LocalNavigator(Footprint(np.eye(2)), 0, np.ones(2))

    @property
    def expects_blank_frame(self) -> bool:
        """Whether a wall filled the last scan. The robot may then turn or reverse from it."""
        return self._remaining_blank_count > 0

    def set_speed_limits(self, max_linear_speed: float, max_angular_speed: float) -> None:
        self.local_navigator.speed_limits = np.array([max_linear_speed, max_angular_speed], float)

    def set_view(self, view: CanonicalView) -> None:
        """The costmap stays, unless the footprint has changed."""
        assert view.robot.footprint
        self.local_navigator.blind_range = view.blind_range
        if view.robot.footprint != self._vertices:
            self._vertices = view.robot.footprint
            self.local_navigator.footprint = Footprint(view.robot.footprint)
            self.clear_costmap()

    def clear_costmap(self) -> None:
        self.local_navigator.clear_costmap()

    def reset_state(self) -> None:
        """Record a stop. Without odometry, where the robot comes to rest is unknown."""
        self._is_first, self._remaining_blank_count = True, 0
        self.local_navigator.set_command(np.zeros(2))
        if not self._has_odometry:
            self.clear_costmap()

    def compute_command(
        self,
        scan: RangeScan,
        stamp: float,
        pose: np.ndarray | None = None,
        target: np.ndarray | None = None,
        heading_error: float | None = None,
    ) -> tuple[float, float]:
        """Drive to `target`, or explore without one. With `heading_error`, turn in place.

        `pose` is the odometry's at `stamp`, and `target` is a position in its frame.
        """
        navigator = self.local_navigator
        if pose is not None and not self._has_odometry:
            self.clear_costmap()
        elapsed_seconds = max(stamp - self._stamp, PERIOD_SECONDS / 2)
        self._stamp, self._has_odometry = stamp, pose is not None
        goal = None if pose is None or target is None else compute_range_and_bearing(pose, target)
        features = navigator.observe_scan(scan, pose, goal, elapsed_seconds)
        allowed_mask = navigator.check.allowed_mask | (not self._options.collision_check)
        if np.isnan(scan.ranges).all():
            self._remaining_blank_count -= 1
            allowed_mask &= navigator.commands[:, 0] <= 0
            allowed_mask[STOP_ACTION] = True
        else:
            max_range = navigator.blind_range + WALL_RANGE_MARGIN_METERS
            faces_wall = np.mean(scan.ranges < max_range) > 0.5
            self._remaining_blank_count = MAX_BLANK_FRAME_COUNT if faces_wall else 0
        if heading_error is not None:
            turns = navigator.commands[allowed_mask & (navigator.commands[:, 0] == 0), 1]
            angular = np.clip(compute_turn_speed(heading_error), min([0, *turns]), max([0, *turns]))
            navigator.set_command(np.array([0, angular]))
        else:
            navigator.select_action(self._select_action(features, allowed_mask))
        linear, angular = navigator.command.tolist()
        return linear, angular

    def _select_action(self, features: np.ndarray, allowed_mask: np.ndarray) -> int:
        navigator = self.local_navigator
        if self._options.controller == "path_follower":
            subgoal = navigator.relative_subgoals[1]
            return select_pursuit_action(subgoal, navigator.commands, allowed_mask)
        observation = {DEFAULT_OBSERVATION_KEY: features[None], ACTION_MASK: allowed_mask[None]}
        [action] = self._policy.act(observation, np.array([self._is_first]))
        self._is_first = False
        return int(action)
