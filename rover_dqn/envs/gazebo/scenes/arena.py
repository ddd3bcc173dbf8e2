"""Standard arenas: a walled room with four boxes and four cylinders, in random flat colors."""

from typing import Any

import numpy as np

from rover_dqn.envs.gazebo.scenes.distance_field import START_CLEARANCE_METERS
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, build_plain_meshes
from rover_dqn.envs.gazebo.scenes.primitives import Box, Cylinder, Primitive, build_floor
from rover_dqn.envs.gazebo.scenes.scene import MAX_SAMPLING_ATTEMPTS, Scene
from rover_dqn.geometry.se2 import rotate_points

HALF_WIDTH_METERS = 3.0
WALL_HEIGHT_METERS = 1.0
WALL_THICKNESS_METERS = 0.1


class Arena(Scene):
    def __init__(
        self, rng: np.random.Generator, start_clearance: float = START_CLEARANCE_METERS
    ) -> None:
        self.colors: list[np.ndarray] = []

        def sample_material() -> int:
            self.colors.append(rng.integers(0, 256, 3))
            return len(self.colors) - 1

        def sample_obstacle_fields() -> dict[str, Any]:
            return {
                "center": rng.uniform(-2.4, 2.4, 2),
                "top": rng.uniform(0.3, 1),
                "material_index": sample_material(),
            }

        half_thickness = WALL_THICKNESS_METERS / 2
        wall_center = np.array([HALF_WIDTH_METERS + half_thickness, 0])
        wall_fields: dict[str, Any] = {
            "top": WALL_HEIGHT_METERS,
            "material_index": sample_material(),
            "half_size": np.array([half_thickness, HALF_WIDTH_METERS + WALL_THICKNESS_METERS]),
        }
        primitives: list[Primitive] = []
        for wall_yaw in np.arange(4) * np.pi / 2:
            primitives += [
                Box(**wall_fields, center=rotate_points(wall_center, wall_yaw), yaw=wall_yaw),
                Box(
                    **sample_obstacle_fields(),
                    half_size=rng.uniform(0.2, [1, 0.6]) / 2,
                    yaw=rng.uniform(0, np.pi),
                ),
                Cylinder(**sample_obstacle_fields(), radius=rng.uniform(0.1, 0.3)),
            ]
        floor = build_floor(np.full(2, HALF_WIDTH_METERS), sample_material())
        super().__init__(floor, primitives, start_clearance=start_clearance)

    def build_visual_meshes(self) -> list[TexturedMesh]:
        return build_plain_meshes([self.floor, *self.primitives], np.array(self.colors))

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the meters from each of `points` (..., 2) to an obstacle, negative inside one."""
        distances = [primitive.compute_signed_distances(points) for primitive in self.primitives]
        return np.min(distances, axis=0)

    def sample_start_pose(self, rng: np.random.Generator) -> np.ndarray:
        """Return (x, y, yaw) at any free position, including one that obstacles enclose."""
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            candidates = rng.uniform(-HALF_WIDTH_METERS, HALF_WIDTH_METERS, (16, 2))
            free_mask = self.compute_signed_distances(candidates) >= self.start_clearance
            if free_mask.any():
                return np.append(candidates[free_mask][0], rng.uniform(-np.pi, np.pi))
        raise self._build_no_space_error()
