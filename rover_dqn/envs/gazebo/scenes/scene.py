"""The base class of scenes: a floor, obstacles, visual meshes and start positions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from rover_dqn.envs.gazebo.pedestrians import Trajectory
from rover_dqn.envs.gazebo.scenes.distance_field import (
    START_CLEARANCE_METERS,
    DistanceField,
    rasterize_polygons,
)
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh
from rover_dqn.envs.gazebo.scenes.primitives import (
    MIN_VERTICAL_CLEARANCE_METERS,
    Box,
    Face,
    Primitive,
)
from rover_dqn.errors import SettingsError
from rover_dqn.navigation.goal_checker import GOAL_TOLERANCE_METERS

MAX_SAMPLING_ATTEMPTS = 500
Vector3 = tuple[float, float, float]


class Light(NamedTuple):
    """The lighting of a scene. Colors are RGB in [0, 1]."""

    ambient: Vector3
    sun: Vector3  # The color of a directional light that casts shadows.
    direction: Vector3  # Of `sun`.
    lamp: Vector3 | None  # The color of a shadowless point light at each of `lamp_positions`.


@dataclass
class Scene:
    """A static scene whose floor is centered on the origin.

    Scenes in one Gazebo world share `light`. A primitive whose bottom is at least
    `vertical_clearance` meters high is not an obstacle. Start positions are at least
    `start_clearance` meters from every obstacle.
    """

    floor: Box
    primitives: list[Primitive]
    light: Light | None = None
    lamp_positions: tuple[Vector3, ...] = ()
    vertical_clearance: float = MIN_VERTICAL_CLEARANCE_METERS
    start_clearance: float = START_CLEARANCE_METERS

    # An imported world replaces these. `origin` is the scene's (x, y, z) in the frame of its file.
    origin = np.zeros(3)
    warnings = cast(Sequence[str], ())
    texture_count = 0
    actor_trajectories = cast(Sequence[Trajectory], ())

    is_lit_in_ogre1 = False  # Otherwise that engine has the light of the standard arenas.

    # A benchmark's protocol may replace these. `nominal_start` is the start pose of the scene's
    # first episode, in the world frame. `fixed_goal` is in the scene frame.
    background_color = cast(Vector3 | None, None)
    nominal_start = cast(Vector3 | None, None)
    fixed_goal = cast(np.ndarray | None, None)
    goal_tolerance = GOAL_TOLERANCE_METERS
    reference_path_length = 0.0

    def select_goals(self, position: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Return those of `goals` (count, 2) that make a suitable task from `position`."""
        return goals

    def is_inside_solid(self, position: np.ndarray) -> bool:
        """Return whether `position` is inside an obstacle that `distance_field` shows as hollow."""
        return False

    def build_visual_meshes(self) -> list[TexturedMesh]:
        raise NotImplementedError

    def build_collision_faces(self) -> Iterator[Face]:
        """Yield the faces of the obstacles. The floor is omitted: wheels roll on a ground plane."""
        return (face for obstacle in self.obstacles for face in obstacle.build_faces())

    @property
    def obstacles(self) -> list[Primitive]:
        return [
            primitive
            for primitive in self.primitives
            if primitive.bottom < min(primitive.top, self.vertical_clearance)
        ]

    @cached_property
    def distance_field(self) -> DistanceField:
        footprints = [obstacle.compute_footprint() for obstacle in self.obstacles]
        return DistanceField(
            rasterize_polygons(footprints, self.floor.half_size), self.floor.half_size
        )

    @cached_property
    def start_positions(self) -> np.ndarray:
        """The start positions (count, 2) in the largest free region."""
        regions = self.distance_field.find_free_regions(self.start_clearance)
        return next((positions for _, positions in regions), np.zeros((0, 2)))

    def sample_start_pose(self, rng: np.random.Generator) -> np.ndarray:
        """Return (x, y, yaw) in the scene frame."""
        if not len(self.start_positions):
            raise self._build_no_space_error()
        return np.append(rng.choice(self.start_positions), rng.uniform(-np.pi, np.pi))

    def _build_no_space_error(self) -> SettingsError:
        return SettingsError(
            f"The robot needs {self.start_clearance:.2f} m around its axle, and the built-in "
            "world has too little such space. Pass a larger world file, or check the robot's scale."
        )
