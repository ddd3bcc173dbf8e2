"""True ranges with errors like those of the range estimator, for a random camera."""

import math

import numpy as np

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.envs.gazebo.pedestrians import Crowd, cast_rays
from rover_dqn.envs.planar.floor_plans import FloorPlan
from rover_dqn.geometry.se2 import rotate_points, transform_points

BEAM_COUNT, RAYS_PER_BEAM = 56, 2
MAX_RANGE_METERS = 4.0
# Per frame, at an error level of 1: a run of beams that misses its obstacle, and a false obstacle.
MISS_PROBABILITY, FALSE_OBSTACLE_PROBABILITY = 0.25, 0.08
ERROR_CORRELATION = 0.7  # Between the range errors of consecutive frames.
_KNOTS = np.linspace(0, BEAM_COUNT - 1, 9)


class ScanModel:
    """A camera at most `max_x` meters ahead of the axle."""

    def __init__(self, max_x: float, rng: np.random.Generator) -> None:
        self._rng = rng
        fov = math.radians(55 * (140 / 55) ** rng.random())
        edges = np.linspace(-fov / 2, fov / 2, 2 * BEAM_COUNT * RAYS_PER_BEAM + 1)
        self._directions = rotate_points(np.array([1.0, 0]), edges[1::2])
        self._bearings = edges[1::2].reshape(BEAM_COUNT, -1).mean(axis=1)
        self._origin = rng.uniform(0, max_x), 0.0
        self._max_range = min(rng.uniform(1.5, 12), MAX_RANGE_METERS)
        self._faint_range = rng.uniform(0.7, 2)
        self._error_level = rng.uniform(0.3, 1.6)
        # A pitch error shifts every inverse range by itself over the camera's height.
        self._inverse_range_bias = rng.normal(0, 0.04 * self._error_level)
        self._errors = rng.normal(size=len(_KNOTS))
        self.blind_range = rng.uniform(0.15, 1)

    def measure_scan(self, plan: FloorPlan, pose: np.ndarray, crowd: Crowd | None) -> RangeScan:
        rng, level = self._rng, self._error_level
        origin = transform_points(pose, np.array(self._origin))
        directions = rotate_points(self._directions, pose[2])
        ranges, distinct_ranges = (
            field.cast_rays(origin, directions, 2 * MAX_RANGE_METERS) for field in plan
        )
        ranges = np.where(ranges < self._faint_range, ranges, distinct_ranges)
        if crowd:
            ranges = np.minimum(ranges, cast_rays(crowd.poses[:, :2], origin, directions))
        ranges = ranges.reshape(BEAM_COUNT, -1).min(axis=1).clip(0.05)

        start = rng.integers(BEAM_COUNT)
        run = ranges[start : start + rng.geometric(0.25)]
        if (draw := rng.random() / level) < MISS_PROBABILITY:
            run += rng.exponential(0.7)
        elif draw < MISS_PROBABILITY + FALSE_OBSTACLE_PROBABILITY:
            run.clip(max=rng.uniform(0.5, 3), out=run)
        innovations = math.sqrt(1 - ERROR_CORRELATION**2) * rng.normal(size=len(_KNOTS))
        self._errors = ERROR_CORRELATION * self._errors + innovations
        errors = np.interp(np.arange(BEAM_COUNT), _KNOTS, self._errors)
        relative_stds = level * (0.025 + 0.03 * ranges)
        ranges *= np.exp(relative_stds * (errors + rng.normal(0, 0.4, BEAM_COUNT)))
        ranges = 1 / (1 / ranges + self._inverse_range_bias).clip(0.01)
        deviations = 1.5 * relative_stds * ranges
        ranges[ranges >= self._max_range] = np.inf
        return RangeScan(self._origin, self._bearings, ranges, deviations, self._max_range)
