"""Empty halls, which a robot crosses among pedestrians."""

from functools import cached_property

import numpy as np

from rover_dqn.envs.gazebo.scenes.benchmark.materials import Surface
from rover_dqn.envs.gazebo.scenes.benchmark.rooms import LIGHTS, BenchmarkRoom
from rover_dqn.envs.gazebo.scenes.primitives import build_floor

HALF_SIZE_METERS = (5, 3)
END_ZONE_X_METERS = 3.5  # Starts are at or below its negative, and goals at or above it.
NOON_LIGHT, _, OFFICE_LIGHT, _ = LIGHTS


class Hall(BenchmarkRoom):
    """A hall with the materials of the benchmark rooms."""

    def _add_contents(self) -> None:
        half_width, half_depth = HALF_SIZE_METERS
        self.floor = build_floor(np.array(HALF_SIZE_METERS), Surface.FLOOR)
        self.light = NOON_LIGHT if self.light in LIGHTS[:2] else OFFICE_LIGHT
        self.lamp_positions = ((-half_width / 2, 0, 2), (half_width / 2, 0, 2))
        self._add_outer_walls(half_width, half_depth)

    @cached_property
    def start_positions(self) -> np.ndarray:
        positions = super().start_positions
        return positions[positions[:, 0] <= -END_ZONE_X_METERS]

    def select_goals(self, position: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Return the goals at the other end."""
        return goals[goals[:, 0] * (1 if position[0] < 0 else -1) >= END_ZONE_X_METERS]
