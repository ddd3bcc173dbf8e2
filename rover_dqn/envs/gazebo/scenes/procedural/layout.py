"""Random placement of the walls and obstacles of a procedural room. Lengths are in meters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rover_dqn.envs.gazebo.scenes.primitives import (
    MIN_VERTICAL_CLEARANCE_METERS,
    Box,
    Cylinder,
    Primitive,
)
from rover_dqn.geometry.se2 import rotate_points

# The first materials are for walls, and have wide regions in the texture atlas.
WALL_MATERIAL_COUNT = 4
MATERIAL_COUNT = WALL_MATERIAL_COUNT + 12


def sample_layout(half_size: np.ndarray, rng: np.random.Generator) -> list[Primitive]:
    """Return walls and obstacles for a floor of `half_size`, centered on the origin."""
    walls = list(_sample_walls(half_size, rng))
    primitives: list[Primitive] = [*walls]
    if rng.random() < 0.5:  # Baseboards.
        top, material_index = rng.uniform(0.04, 0.14), _sample_material(rng)
        primitives += [
            replace(wall, half_size=wall.half_size + 0.008, top=top, material_index=material_index)
            for wall in walls
        ]
    samplers = [_sample_block, _sample_pole, _sample_table, _sample_raised_box]
    for _ in range(round(4 * half_size.prod() * rng.uniform(0.15, 0.5))):
        center = rng.uniform(-1, 1, 2) * (half_size - 0.1)
        primitives += samplers[rng.choice(len(samplers), p=(0.42, 0.18, 0.22, 0.18))](center, rng)
    return primitives


def _sample_walls(half_size: np.ndarray, rng: np.random.Generator) -> Iterator[Box]:
    """Yield four boundary walls, and partitions that form alcoves, corridors and doorways."""
    top = rng.choice([rng.uniform(0.3, 1), 1.0, 1.2])
    material_count = rng.integers(1, WALL_MATERIAL_COUNT + 1)

    def sample_wall(start: np.ndarray, yaw: float, length: float, thickness: float = 0.1) -> Box:
        return Box(
            center=start + rotate_points(np.array([length / 2, 0]), yaw),
            half_size=np.array([length, thickness]) / 2,
            yaw=yaw,
            top=top,
            material_index=int(rng.integers(material_count)),
        )

    for side in range(4):
        yaw = side * np.pi / 2
        half_length, half_depth = half_size[side % 2], half_size[1 - side % 2]
        corner = rotate_points(np.array([-half_length - 0.1, -half_depth - 0.05]), yaw)
        yield sample_wall(corner, yaw, 2 * half_length + 0.2)
        for _ in range(rng.poisson(0.7)):
            offset = rng.uniform(-half_length, half_length)
            start = rotate_points(np.array([offset, -half_depth]), yaw)
            heading = yaw + np.pi / 2 + rng.choice([0, 0, rng.uniform(-0.8, 0.8)])
            length, thickness = rng.uniform(0.2, 1) * half_depth, rng.uniform(0.04, 0.25)
            yield sample_wall(start, heading, length, thickness)
            doorway_end = length + rng.uniform(0.7, 1.3)
            if rng.random() < 0.4:  # The partition continues after a doorway.
                start = start + rotate_points(np.array([doorway_end, 0]), heading)
                length = rng.uniform(0.2, 1) * max(2 * half_depth - doorway_end, 0.1)
                yield sample_wall(start, heading, length, thickness)


def _sample_block(center: np.ndarray, rng: np.random.Generator) -> Iterator[Primitive]:
    """Yield a box or a cylinder. A box that is raised above the floor has legs."""
    size = np.array([_sample_log_uniform(0.2, 2.2, rng), _sample_log_uniform(0.18, 1, rng)])
    bottom = rng.choice([0, rng.uniform(0.02, 0.11)], p=(0.6, 0.4))
    top = bottom + _sample_log_uniform(0.15, 1.3, rng)
    yaw, is_round = rng.uniform(0, np.pi), rng.random() < 0.25
    block = _build_primitive(
        size,
        yaw,
        is_round,
        center=center,
        bottom=bottom,
        top=top,
        material_index=_sample_material(rng),
    )
    yield block
    if bottom and isinstance(block, Box):
        yield from _sample_legs(block, rng)


def _sample_pole(center: np.ndarray, rng: np.random.Generator) -> Iterator[Primitive]:
    size, top = np.full(2, _sample_log_uniform(0.03, 0.2, rng)), rng.uniform(0.3, 1.5)
    yaw, is_round = rng.uniform(0, np.pi), rng.random() < 0.5
    yield _build_primitive(
        size, yaw, is_round, center=center, top=top, material_index=_sample_material(rng)
    )


def _sample_table(center: np.ndarray, rng: np.random.Generator) -> Iterator[Primitive]:
    """Yield a box on legs, high enough for the reference rover to pass under."""
    size, yaw = rng.uniform(0.35, (1.5, 0.9)), rng.uniform(0, np.pi)
    bottom = MIN_VERTICAL_CLEARANCE_METERS + rng.uniform(0.02, 0.5)
    tabletop = Box(
        center=center,
        half_size=size / 2,
        yaw=yaw,
        bottom=bottom,
        top=bottom + _sample_log_uniform(0.03, 0.4, rng),
        material_index=_sample_material(rng),
    )
    yield tabletop
    yield from _sample_legs(tabletop, rng)


def _sample_raised_box(center: np.ndarray, rng: np.random.Generator) -> Iterator[Primitive]:
    """Yield a wide box on short legs. The floor visible under it makes it appear farther away."""
    box = Box(
        center=center,
        half_size=rng.uniform((0.35, 0.15), (1.1, 0.5)),
        bottom=rng.uniform(0.04, 0.12),
        top=rng.uniform(0.3, 0.9),
        yaw=rng.uniform(0, np.pi),
        material_index=_sample_material(rng),
    )
    yield box
    yield from _sample_legs(box, rng)


def _sample_legs(box: Box, rng: np.random.Generator) -> Iterator[Primitive]:
    size, is_round = np.full(2, rng.uniform(0.03, 0.08)), rng.random() < 0.4
    material_index = _sample_material(rng)
    for center in box.center + (box.compute_footprint() - box.center) * 0.85:
        yield _build_primitive(
            size, box.yaw, is_round, center=center, top=box.bottom, material_index=material_index
        )


def _sample_material(rng: np.random.Generator) -> int:
    """Return the index of a material that is not a wall material."""
    return int(rng.integers(WALL_MATERIAL_COUNT, MATERIAL_COUNT))


def _sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()


def _build_primitive(size: np.ndarray, yaw: float, is_round: bool, **fields: Any) -> Primitive:
    """Return a box of `size`, or if `is_round` the largest cylinder that fits in that box."""
    if is_round:
        return Cylinder(radius=size.min() / 2, side_count=6 if size.min() < 0.1 else 14, **fields)
    return Box(half_size=size / 2, yaw=yaw, **fields)
