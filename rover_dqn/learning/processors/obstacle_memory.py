"""Dead reckoning of obstacles that have left the field of view, and of the robot's path history.

Points are in meters in the robot's frame, with x forward and y to the left.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rover_dqn.geometry.camera import compute_ground_rays
from rover_dqn.geometry.se2 import rotate_points
from rover_dqn.learning.range_estimation.model import MIN_INVERSE_RANGE, MIN_RANGE_METERS
from rover_dqn.navigation.path_history import EXCLUDED_RECENT_STEPS, PATH_HISTORY_STEPS

OBSTACLE_HISTORY_FRAMES = 12
SECTOR_COUNT = 24
MIN_SECTOR_RANGE_METERS = 0.2
EMPTY_POINT_COORDINATE = 1000.0
PATH_SAMPLING_STRIDE = 3
VISITATION_SCALE_SQUARE_METERS = 0.16


class ObstacleMemory(nn.Module):
    """Extends a range scan with the proximity of past obstacles and of the path history.

    The state is a flag that is 1 once an episode has started, then the obstacle points, then the
    path history, each newest first. `drive` is the environment's `metadata["drive"]`.
    """

    def __init__(self, beam_count: int, drive: Mapping[str, Any]) -> None:
        super().__init__()
        ray_origin, ray_directions = compute_ground_rays(beam_count, **drive["camera"])
        self._ray_origin = torch.tensor(ray_origin).float()
        self._ray_directions = torch.tensor(ray_directions).float()
        self._period_seconds, self._beam_count = drive["period"], beam_count
        sector_angles = np.pi * (1 - np.arange(1, SECTOR_COUNT, 2) / SECTOR_COUNT)
        self._sector_directions = _build_symmetric_points(sector_angles)
        self._probe_points = _build_symmetric_points(
            angles=np.linspace(1.4, 0.2, 4).repeat(2), radii=np.tile([1.2, 0.5], 4)
        )
        self._obstacle_point_count = OBSTACLE_HISTORY_FRAMES * beam_count
        no_obstacles = torch.full((self._obstacle_point_count, 2), EMPTY_POINT_COORDINATE)
        self._initial_points = torch.cat([no_obstacles, torch.zeros(PATH_HISTORY_STEPS, 2)])
        self.state_size = 1 + self._initial_points.numel()
        self.output_size = beam_count + SECTOR_COUNT + len(self._probe_points)

    def forward(
        self, inverse_ranges: Tensor, commands: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return features in [0, 1] of shape (batch, output_size), and the next state.

        `inverse_ranges` is (batch, beam), and `commands` (batch, age, 2) holds linear and angular
        velocities, newest first. The features run from left to right, so that reversing them
        gives those of the mirrored scene: visitation, sectors, beams, sectors, visitation.
        """
        started_flags = state[:, :1]
        points = state[:, 1:].reshape(-1, len(self._initial_points), 2)
        points = self._compensate_ego_motion(points, commands)
        points = torch.where(started_flags[..., None] > 0, points, self._initial_points)

        ranges = MIN_RANGE_METERS / inverse_ranges.clamp(min=MIN_INVERSE_RANGE)
        ray_lengths = ranges - self._ray_origin[0]
        new_points = self._ray_origin + self._ray_directions * ray_lengths[..., None]
        retained_points = points[:, : self._obstacle_point_count - self._beam_count]
        obstacle_points = torch.cat([new_points, retained_points], dim=1)
        robot_position = 0 * new_points[:, :1]
        path_history = torch.cat([robot_position, points[:, self._obstacle_point_count : -1]], 1)

        features = inverse_ranges
        for outer_features in (
            self._compute_sector_proximity(obstacle_points),
            self._compute_visitation(path_history),
        ):
            left_features, right_features = outer_features.chunk(2, dim=1)
            features = torch.cat([left_features, features, right_features], dim=1)
        next_state = torch.cat(
            [torch.ones_like(started_flags), obstacle_points.flatten(1), path_history.flatten(1)], 1
        )
        return features, next_state

    def _compensate_ego_motion(self, points: Tensor, commands: Tensor) -> Tensor:
        """Transform `points` (batch, point, 2) to the robot's frame one control period later."""
        # The drive takes part of the period to reach the newest command.
        velocities = 0.6 * commands[:, 0] + 0.4 * commands[:, 1]
        distance, yaw = (velocities * self._period_seconds).split(1, 1)
        x = points[..., 0] - distance * (yaw / 2).cos()
        y = points[..., 1] - distance * (yaw / 2).sin()
        return torch.stack([x * yaw.cos() + y * yaw.sin(), y * yaw.cos() - x * yaw.sin()], 2)

    def _compute_sector_proximity(self, obstacle_points: Tensor) -> Tensor:
        """Return MIN_SECTOR_RANGE_METERS / range of each sector's nearest point, at most 1."""
        projections = self._sector_directions @ obstacle_points.transpose(1, 2)
        # A point belongs to the sector onto whose direction its projection is largest.
        ranges = projections.amax(dim=1, keepdim=True)
        proximities = MIN_SECTOR_RANGE_METERS / ranges.clamp(min=MIN_SECTOR_RANGE_METERS)
        return ((projections >= ranges) * proximities).amax(dim=2)

    def _compute_visitation(self, path_history: Tensor) -> Tensor:
        """Return exp(-d² / VISITATION_SCALE_SQUARE_METERS), shape (batch, probe).

        d is the distance from each probe point to the nearest sampled point of `path_history`.
        """
        x, y = (
            path_history[:, None, EXCLUDED_RECENT_STEPS::PATH_SAMPLING_STRIDE, axis]
            - self._probe_points[:, axis, None]
            for axis in range(2)
        )
        return ((x * x + y * y).amin(dim=2) / -VISITATION_SCALE_SQUARE_METERS).exp()


def _build_symmetric_points(angles: np.ndarray, radii: np.ndarray | float = 1.0) -> Tensor:
    """Return points at the given polar coordinates, then their mirror images in reverse order."""
    left_points = rotate_points(np.outer(radii, (1, 0)), angles)
    return torch.tensor(np.vstack([left_points, left_points[::-1] * (1, -1)])).float()
