"""Goals for a robot that has none: reachable, spacious, and far from where it has lately been."""

from collections import deque

import numpy as np

from rover_dqn.geometry.se2 import compute_range_and_bearing
from rover_dqn.navigation.route_planner import RoutePlanner

VISIT_SPACING_METERS, VISIT_COUNT = 0.5, 200
NOVELTY_RANGE_METERS = 2.0
MIN_GOAL_RANGE_METERS, ARRIVAL_RANGE_METERS = 1.3, 0.8
GOAL_TIMEOUT_SECONDS = 15.0
CANDIDATE_STRIDE_CELLS = 3
# Between nearby obstacles there may be one that the camera misses, such as a seat between its legs.
SPARE_CLEARANCE_METERS = 0.22
# A candidate's score is its novelty, from 0 to 1, plus these times its properties.
COST_WEIGHT, TURN_WEIGHT, CLEARANCE_WEIGHT, MAX_CLEARANCE_METERS = -0.03, -0.12, 1.0, 0.8


class Explorer:
    def __init__(self, planner: RoutePlanner) -> None:
        self._planner = planner
        self._visits: deque[np.ndarray] = deque(maxlen=VISIT_COUNT)  # Newest first.
        self._goal: np.ndarray | None = None
        self._goal_age = 0.0

    def discard_goal(self) -> None:
        self._goal = None

    def update_goal(self, pose: np.ndarray, elapsed_seconds: float) -> np.ndarray:
        """Return the same array as before, until its position is near, blocked or timed out."""
        position, self._planner.spare_clearance = pose[:2], SPARE_CLEARANCE_METERS
        if not self._visits or np.hypot(*position - self._visits[0]) > VISIT_SPACING_METERS:
            self._visits.appendleft(position.copy())
        self._goal_age += elapsed_seconds
        if (
            self._goal is None
            or self._planner.crosses_obstacle
            or self._goal_age > GOAL_TIMEOUT_SECONDS
            or np.hypot(*position - self._goal) < ARRIVAL_RANGE_METERS
        ):
            self._goal, self._goal_age = self._select_goal(pose), 0.0
        return self._goal

    def _select_goal(self, pose: np.ndarray) -> np.ndarray:
        field, clearances = self._planner.build_field(pose[:2] - 1, pose[:2] + 1)
        field.set_goal(pose[:2])
        cell_mask = np.zeros_like(clearances, bool)
        cell_mask[::CANDIDATE_STRIDE_CELLS, ::CANDIDATE_STRIDE_CELLS] = True
        candidates = field.get_cell_centers(cell_mask)
        ranges, bearings = compute_range_and_bearing(pose, candidates).T
        (x, y), (visit_x, visit_y) = candidates.T, np.array(self._visits).T[..., None]
        # An old visit counts as a distant one.
        ages = np.arange(len(self._visits))[:, None] / VISIT_COUNT
        novelties = np.hypot(x - visit_x, y - visit_y) / NOVELTY_RANGE_METERS + ages
        scores = (
            novelties.min(axis=0).clip(max=1)
            + COST_WEIGHT * field.distances[cell_mask]
            + TURN_WEIGHT * abs(bearings)
            + CLEARANCE_WEIGHT * clearances[cell_mask].clip(max=MAX_CLEARANCE_METERS)
        )
        return candidates[np.where(ranges >= MIN_GOAL_RANGE_METERS, scores, -np.inf).argmax()]
