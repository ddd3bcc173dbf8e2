"""Paths on the costmap. Unknown space is free, and an obstacle has a high but finite cost."""

import cv2
import numpy as np

from rover_dqn.navigation.collision_check import MARGIN_METERS
from rover_dqn.navigation.costmap import RESOLUTION_METERS, Costmap, Window
from rover_dqn.navigation.footprint import Footprint
from rover_dqn.navigation.planner import GeodesicDistanceField

CELL_SIZE_METERS = 2 * RESOLUTION_METERS
WINDOW_PADDING_METERS = 1.0
# Costs per meter, where free space has 1. With no other way, a path crosses the thinnest obstacle,
# so that the camera examines it again.
LETHAL_COST, TIGHT_GAP_COST, PROXIMITY_COST = 120.0, 15.0, 5.0
# Beyond the footprint's half width, the last two fall by a factor of e in these distances.
TIGHT_GAP_DECAY_METERS, PROXIMITY_DECAY_METERS = 0.05, 0.17
# The cost factor near the previous path, which keeps the robot from alternating between two.
PREVIOUS_PATH_FACTOR, PREVIOUS_PATH_WIDTH_CELLS = 0.8, 5
BLOCKAGE_COST, BLOCKAGE_RADIUS_CELLS, MAX_BLOCKAGE_COUNT = 15.0, 3, 12


class RoutePlanner:
    """`path` (count, 2) has positions CELL_SIZE_METERS / 2 apart, from the robot to the goal."""

    def __init__(self, costmap: Costmap, footprint: Footprint) -> None:
        self._costmap, self._footprint = costmap, footprint
        self.path = np.empty((0, 2))
        self.crosses_obstacle = False
        self.spare_clearance = 0.0  # In meters: a gap with less on each side is tight.
        self._blockages: list[np.ndarray] = []

    def add_blockage(self, position: np.ndarray) -> None:
        """Make later paths avoid `position`, which the robot failed to pass."""
        self._blockages = [position, *self._blockages][:MAX_BLOCKAGE_COUNT]

    def plan_path(self, position: np.ndarray, goal: np.ndarray) -> None:
        """Set `path`. It leads to the costmap's edge if `goal` is beyond that."""
        self._field, self._clearances = self.build_field(position, goal)
        self._field.set_goal(goal)
        self.follow_path(position)
        self.crosses_obstacle = self.measure_clearance() < self._footprint.half_width / 2

    def measure_clearance(self, point_count: int | None = None) -> float:
        """Return the meters from the first `point_count` points of `path` to an obstacle."""
        return float(self._clearances[self._field.find_nearest_cell(self.path[:point_count])].min())

    def follow_path(self, position: np.ndarray) -> None:
        """Set `path` from `position`, with the costs of the last `plan_path`."""
        self.path = self._field.trace_path(position)

    def build_field(
        self, position: np.ndarray, goal: np.ndarray
    ) -> tuple[GeodesicDistanceField, np.ndarray]:
        """Return a field over all that has been seen, and the clearance of each of its cells."""
        window = self._find_window(position, goal)
        fine = self._costmap.compute_clearances(window)
        clearances = cv2.dilate(fine, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2]
        excess = clearances - np.float32(self._footprint.half_width + MARGIN_METERS)
        costs = 1 + PROXIMITY_COST * np.exp(-excess.clip(0, 2) / PROXIMITY_DECAY_METERS)
        costs += TIGHT_GAP_COST * np.exp(
            -(excess - self.spare_clearance).clip(0, 1) / TIGHT_GAP_DECAY_METERS
        )
        costs += LETHAL_COST * (-excess / (2 * MARGIN_METERS)).clip(0, 1) ** 2
        origin = self._costmap.get_window_origin(window) + RESOLUTION_METERS / 2

        def convert_to_pixels(points: np.ndarray) -> np.ndarray:
            return ((points - origin) / CELL_SIZE_METERS).round().astype(np.int32)[..., ::-1]

        factors = np.ones_like(costs)
        previous_path = [convert_to_pixels(self.path[::4])]
        cv2.polylines(
            factors, previous_path, False, PREVIOUS_PATH_FACTOR, PREVIOUS_PATH_WIDTH_CELLS
        )
        for blockage in self._blockages:
            disk = np.zeros_like(costs)
            center = convert_to_pixels(blockage).tolist()
            costs += cv2.circle(disk, center, BLOCKAGE_RADIUS_CELLS, BLOCKAGE_COST, cv2.FILLED)
        return GeodesicDistanceField(costs * factors, CELL_SIZE_METERS, origin), clearances

    def _find_window(self, position: np.ndarray, goal: np.ndarray) -> Window:
        y, x, height, width = cv2.boundingRect(self._costmap.seen_mask.view(np.uint8))
        corners = np.array([[x, y], [x + width, y + height]]) * RESOLUTION_METERS
        points = np.vstack([self._costmap.origin + corners, position, goal])
        padding = WINDOW_PADDING_METERS
        return self._costmap.get_window(points.min(axis=0) - padding, points.max(axis=0) + padding)
