"""Random floor plans: rooms with doors, furniture, legs, fields of poles and dead ends."""

from typing import NamedTuple

import numpy as np

from rover_dqn.envs.gazebo.scenes.distance_field import DistanceField, rasterize_polygons
from rover_dqn.geometry.se2 import transform_points

FAINT_FRACTION = 0.15  # Of the furniture, which a camera detects only from nearby.
_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2
Polygons = list[np.ndarray]


class FloorPlan(NamedTuple):
    field: DistanceField
    distinct_field: DistanceField  # Without the faint obstacles.


def generate_floor_plan(robot_width: float, rng: np.random.Generator) -> FloorPlan:
    half_size = rng.uniform(1.8, 3.4, 2) + robot_width

    def sample_pose() -> np.ndarray:
        return rng.uniform((*-half_size, 0), (*half_size, np.pi * 2))

    area = 4 * half_size.prod()
    polygons: Polygons = []
    faint_polygons: Polygons = []
    for axis in np.flatnonzero(rng.random(2) < 0.4).tolist():
        polygons += _build_partition(half_size, axis, robot_width, rng)
    for _ in range(rng.poisson(0.5)):
        polygons += _build_dead_end(sample_pose(), robot_width + rng.uniform(0.15, 0.6), rng)
    if rng.random() < 0.3:
        for _ in range(int(area * rng.uniform(0.15, 0.45) / robot_width)):
            polygons += _build_pole_cluster(sample_pose(), rng)
    else:
        for _ in range(int(area * rng.uniform(0.05, 0.6))):
            target = faint_polygons if rng.random() < FAINT_FRACTION else polygons
            target += _build_furniture(sample_pose(), rng)
    distinct_mask = rasterize_polygons(polygons, half_size)
    mask = distinct_mask | rasterize_polygons(faint_polygons, half_size)
    return FloorPlan(DistanceField(mask, half_size), DistanceField(distinct_mask, half_size))


def _build_partition(
    half_size: np.ndarray, axis: int, robot_width: float, rng: np.random.Generator
) -> Polygons:
    """Return a wall across `axis`, with a door, which in a thick wall is a passage."""
    offset, door_center = rng.uniform(-0.5, 0.5, 2) * half_size[[axis, 1 - axis]]
    door_width, length = robot_width + rng.uniform(0.2, 0.8), 2 * half_size.max()
    thickness = rng.choice([0.1, rng.uniform(0.1, 1.5)])
    centers = ((offset, door_center + side * (door_width + length) / 2) for side in (-1, 1))
    return [(center + _CORNERS * (thickness, length))[:, [axis, 1 - axis]] for center in centers]


def _build_dead_end(pose: np.ndarray, width: float, rng: np.random.Generator) -> Polygons:
    """Return a passage of `width` meters, which is closed at one end more often than not."""
    length = rng.uniform(0.8, 2.2)
    walls = [(0, side * (width + 0.08) / 2) + _CORNERS * (length, 0.08) for side in (-1, 1)]
    if rng.random() < 0.6:
        walls.append((length / 2, 0) + _CORNERS * (0.08, width))
    return [transform_points(pose, wall) for wall in walls]


def _build_pole_cluster(pose: np.ndarray, rng: np.random.Generator) -> Polygons:
    spacing = rng.uniform(0.08, 0.2)
    centers = spacing * rng.integers(-1, 2, (rng.geometric(0.25), 2)).cumsum(axis=0)
    return [transform_points(pose, center + 0.85 * spacing * _CORNERS) for center in centers]


def _build_furniture(pose: np.ndarray, rng: np.random.Generator) -> Polygons:
    """Return a box, or its four legs."""
    corners = _CORNERS * np.exp(rng.uniform(np.log(0.08), np.log(1.3), 2))
    parts = [corner + 0.04 * _CORNERS for corner in corners] if rng.random() < 0.3 else [corners]
    return [transform_points(pose, part) for part in parts]
