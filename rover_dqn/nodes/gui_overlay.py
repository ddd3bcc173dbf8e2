"""The goal, the costmap and the plan, on the floor in the Gazebo GUI."""

from functools import partial

import numpy as np
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node

from rover_dqn.envs.gazebo.backend.markers import Marker, MarkerClient
from rover_dqn.geometry.se2 import rotate_points
from rover_dqn.navigation.goal_checker import GOAL_TOLERANCE_METERS
from rover_dqn.nodes.plan_publisher import COSTMAP_TOPIC, PLAN_TOPIC

MIN_OCCUPIED_VALUE = 50
LINE_WIDTH_METERS = 0.06
_build_free_marker = partial(Marker, height=0.01, color=(0.03, 0.2, 0.4, 0.25))
_build_occupied_marker = partial(Marker, height=0.03, color=(0.8, 0, 0, 1))
_build_plan_marker = partial(Marker, height=0.04, color=(0, 0.02, 0.7, 1))
_build_goal_marker = partial(Marker, height=0.05, color=(0.65, 0.1, 0.8, 1))


class GuiOverlay:
    """For a fleet of one scene, whose frame is that of the odometry and of the Gazebo world."""

    def __init__(self, node: Node, client: MarkerClient) -> None:
        self._client, self._goal = client, np.zeros(0)
        node.create_subscription(OccupancyGrid, COSTMAP_TOPIC, self._on_costmap, 1)
        node.create_subscription(Path, PLAN_TOPIC, self._on_plan, 1)

    def update_markers(self, goal: np.ndarray | None) -> None:
        """Call this in every step, with the goal's position if there is one."""
        if goal is not None and not np.array_equal(goal, self._goal):
            self._goal, angles = goal, np.linspace(0, 2 * np.pi, 33)
            circle = goal + rotate_points(np.array([GOAL_TOLERANCE_METERS, 0]), angles)
            self._client.set_marker("goal", _build_goal_marker(build_line_quads(circle)))
        self._client.send_markers()

    def _on_costmap(self, grid: OccupancyGrid) -> None:
        info = grid.info
        values = np.asarray(grid.data, np.int8).reshape(info.height, info.width)
        origin, occupied_mask = info.origin.position, values >= MIN_OCCUPIED_VALUE
        for name, cell_mask, build_marker in (
            ("free", (values >= 0) & ~occupied_mask, _build_free_marker),
            ("occupied", occupied_mask, _build_occupied_marker),
        ):
            quads = build_cell_quads(cell_mask) * info.resolution + (origin.x, origin.y)
            self._client.set_marker(name, build_marker(quads))

    def _on_plan(self, path: Path) -> None:
        positions = [(entry.pose.position.x, entry.pose.position.y) for entry in path.poses]
        quads = build_line_quads(np.reshape(positions, (-1, 2)))
        self._client.set_marker("plan", _build_plan_marker(quads))


def build_cell_quads(cell_mask: np.ndarray) -> np.ndarray:
    """Return a quad, in cells, for each run of True in a row of `cell_mask`, indexed [y, x]."""
    edges = np.argwhere(np.diff(cell_mask, axis=1, prepend=False, append=False))[:, ::-1]
    starts, ends, up = edges[::2], edges[1::2], np.array([0, 1])
    return np.stack([starts, ends, ends + up, starts + up], axis=1)


def build_line_quads(positions: np.ndarray) -> np.ndarray:
    """Return a quad for each segment of the line through `positions` (count, 2)."""
    starts, ends = positions[:-1], positions[1:]
    yaws = np.arctan2(*(ends - starts).T[::-1])
    left = rotate_points(np.array([0, LINE_WIDTH_METERS / 2]), yaws)
    return np.stack([starts - left, ends - left, ends + left, starts + left], axis=1)
