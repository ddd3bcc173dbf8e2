"""The pedestrians and actors around each rover of a fleet, and their contacts with it.

They have no collision in Gazebo, so they never push a rover. Contacts are computed here.
"""

import numpy as np

from rover_dqn.envs.gazebo.pedestrians import Crowd, ScriptedPedestrian, cast_rays, compute_gaps
from rover_dqn.envs.gazebo.scenes.scene import Scene

MAX_REST_SPEED = 0.05  # In m/s, of any point of the footprint.
CONTACT_SAMPLE_COUNT = 5  # In each period.


class MovingObstacles:
    """Those of one episode. Footprints are points (count, 2) in the frame of `scene`."""

    def __init__(
        self, scene: Scene, pedestrian_count: int, footprint: np.ndarray, rng: np.random.Generator
    ) -> None:
        get_clearances = scene.distance_field.get_distances
        self._groups: list[Crowd | ScriptedPedestrian] = [
            *(ScriptedPedestrian(path, footprint, rng) for path in scene.actor_trajectories),
            Crowd(pedestrian_count, get_clearances, scene.floor.half_size, footprint, rng),
        ]
        self._footprint = footprint
        self.poses = self._previous_poses = self._collect_poses()

    def step(self, seconds: float) -> None:
        for group in self._groups:
            group.step(self._footprint, seconds)
        self._previous_poses, self.poses = self.poses, self._collect_poses()

    def update_footprint(self, footprint: np.ndarray, seconds: float) -> tuple[bool, bool]:
        """Return whether the last step had a contact, and whether the rover was at rest in it."""
        start_footprint, self._footprint = self._footprint, footprint
        start_positions, positions = self._previous_poses[:, :2], self.poses[:, :2]
        # A looping trajectory may jump back to its start.
        jump_mask = np.linalg.norm(positions - start_positions, axis=1, keepdims=True) > 5 * seconds
        start_positions = np.where(jump_mask, positions, start_positions)
        samples = zip(
            np.linspace(start_positions, positions, CONTACT_SAMPLE_COUNT),
            np.linspace(start_footprint, footprint, CONTACT_SAMPLE_COUNT),
            strict=True,
        )
        has_contact = any((compute_gaps(*sample) <= 0).any() for sample in samples)
        speed = np.linalg.norm(footprint - start_footprint, axis=1).max() / seconds
        return has_contact, speed <= MAX_REST_SPEED

    def compute_clearance(self) -> float:
        return max(compute_gaps(self.poses[:, :2], self._footprint).min(initial=np.inf), 0)

    def cast_rays(self, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return cast_rays(self.poses[:, :2], origin, directions)

    def _collect_poses(self) -> np.ndarray:
        return np.concatenate([group.poses for group in self._groups])
