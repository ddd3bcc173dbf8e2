"""Detection of a robot that comes no nearer to its goal."""

import math

import numpy as np

PROGRESS_TIMEOUT_SECONDS = 60.0
MIN_PROGRESS_METERS = 0.1
DETOUR_CELL_METERS = 1.0


class ProgressChecker:
    """Times are in seconds of `ClockReading.robot_time`."""

    def __init__(self) -> None:
        self._min_distance, self._progress_time = math.inf, -math.inf
        self._detour_cells: set[tuple[float, ...]] = set()

    def check_progress(self, remaining_distance: float, time: float) -> bool:
        """Return False if `remaining_distance` has had no new minimum within the timeout."""
        # Simulated time may have jumped back.
        has_advanced = remaining_distance < self._min_distance - MIN_PROGRESS_METERS
        if has_advanced or time < self._progress_time:
            self._min_distance, self._progress_time = remaining_distance, time
        return time - self._progress_time <= PROGRESS_TIMEOUT_SECONDS

    def accept_detour(self, position: np.ndarray) -> None:
        """Measure progress along a longer plan, which was found with the robot at `position`.

        Each cell counts once, so that a robot that alternates between two plans still times out.
        """
        cell = tuple(position // DETOUR_CELL_METERS)
        if cell not in self._detour_cells:
            self._detour_cells.add(cell)
            self._min_distance = math.inf
