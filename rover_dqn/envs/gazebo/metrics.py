"""What a successful episode needs besides having no contact, and the scores of reaching a goal."""

from collections.abc import Mapping

import numpy as np

EPISODE_SECONDS = 60
MIN_SUCCESS_DISTANCE_METERS = 10
MIN_SUCCESS_CELL_COUNT = 20
COVERAGE_CELL_SIZE_METERS = 0.5
# The time limit for each meter of a long path: six times what it takes at 0.5 m/s.
TIME_LIMIT_SECONDS_PER_METER = 12
BARN_TIME_LIMIT_SECONDS = 100
BARN_REFERENCE_SPEED = 2  # In m/s.


def compute_time_limits(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the seconds that each rover has to reach its goal."""
    seconds = TIME_LIMIT_SECONDS_PER_METER * info["path_length"] / info["pace"]
    return seconds.clip(min=EPISODE_SECONDS)


def compute_spl(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return success weighted by path length (Anderson et al., 2018), to the goal's tolerance."""
    shortest_distances = (info["path_length"] - info["goal_tolerance"]).clip(min=1e-6)
    return info["arrived"] * shortest_distances / np.maximum(info["metres"], shortest_distances)


def compute_barn_scores(info: Mapping[str, np.ndarray], seconds: np.ndarray) -> np.ndarray:
    """Return BARN's score after `seconds`: at most 0.5, and 0 until arrival."""
    reference_seconds = info["path_length"] / BARN_REFERENCE_SPEED
    return info["arrived"] / (seconds / reference_seconds).clip(2, 8)


class CoverageTracker:
    """The distance in meters that each rover has driven in its episode, and the cells it visited.

    `speed_scale` multiplies both success thresholds, so that a slower robot can meet them.
    """

    def __init__(self, rover_count: int, speed_scale: float = 1) -> None:
        self._speed_scale = speed_scale
        self.distances = np.zeros(rover_count)
        self._positions = np.zeros((rover_count, 2))
        self._visited_cells: list[set[tuple[float, float]]] = [set() for _ in range(rover_count)]

    def update_coverage(self, positions: np.ndarray, reset_mask: np.ndarray) -> None:
        """Record `positions`, shape (rover_count, 2). Rovers in `reset_mask` start an episode."""
        step_distances = np.linalg.norm(positions - self._positions, axis=1)
        self.distances = np.where(reset_mask, 0, self.distances + step_distances)
        self._positions = positions.copy()
        for rover_index in np.flatnonzero(reset_mask):
            self._visited_cells[rover_index].clear()
        current_cells = (positions // COVERAGE_CELL_SIZE_METERS).tolist()
        for visited_cells, (x, y) in zip(self._visited_cells, current_cells, strict=True):
            visited_cells.add((x, y))

    @property
    def cell_counts(self) -> np.ndarray:
        return np.array([len(cells) for cells in self._visited_cells])

    @property
    def meets_coverage_threshold(self) -> np.ndarray:
        """A mask that excludes rovers that stand still, rotate in place or oscillate."""
        distance_mask = self.distances >= MIN_SUCCESS_DISTANCE_METERS * self._speed_scale
        return distance_mask & (self.cell_counts >= MIN_SUCCESS_CELL_COUNT * self._speed_scale)
