"""Banana arenas with a specified state."""

import numpy as np

from rover_dqn.envs.banana import physics


def build_arena(banana_poses):
    """Return the agents and bananas of one arena, with the agent at rest at the origin.

    `banana_poses` maps a banana's index to (x, y, heading in degrees). The rest are far outside.
    """
    bananas = np.full((1, physics.BANANA_COUNT, 5), [900.0, 900, 0, 0, 0])
    for index, (x, y, heading_degrees) in banana_poses.items():
        bananas[0, index, : physics.Z] = x, y, np.radians(heading_degrees)
    return np.zeros((1, 7)), bananas


def step_arena(agents, bananas, action):
    """Advance one arena in place, and return its reward."""
    return physics.step_arenas(agents, bananas, np.array([action]), np.random.default_rng(0))[0]
