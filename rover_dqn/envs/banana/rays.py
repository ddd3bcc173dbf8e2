"""The vector observation: seven horizontal sphere casts and the agent's velocity, 37 values."""

import math

import numba
import numpy as np

from rover_dqn.envs.banana import physics
from rover_dqn.envs.banana.physics import (
    HEADING,
    VX,
    VY,
    X,
    Y,
    Z,
    compute_wall_distance,
    transform_to_body_frame,
)

RAY_ANGLES = np.radians(np.array([20, 90, 160, 45, 135, 70, 110]) - 90)
SPHERE_RADIUS, RAY_LENGTH = 0.5, 50.0
# The values of one ray: a one-hot hit type, then the distance as a fraction of RAY_LENGTH.
VALUES_PER_RAY = 5
YELLOW, WALL, BLUE, NO_HIT, DISTANCE = range(VALUES_PER_RAY)
OBSERVATION_SIZE = VALUES_PER_RAY * len(RAY_ANGLES) + 2


@numba.njit(cache=True, nogil=True)
def compute_observations(agents: np.ndarray, bananas: np.ndarray) -> np.ndarray:
    """Return shape (arena, OBSERVATION_SIZE): the rays, then the (right, forward) velocity."""
    observations = np.zeros((len(agents), OBSERVATION_SIZE), np.float32)
    for arena_index, agent in enumerate(agents):
        for ray_index, angle in enumerate(RAY_ANGLES):
            hit_type, distance = _cast_sphere(agent, agent[HEADING] + angle, bananas[arena_index])
            observations[arena_index, VALUES_PER_RAY * ray_index + hit_type] = 1
            observations[arena_index, VALUES_PER_RAY * ray_index + DISTANCE] = distance / RAY_LENGTH
        forward, right = transform_to_body_frame(agent[HEADING], agent[VX], agent[VY])
        observations[arena_index, -2], observations[arena_index, -1] = right, forward
    return observations


@numba.njit(cache=True)
def _cast_sphere(agent: np.ndarray, bearing: float, bananas: np.ndarray) -> tuple[int, float]:
    """Return the type of the first hit along the world `bearing`, and its distance in meters."""
    cos, sin = math.cos(bearing), math.sin(bearing)
    half_extent = physics.ARENA_HALF_EXTENT - SPHERE_RADIUS
    hit_type = WALL
    hit_distance = min(
        compute_wall_distance(agent[X], cos, half_extent),
        compute_wall_distance(agent[Y], sin, half_extent),
    )
    for banana_index, banana in enumerate(bananas):
        x, y = banana[X] - agent[X], banana[Y] - agent[Y]
        if abs(x * sin - y * cos) > physics.BANANA_BOUNDING_RADIUS + SPHERE_RADIUS:
            continue
        # If the sphere's center is above or below the box, a smaller cross-section meets it.
        center_height = agent[Z] + physics.AGENT_HALF_EXTENT - banana[Z]
        vertical_gap = max(center_height - physics.BANANA_HEIGHT, -center_height, 0)
        if vertical_gap < SPHERE_RADIUS:
            origin = transform_to_body_frame(banana[HEADING], -x, -y)
            direction = transform_to_body_frame(banana[HEADING], cos, sin)
            radius = math.sqrt(SPHERE_RADIUS**2 - vertical_gap**2)
            distance = _intersect_rounded_box(origin, direction, radius)
            if 0 < distance < hit_distance:
                hit_type = YELLOW if banana_index < physics.YELLOW_COUNT else BLUE
                hit_distance = distance
    return (hit_type, abs(hit_distance)) if hit_distance <= RAY_LENGTH else (NO_HIT, 0.0)


@numba.njit(cache=True, error_model="numpy")
def _intersect_rounded_box(
    origin: tuple[float, float], direction: tuple[float, float], radius: float
) -> float:
    """Return the distance along a ray to a banana's box inflated by `radius`, or inf for a miss.

    `origin` and the unit vector `direction` are in the banana's frame.
    """
    half_extents = physics.BANANA_HALF_LENGTH, physics.BANANA_HALF_WIDTH
    entry_distance, exit_distance = 0.0, math.inf
    for axis in range(2):
        far_side = math.copysign(half_extents[axis] + radius, direction[axis])
        entry_distance = max(entry_distance, (-far_side - origin[axis]) / direction[axis])
        exit_distance = min(exit_distance, (far_side - origin[axis]) / direction[axis])
    if entry_distance > exit_distance:
        return math.inf
    entry_x = origin[0] + entry_distance * direction[0]
    entry_y = origin[1] + entry_distance * direction[1]
    if abs(entry_x) <= half_extents[0] or abs(entry_y) <= half_extents[1]:
        return entry_distance
    # The ray enters at a corner, where the boundary is a circle about (x, y) relative to `origin`.
    x = math.copysign(half_extents[0], entry_x) - origin[0]
    y = math.copysign(half_extents[1], entry_y) - origin[1]
    discriminant = radius**2 - (x * direction[1] - y * direction[0]) ** 2
    if discriminant >= 0:
        return x * direction[0] + y * direction[1] - math.sqrt(discriminant)
    return math.inf
