"""The sphere casts of the built-in banana world, against a brute-force reference."""

import numpy as np
import pytest

from rover_dqn.envs.banana import physics, rays
from rover_dqn.envs.banana.physics import HEADING, X, Y, Z

BANANA_HALF_EXTENTS = np.array(
    [physics.BANANA_HALF_LENGTH, physics.BANANA_HALF_WIDTH, physics.BANANA_HEIGHT / 2]
)


def march_sphere(agent, angle, bananas):
    """Return the type and the distance of the first hit, by moving a sphere in 1 cm steps."""
    distances = np.arange(0, 50, 0.01)
    centers = complex(*agent[:2]) + distances * np.exp(1j * (agent[HEADING] + angle))
    offsets = centers[:, None] - bananas[:, X] - 1j * bananas[:, Y]
    offsets /= np.exp(1j * bananas[:, HEADING])
    heights = np.broadcast_to(
        agent[Z] + 0.5 - bananas[:, Z] - BANANA_HALF_EXTENTS[2], offsets.shape
    )
    gaps = (abs(np.dstack([offsets.real, offsets.imag, heights])) - BANANA_HALF_EXTENTS).clip(0)
    contact_mask = np.linalg.norm(gaps, axis=2) < 0.5
    contact_mask &= ~contact_mask[0]
    wall_mask = np.maximum(abs(centers.real), abs(centers.imag)) > 49
    hit_mask = np.stack([contact_mask[:, :30].any(1), wall_mask, contact_mask[:, 30:].any(1)], 1)
    step_index, hit_type = [*np.argwhere(hit_mask), (0, rays.NO_HIT)][0]
    return hit_type, distances[step_index]


def test_sphere_casts_match_ray_marching():
    rng = np.random.default_rng(0)
    agents, bananas = physics.sample_initial_state(25, rng)
    agents[:, Z], bananas[..., Z] = rng.uniform(0, 1, 25), rng.uniform(-2, 2, (25, 60)).clip(0)
    observations, banana_hit_count = rays.compute_observations(agents, bananas), 0
    for agent, arena_bananas, observation in zip(agents, bananas, observations, strict=True):
        for angle, ray in zip(rays.RAY_ANGLES, observation[:35].reshape(7, 5), strict=True):
            hit_type, distance = march_sphere(agent, angle, arena_bananas)
            assert ray[:4].argmax() == hit_type
            assert ray[4] * 50 == pytest.approx(distance, abs=0.011)
            banana_hit_count += hit_type in (rays.YELLOW, rays.BLUE)
    assert banana_hit_count > 20
