"""Random obstacles that the furniture library lacks: thin, raised or soft ones.

Each sampler returns triangles (count, 3, 3) in meters, around the z axis and above z = 0.
"""

import numpy as np
import trimesh

from rover_dqn.geometry.se3 import build_rotation

_CORNER_SIGNS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_UNIT_BOX = trimesh.creation.box().triangles
_UNIT_CYLINDER = trimesh.creation.cylinder(0.5, 1, sections=12).triangles
_UNIT_SPHERE = trimesh.creation.icosphere(2, 0.5).triangles


def build_box(size: np.ndarray | tuple, center: np.ndarray | tuple) -> np.ndarray:
    return _UNIT_BOX * size + center


def build_rod(
    start: np.ndarray | tuple, end: np.ndarray | tuple, width: float, is_round: bool = True
) -> np.ndarray:
    axis = np.subtract(end, start)
    side = np.cross(axis, (0, 0, 1) if abs(axis[:2]).sum() > 1e-6 else (1, 0, 0))
    sides = np.array([side, np.cross(axis, side)])
    matrix = np.vstack([width * sides / np.linalg.norm(sides, axis=1, keepdims=True), axis])
    return (_UNIT_CYLINDER if is_round else _UNIT_BOX) @ matrix + np.add(start, end) / 2


def sample_frame(rng: np.random.Generator) -> np.ndarray:
    """Return a rack, cart, bench or table: four legs with shelves, crossbars or a raised body."""
    length, depth, height = rng.uniform((0.35, 0.3, 0.3), (1.8, 0.9, 1.3))
    corners = _CORNER_SIGNS * (length / 2, depth / 2)
    width, is_round = rng.uniform(0.015, 0.07), rng.random() < 0.4
    parts = [build_rod((*corner, 0), (*corner, height), width, is_round) for corner in corners]
    for level in (height, *rng.uniform(0.05, height, rng.integers(3))):
        if level == height or rng.random() < 0.4:
            thickness = rng.choice([0.02, 0.04, rng.uniform(0.05, 0.6)])
            size = length + width, depth + width, thickness
            parts.append(build_box(size, (0, 0, level + thickness / 2)))
        else:
            for index in np.flatnonzero(rng.random(4) < 0.7):
                start, end = (*corners[index - 1], level), (*corners[index], level)
                parts.append(build_rod(start, end, width, is_round))
    return np.concatenate(parts)


def sample_rail(rng: np.random.Generator) -> np.ndarray:
    """Return horizontal bars between two posts or two wheels."""
    half_length, width = rng.uniform(0.3, 1.3), 0.02 * 5 ** rng.random()
    heights, is_round = 0.07 * 9 ** rng.random(rng.integers(1, 3)), rng.random() < 0.5
    parts = [build_rod((-half_length, 0, z), (half_length, 0, z), width, is_round) for z in heights]
    has_wheels = rng.random() < 0.3
    for x in (-half_length, half_length):
        if has_wheels:
            parts.append(
                build_rod((x - 0.04, 0, heights[0]), (x + 0.04, 0, heights[0]), 2 * heights[0])
            )
        else:
            parts.append(build_rod((x, 0, 0), (x, 0, heights.max() + width), width, is_round))
    return np.concatenate(parts)


def sample_curtain(rng: np.random.Generator) -> np.ndarray:
    x = np.arange(-1, 1, 0.025) * rng.uniform(0.3, 1.3)
    y = rng.uniform(0.01, 0.06) * np.sin(np.cumsum(rng.uniform(0.3, 1.4, len(x))))
    bottom, top = (np.column_stack([x, y, np.full_like(x, z)]) for z in (rng.uniform(0, 0.35), 2.2))
    triangles = [[bottom[:-1], bottom[1:], top[1:]], [bottom[:-1], top[1:], top[:-1]]]
    return np.concatenate([np.stack(vertices, axis=1) for vertices in triangles])


def sample_pedestal(rng: np.random.Generator) -> np.ndarray:
    """Return an office chair, a stool or a stand: a column on a disk or on spokes with casters."""
    radius, height, hub_height = rng.uniform((0.18, 0.4, 0.07), (0.35, 0.75, 0.25))
    parts = [build_rod((0, 0, hub_height / 2), (0, 0, height), rng.uniform(0.03, 0.07))]
    if spoke_count := rng.choice([0, 3, 4, 5, 5]):
        for angle in np.arange(spoke_count) * 2 * np.pi / spoke_count:
            x, y = radius * np.cos(angle), radius * np.sin(angle)
            parts.append(build_rod((0, 0, hub_height), (x, y, 0.07), 0.04))
            parts.append(_UNIT_SPHERE * 0.06 + (x, y, 0.03))
    else:
        parts.append(build_rod((0, 0, 0), (0, 0, hub_height / 2), 2 * radius))
    parts.append(_UNIT_SPHERE * (2 * radius, 2 * radius, 0.14) + (0, 0, height))
    parts.append(build_box((0.05, 1.5 * radius, 0.35), (radius, 0, height + 0.3)))
    return np.concatenate(parts)


def sample_legs(rng: np.random.Generator) -> np.ndarray:
    """Return a person's legs and shoes, in mid-stride."""
    stride, parts = rng.uniform(0, 0.3), [_UNIT_SPHERE * (0.28, 0.42, 0.9) + (0, 0, 1.2)]
    for side in (-1, 1):
        ankle = np.array([side * stride, side * 0.11, 0.05 + 0.1 * rng.random() ** 4])
        parts.append(build_rod(ankle, (0, side * 0.09, 0.95), rng.uniform(0.09, 0.15)))
        parts.append(_UNIT_SPHERE * (0.28, 0.11, 0.11) + ankle + (0.06, 0, 0))
    return np.concatenate(parts)


def sample_cabinet(rng: np.random.Generator) -> np.ndarray:
    """Return a sofa, bed or sideboard: a large body on short legs, sometimes with a back."""
    size = rng.uniform((0.5, 0.35, 0.12), (2.1, 1.2, 0.8))
    clearance, leg_width = 0.04 * 8 ** rng.random(), rng.uniform(0.03, 0.08)
    corners = _CORNER_SIGNS * (size[:2] / 2 - leg_width / 2 - 0.12 * rng.random() ** 2)
    parts = [build_rod((*xy, 0), (*xy, clearance), leg_width, is_round=False) for xy in corners]
    parts.append(build_box(size, (0, 0, clearance + size[2] / 2)))
    if rng.random() < 0.4:
        center = 0, size[1] / 2 - 0.08, clearance + size[2] + 0.2
        parts.append(build_box((size[0], 0.16, 0.4), center))
    return np.concatenate(parts)


def sample_dining_set(rng: np.random.Generator) -> np.ndarray:
    """Return a table with chairs along its sides."""

    def build_table(size: np.ndarray | tuple, leg_width: float) -> np.ndarray:
        corners = _CORNER_SIGNS * (np.array(size[:2]) - leg_width) / 2
        legs = [build_rod((*xy, 0), (*xy, size[2]), leg_width, is_round) for xy in corners]
        return np.concatenate([*legs, build_box((*size[:2], 0.04), (0, 0, size[2]))])

    size, is_round = rng.uniform((0.7, 0.6, 0.65), (1.8, 1, 0.78)), rng.random() < 0.5
    seat = build_table((0.42, 0.42, rng.uniform(0.38, 0.5)), rng.uniform(0.02, 0.05))
    chair = np.concatenate([seat, build_box((0.42, 0.03, 0.4), (0, 0.2, 0.7))])
    parts = [build_table(size, rng.uniform(0.04, 0.09))]
    for side in rng.choice([-1, 1], rng.integers(5)):
        center = rng.uniform(-0.35, 0.35) * size[0], side * (size[1] / 2 + rng.uniform(0, 0.3)), 0
        parts.append(chair @ build_rotation(0, 0, rng.normal(np.pi * (side < 0), 0.3)) + center)
    return np.concatenate(parts)


def sample_poles(rng: np.random.Generator) -> np.ndarray:
    """Return a field or a row of equal vertical cylinders."""
    width, height = 0.02 * 10 ** rng.random(), rng.uniform(0.25, 1.5)
    extent = rng.uniform(0.4, 1.8, 2) * (1, rng.random() < 0.7)
    centers = rng.uniform(-extent, extent, (rng.integers(3, 30), 2))
    return np.concatenate([build_rod((*xy, 0), (*xy, height), width) for xy in centers])


def sample_low_object(rng: np.random.Generator) -> np.ndarray:
    """Return a box or a cylinder that is little higher than what a robot drives over."""
    size = np.append(0.08 * 12 ** rng.random(2), rng.uniform(0.06, 0.2))
    return (_UNIT_BOX if rng.random() < 0.7 else _UNIT_CYLINDER) * size + (0, 0, size[2] / 2)


def sample_bag(rng: np.random.Generator) -> np.ndarray:
    """Return a crumpled ellipsoid."""
    size = 0.12 * 6 ** rng.random() * rng.uniform(0.6, 1.2, 3)
    wrinkles = np.sin(_UNIT_SPHERE @ rng.normal(0, 8, (3, 3))) * rng.uniform(0, 0.1)
    return (_UNIT_SPHERE + wrinkles + (0, 0, 0.4)) * size


def sample_stack(rng: np.random.Generator) -> np.ndarray:
    """Return boxes on top of each other, or a flight of steps."""
    size, is_staircase = rng.uniform((0.15, 0.15, 0.08), (0.9, 0.7, 0.45)), rng.random() < 0.2
    centers = np.outer(np.arange(rng.integers(1, 5)), (0.25 * is_staircase, 0, size[2]))
    centers += rng.normal(0, 0.03, centers.shape) * np.array([1, 1, 0]) + (0, 0, size[2] / 2)
    return np.concatenate([build_box(size, center) for center in centers])


SHAPE_SAMPLERS = (
    *[sample_frame] * 4,
    *[sample_stack] * 2,
    *[sample_rail] * 5,
    *[sample_cabinet] * 3,
    *[sample_dining_set] * 2,
    *[sample_low_object] * 2,
    sample_poles,
    sample_pedestal,
    sample_curtain,
    *[sample_legs] * 2,
    sample_bag,
)
