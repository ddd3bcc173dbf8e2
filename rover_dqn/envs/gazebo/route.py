"""A start and a goal that the user gives in place of sampled ones."""

from typing import NamedTuple

import numpy as np

from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se2 import transform_points

# The footprint's boundary at these scales covers its interior, where a table leg could be.
_FOOTPRINT_SCALES = np.linspace(0, 1, 9)


class Route(NamedTuple):
    """`start` is (x, y) or (x, y, yaw), and `goal` is (x, y). Each that is None is sampled.

    They are in meters and radians, in the world frame: that of the file of an imported world.
    """

    start: tuple[float, ...] | None = None
    goal: tuple[float, ...] | None = None

    def sample_start_pose(self, scene: Scene, rng: np.random.Generator) -> np.ndarray:
        """Return (x, y, yaw) in the scene frame. What `start` omits is sampled."""
        if not self.start:
            return scene.sample_start_pose(rng)
        yaw = self.start[2:] or rng.uniform(-np.pi, np.pi)
        return np.append(self.start[:2] - scene.origin[:2], yaw)

    def check_free_space(self, scene: Scene, robot: Robot) -> None:
        """Raise if the robot would touch an obstacle at `start`, or if `goal` is in one."""
        if self.start:
            points = (_FOOTPRINT_SCALES[:, None, None] * robot.footprint).reshape(-1, 2)
            yaws = self.start[2:] or np.linspace(-np.pi, np.pi, 32)
            poses = np.array([(*self.start[:2], yaw) for yaw in yaws])
            footprint = transform_points(poses[:, None], points).reshape(-1, 2)
            _check_points_are_free(scene, "start", self.start, footprint)
        if self.goal:
            _check_points_are_free(scene, "goal", self.goal, np.array([self.goal]))


def format_position(position: tuple[float, ...] | np.ndarray) -> str:
    """Return `position` as --start and --goal take it."""
    return ",".join(f"{round(value, 2) + 0.0:g}" for value in position)


def _check_points_are_free(
    scene: Scene, name: str, position: tuple[float, ...], points: np.ndarray
) -> None:
    """Raise unless `points`, which the setting `name` occupies in the world frame, are free."""
    center = scene.origin[:2]
    offset = position[:2] - center
    is_free = scene.distance_field.get_distances(points - center).all()
    if (abs(offset) >= scene.floor.half_size).any():
        low, high = center - scene.floor.half_size, center + scene.floor.half_size
        cause = f"is outside the world, from {format_position(low)} to {format_position(high)}"
    elif not is_free or scene.is_inside_solid(offset):
        cause = f"{'puts the robot' if name == 'start' else 'is'} inside an obstacle"
    else:
        return
    distances = np.linalg.norm(scene.start_positions - offset, axis=1)
    nearest = scene.start_positions[distances.argmin()] + center
    raise SettingsError(
        f"{name}={format_position(position)} {cause}. "
        f"Give a free position, such as {format_position(nearest)}."
    )
