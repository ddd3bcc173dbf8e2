"""The motion of pedestrians, as discs on the floor. It needs only NumPy. Lengths are in meters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

PEDESTRIAN_RADIUS_METERS = 0.25
PEDESTRIAN_SPEED = 0.8  # In m/s.
STOP_GAP_METERS = 0.4  # Between a pedestrian's disc and the robot's footprint.
START_GAP_METERS = 1.0
MAX_WAIT_SECONDS = 2.0
OBSTACLE_GAP_METERS = 0.1
MAX_SEGMENT_METERS = 8.0
_SEGMENT_OFFSETS = np.arange(0, MAX_SEGMENT_METERS, 0.1)
_CANDIDATE_DIRECTION_COUNT = 3
_CANDIDATE_POSITION_COUNT = 1000


class Crowd:
    """Pedestrians that walk between random waypoints, and stop short of the robot.

    Each walks in a straight line at PEDESTRIAN_SPEED, and takes no step that would bring it within
    STOP_GAP_METERS of the robot. After MAX_WAIT_SECONDS of waiting, it selects another waypoint.
    Pedestrians ignore each other. `poses` holds their (x, y, yaw), shape (count, 3).

    `get_clearances` maps points (n, 2) to their distances from static obstacles, which is 0 outside
    the floor. The floor is within `half_size` of the origin. `footprint`, here and in `step`, holds
    points (n, 2) along the robot's boundary, in the same frame.
    """

    def __init__(
        self,
        count: int,
        get_clearances: Callable[[np.ndarray], np.ndarray],
        half_size: np.ndarray,
        footprint: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._get_clearances, self._rng = get_clearances, rng
        candidates = rng.uniform(-1, 1, (_CANDIDATE_POSITION_COUNT, 2)) * half_size
        candidates = candidates[self._find_free_points(candidates)]
        candidates = candidates[compute_gaps(candidates, footprint) >= START_GAP_METERS][:count]
        # A scene with too little space has fewer than `count` pedestrians.
        self.poses = np.column_stack([candidates, np.zeros(len(candidates))])
        self._remaining_distances, self._wait_seconds = np.zeros((2, len(candidates)))
        self._select_waypoints()

    def step(self, footprint: np.ndarray, seconds: float) -> None:
        positions, yaws = self.poses[:, :2], self.poses[:, 2]
        distances = self._remaining_distances.clip(max=PEDESTRIAN_SPEED * seconds)
        next_positions = positions + distances[:, None] * _compute_directions(yaws)
        min_gaps = compute_gaps(positions, footprint).clip(max=STOP_GAP_METERS)
        walking_mask = compute_gaps(next_positions, footprint) >= min_gaps
        positions[walking_mask] = next_positions[walking_mask]
        self._remaining_distances -= distances * walking_mask
        self._wait_seconds = np.where(walking_mask, 0, self._wait_seconds + seconds)
        self._select_waypoints()

    def _select_waypoints(self) -> None:
        """Send each pedestrian that has arrived or waited along the longest of a few free lines."""
        due_mask = (self._remaining_distances < 1e-6) | (self._wait_seconds > MAX_WAIT_SECONDS)
        for index in np.flatnonzero(due_mask):
            yaws = self._rng.uniform(-np.pi, np.pi, _CANDIDATE_DIRECTION_COUNT)
            offsets = _compute_directions(yaws)[:, None] * _SEGMENT_OFFSETS[:, None]
            free_mask = self._find_free_points((self.poses[index, :2] + offsets).reshape(-1, 2))
            free_counts = free_mask.reshape(len(yaws), -1)[:, 1:].cumprod(axis=1).sum(axis=1)
            self.poses[index, 2] = yaws[free_counts.argmax()]
            self._remaining_distances[index] = _SEGMENT_OFFSETS[free_counts.max()]

    def _find_free_points(self, points: np.ndarray) -> np.ndarray:
        return self._get_clearances(points) >= PEDESTRIAN_RADIUS_METERS + OBSTACLE_GAP_METERS


class Trajectory(NamedTuple):
    """Straight lines between `positions` (count, 2), which are reached at increasing `times`."""

    times: np.ndarray
    positions: np.ndarray
    is_looping: bool

    def compute_pose(self, time: float) -> tuple[float, float, float]:
        """Return (x, y, yaw) at `time` seconds, facing along the latest segment that moves."""
        time = time % self.times[-1] if self.is_looping else time
        x, y = (float(np.interp(time, self.times, values)) for values in self.positions.T)
        segments = np.diff(self.positions, axis=0)
        started_segments = segments[(self.times[:-1] <= time) & segments.any(axis=1)]
        dx, dy = started_segments[-1] if len(started_segments) else (1, 0)
        return x, y, np.arctan2(dy, dx)


class ScriptedPedestrian:
    """Follows `trajectory` whatever the robot does, from a random time when it is clear of it."""

    def __init__(
        self, trajectory: Trajectory, footprint: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._trajectory = trajectory
        times = rng.uniform(0, trajectory.times[-1], 20)
        poses = np.array([trajectory.compute_pose(time) for time in times])
        index = compute_gaps(poses[:, :2], footprint).clip(max=START_GAP_METERS).argmax()
        self._time, self.poses = times[index], poses[[index]]

    def step(self, footprint: np.ndarray, seconds: float) -> None:
        self._time += seconds
        self.poses = np.array([self._trajectory.compute_pose(self._time)])


def compute_gaps(positions: np.ndarray, footprint: np.ndarray) -> np.ndarray:
    """Return the distance from each pedestrian's disc to `footprint`, negative at a contact."""
    distances = np.linalg.norm(positions[:, None] - footprint, axis=2)
    return distances.min(axis=1) - PEDESTRIAN_RADIUS_METERS


def cast_rays(positions: np.ndarray, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the range to a pedestrian along each of `directions` (count, 2), or infinity.

    A range is a multiple of its direction, which need not have unit length.
    """
    offsets, squared_norms = positions - origin, (directions**2).sum(axis=1, keepdims=True)
    closest_ranges = directions @ offsets.T / squared_norms
    excesses = ((offsets**2).sum(axis=1) - PEDESTRIAN_RADIUS_METERS**2) / squared_norms
    discriminants = closest_ranges**2 - excesses
    ranges = (closest_ranges - np.sqrt(discriminants.clip(0))).clip(0)
    hit_mask = (discriminants >= 0) & (closest_ranges > 0)
    return np.min(ranges, axis=1, where=hit_mask, initial=np.inf)


def _compute_directions(yaws: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(yaws), np.sin(yaws)])
