"""From one robot's scans, poses and goal to a navigation policy's observation and commands.

Training, evaluation and the deploy node all run this class.
"""

import math

import numpy as np

from rover_dqn.core.costmap_grid import CostmapGrid
from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.timing import SENSOR_TIMEOUT_SECONDS
from rover_dqn.geometry.se2 import rotate_points, transform_points
from rover_dqn.navigation.actions import MIN_FORWARD_SPEED, STOP_ACTION, build_commands
from rover_dqn.navigation.collision_check import check_commands, compute_max_speed
from rover_dqn.navigation.command_history import TICK_SECONDS, CommandHistory
from rover_dqn.navigation.costmap import (
    OCCUPIED_EVIDENCE,
    RESOLUTION_METERS,
    TRANSIENT_INTERVAL_SCANS,
    Costmap,
)
from rover_dqn.navigation.explorer import Explorer
from rover_dqn.navigation.features import build_features
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.route_planner import CELL_SIZE_METERS, RoutePlanner

PERIOD_SECONDS = 0.2  # Between two commands, unless the camera is slower.
REPLAN_SECONDS = 0.55
GOAL_CHANGE_METERS = 0.3  # A goal that has moved this far is planned for at once.
SUBGOAL_DISTANCES_METERS = np.array([0.3, 0.7, 1.5])  # Along the path.
_SUBGOAL_INDICES = (SUBGOAL_DISTANCES_METERS / (CELL_SIZE_METERS / 2)).round().astype(int)
# A robot is stalled while it stays within this radius. After each STALL_SECONDS, paths avoid its
# subgoal. After DECAY_START_SECONDS, unconfirmed obstacles around it lose evidence.
STALL_RADIUS_METERS, STALL_SECONDS, DECAY_START_SECONDS = 0.25, 5.0, 8.0
STALL_REFERENCE_SPEED = 0.4  # In m/s. A slower robot gets proportionally more time.
DECAY_RANGE_METERS, DECAY_PER_SECOND = 0.5, 0.4
# A policy that has stopped sees a constant observation, and would never start. After this time it
# must select another allowed action.
MAX_WAIT_SECONDS = 3.0
# An exploring robot's footprint is padded against errors of the scans, as far as the path ahead
# leaves PADDING_GAP_METERS on each side, and until the robot has stalled for PADDING_SECONDS.
MAX_PADDING_METERS, PADDING_GAP_METERS, PADDING_SECONDS = 0.12, 0.15, 2.5
NO_PATH_SECONDS = 25.0
GRID_RANGE_METERS = 5.0


class LocalNavigator:
    """Call `observe_scan`, and then `select_action` or `set_command`, once for each scan.

    `speed_limits` are in m/s and rad/s. Within `blind_range` meters, the camera may not see all of
    an obstacle. `observe_scan` sets `pose`, `velocity`, `commands` (ACTION_COUNT, 2) and their
    `check`, and `path` (count, 2) and `subgoals` (3, 2) in the odometry's frame.
    """

    pose: np.ndarray
    subgoals: np.ndarray
    costmap: Costmap

    def __init__(self, footprint: Footprint, blind_range: float, speed_limits: np.ndarray) -> None:
        self.footprint, self.blind_range, self.speed_limits = footprint, blind_range, speed_limits
        self._history = CommandHistory()
        self._has_pose = False
        self.velocity = np.zeros(2)

    @property
    def has_no_path(self) -> bool:
        """Whether every path has crossed an obstacle for NO_PATH_SECONDS."""
        return self._blocked_seconds > NO_PATH_SECONDS

    @property
    def command(self) -> np.ndarray:
        return self._history.command

    def observe_scan(
        self,
        scan: RangeScan,
        pose: np.ndarray | None,
        relative_goal: np.ndarray | None,
        elapsed_seconds: float = PERIOD_SECONDS,
    ) -> np.ndarray:
        """Return the policy's observation. With no `pose`, the commands are integrated.

        `relative_goal` is a range and a bearing. With None, the robot explores.
        """
        self.velocity = velocity = self._update_pose(pose, elapsed_seconds)
        elapsed_seconds = min(elapsed_seconds, SENSOR_TIMEOUT_SECONDS)  # The robot then stops.
        self.costmap.add_scan(scan, self.pose, self.footprint, self.blind_range)
        self._update_stall(elapsed_seconds)
        self._update_path(relative_goal, elapsed_seconds)
        pending_commands = self._history.pending_commands
        hold_seconds = max(elapsed_seconds, PERIOD_SECONDS) + TICK_SECONDS
        # The robot must be able to stop within what it sees.
        view_distance = scan.origin[0] + scan.max_range - self.footprint.front
        reaction_seconds = hold_seconds + TICK_SECONDS * len(pending_commands)
        max_speed = max(compute_max_speed(view_distance, reaction_seconds), MIN_FORWARD_SPEED)
        speed_limits = np.minimum(self.speed_limits, (max_speed, np.inf))
        self.commands = build_commands(self.command[0], speed_limits)
        footprint = self._pad_footprint() if relative_goal is None else self.footprint
        self.check = check_commands(
            *(self.costmap, footprint, self.pose, velocity),
            *(pending_commands, self.commands, hold_seconds),
        )
        if self._stall_seconds > MAX_WAIT_SECONDS and not self.command.any():
            self.check.allowed_mask[STOP_ACTION] = self.check.allowed_mask.sum() == 1
        self.relative_subgoals = rotate_points(self.subgoals - self.pose[:2], -self.pose[2])
        motion = velocity, self.command, pending_commands, speed_limits
        return build_features(self.check, footprint, self.relative_subgoals, *motion)

    def clear_costmap(self) -> None:
        """Start again at the next pose, as after a jump of the odometry."""
        self._has_pose = False

    def restart_timeouts(self) -> None:
        self._stall_position, self._stall_seconds = np.full(2, np.inf), 0.0
        self._blocked_seconds = 0.0

    def select_action(self, action: int) -> np.ndarray:
        """Record that the command of `action` is sent, and return it."""
        self.set_command(self.commands[action])
        return self.command

    def set_command(self, command: np.ndarray) -> None:
        self._history.command = command

    def export_grid(self) -> CostmapGrid:
        """Return a copy of the costmap around the robot."""
        position, costmap = self.pose[:2], self.costmap
        window = costmap.get_window(position - GRID_RANGE_METERS, position + GRID_RANGE_METERS)
        occupancy = np.where(
            costmap.evidence[window] >= OCCUPIED_EVIDENCE, 100, costmap.seen_mask[window] - 1
        )
        x, y = (costmap.get_window_origin(window) - RESOLUTION_METERS / 2).tolist()
        return CostmapGrid((x, y), RESOLUTION_METERS, occupancy.T.astype(np.int8))

    def _pad_footprint(self) -> Footprint:
        gap = self.planner.measure_clearance(_SUBGOAL_INDICES[1]) - self.footprint.half_width
        padding = min(max(gap - PADDING_GAP_METERS, 0), MAX_PADDING_METERS)
        return self.footprint.add_padding(padding if self._stall_seconds < PADDING_SECONDS else 0)

    def _update_pose(self, pose: np.ndarray | None, elapsed_seconds: float) -> np.ndarray:
        """Set `pose`, and return the mean velocity since the previous one."""
        if not self._has_pose:
            self._start_map(np.zeros(3) if pose is None else pose)
        if pose is None:
            velocity = self._history.advance_time(elapsed_seconds, None)
            distance, turn = velocity * min(elapsed_seconds, SENSOR_TIMEOUT_SECONDS)
            step = rotate_points(np.array([distance, 0]), turn / 2)
            self.pose = np.append(transform_points(self.pose, step), self.pose[2] + turn)
            return velocity
        dx, dy, turn = (pose - self.pose).tolist()
        turn = math.remainder(turn, math.tau)
        heading, self.pose = pose[2] - turn / 2, pose.copy()
        motion = np.array([dx * math.cos(heading) + dy * math.sin(heading), turn])
        return self._history.advance_time(elapsed_seconds, motion / elapsed_seconds)

    def _start_map(self, pose: np.ndarray) -> None:
        self._has_pose, self.pose = True, pose
        self.costmap = Costmap(pose[:2])
        self.planner = RoutePlanner(self.costmap, self.footprint)
        self._explorer = Explorer(self.planner)
        self._goal, self._plan_age = pose[:2], math.inf
        self.restart_timeouts()

    def _update_stall(self, elapsed_seconds: float) -> None:
        position, previous_seconds = self.pose[:2], self._stall_seconds
        self._stall_seconds += elapsed_seconds * min(
            self.speed_limits[0] / STALL_REFERENCE_SPEED, 1
        )
        if math.dist(position, self._stall_position) > STALL_RADIUS_METERS:
            self._stall_position, self._stall_seconds = position, 0.0
        elif self._stall_seconds // STALL_SECONDS > previous_seconds // STALL_SECONDS:
            self.planner.add_blockage(self.subgoals[1])
            self._explorer.discard_goal()
        if self._stall_seconds > DECAY_START_SECONDS:
            radius = self.footprint.radius + DECAY_RANGE_METERS
            self.costmap.decay_evidence(position, radius, DECAY_PER_SECOND * elapsed_seconds)

    def _update_path(self, relative_goal: np.ndarray | None, elapsed_seconds: float) -> None:
        position = self.pose[:2]
        if relative_goal is None:
            goal = self._explorer.update_goal(self.pose, elapsed_seconds)
        else:
            distance, bearing = relative_goal.tolist()
            goal = position + rotate_points(np.array([distance, 0]), self.pose[2] + bearing)
        self._plan_age += elapsed_seconds
        if self._plan_age > REPLAN_SECONDS or math.dist(goal, self._goal) > GOAL_CHANGE_METERS:
            self._goal, self._plan_age = goal, 0.0
            self.planner.plan_path(position, goal)
        else:
            self.planner.follow_path(position)
        is_blocked = self.planner.crosses_obstacle
        self._blocked_seconds = self._blocked_seconds + elapsed_seconds if is_blocked else 0.0
        self.path = np.vstack([self.planner.path, goal])
        self.subgoals = self.path[np.minimum(_SUBGOAL_INDICES, len(self.path) - 1)]


def compile_functions() -> None:
    """Compile the Numba functions, or load them from its cache, so that no frame waits for that."""
    navigator = LocalNavigator(Footprint(np.eye(2)), 0, np.ones(2))
    scan = RangeScan((0, 0), np.arange(2.0), np.ones(2), np.ones(2), 2)
    for _ in range(TRANSIENT_INTERVAL_SCANS):
        navigator.observe_scan(scan, None, None)
