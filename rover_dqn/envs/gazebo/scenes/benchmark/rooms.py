"""Furnished apartments with doorways and a dead end, under four lighting conditions."""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState  # Unlike Generator, it is stable across NumPy releases.

from rover_dqn.envs.gazebo.options import BENCHMARK_ROOM_COUNT
from rover_dqn.envs.gazebo.scenes.benchmark.furniture import (
    DINING_SET,
    FREESTANDING_FURNITURE,
    WALL_FURNITURE,
    Furniture,
    build_box,
    transform_primitives,
)
from rover_dqn.envs.gazebo.scenes.benchmark.materials import Surface, sample_materials
from rover_dqn.envs.gazebo.scenes.distance_field import START_CLEARANCE_METERS
from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh
from rover_dqn.envs.gazebo.scenes.primitives import (
    MIN_VERTICAL_CLEARANCE_METERS,
    Box,
    Primitive,
    build_floor,
)
from rover_dqn.envs.gazebo.scenes.scene import Light, Scene
from rover_dqn.geometry.se2 import transform_points

BASE_SEEDS = {
    "rooms": 1000,
    "dev-rooms": 2000,
    "crowd": 3000,
    "dev-crowd": 4000,
    "apartment": 28150,
}
LIGHTS = [
    Light((0.6, 0.6, 0.62), (1, 0.98, 0.92), (0.25, 0.2, -0.95), None),  # Noon.
    Light((0.3, 0.28, 0.3), (0.95, 0.75, 0.5), (-0.5, 0.35, -0.8), (0.3, 0.25, 0.2)),  # Evening.
    Light((0.35, 0.38, 0.42), (0.35, 0.38, 0.42), (0.1, -0.3, -0.95), (0.5, 0.55, 0.6)),  # Office.
    Light((0.07, 0.06, 0.06), (0.1, 0.09, 0.08), (-0.3, -0.3, -0.9), (0.25, 0.17, 0.09)),  # Night.
]
WALL_HEIGHT_METERS = 2.4
WALL_THICKNESS_METERS = 0.1
DOOR_HEIGHT_METERS = 2
MAX_PLACEMENT_ATTEMPTS = 100
MIN_GOAL_DEPTH_METERS = 0.5  # From the partition, so that arriving requires entering the room.


class BenchmarkRoom(Scene):
    """A scene that depends only on `world` and `room_index`, so that scores are comparable."""

    def __init__(
        self,
        world: str,
        room_index: int,
        vertical_clearance: float = MIN_VERTICAL_CLEARANCE_METERS,
        start_clearance: float = START_CLEARANCE_METERS,
    ) -> None:
        self._rng = rng = RandomState(BASE_SEEDS[world] + room_index)
        self.room_index, self._material_seed = room_index, rng.randint(2**31)
        width, depth = rng.uniform((6.5, 5), (8.4, 6.5))
        super().__init__(build_floor(np.array([width, depth]) / 2, Surface.FLOOR), [])
        self.light = LIGHTS[room_index * len(LIGHTS) // BENCHMARK_ROOM_COUNT]
        self.lamp_positions = ((-width / 4, 0, 2), (width / 4, 0, 2))
        self._reserved_areas: list[Box] = []  # No further furniture may overlap these.
        self._wall_segments: list[tuple[np.ndarray, np.ndarray, float]] = []  # Start, end, yaw.
        self._split_y = np.inf  # With `_split_x`, the positions of the partitions.
        self._add_contents()
        # Set last, so that the furniture does not depend on the robot's size.
        self.vertical_clearance, self.start_clearance = vertical_clearance, start_clearance

    def build_visual_meshes(self) -> list[TexturedMesh]:
        """Return one mesh for each material that is in use."""
        materials = sample_materials(self.room_index, RandomState(self._material_seed))
        meshes = []
        for surface, material in materials.items():
            faces = [
                face._replace(uv=face.uv / material.tile_size_meters)
                for primitive in [self.floor, *self.primitives]
                if primitive.material_index == surface
                for face in primitive.build_faces()
            ]
            if faces:
                meshes.append(TexturedMesh(material.texture, faces))
        return meshes

    def select_goals(self, position: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Return the goals in the other rooms."""
        depths_x, depths_y = (goals - (self._split_x, self._split_y)).T
        if position[0] > self._split_x:
            return goals[-depths_x >= MIN_GOAL_DEPTH_METERS]
        depths_y *= -1 if position[1] > self._split_y else 1
        return goals[np.maximum(depths_x, depths_y) >= MIN_GOAL_DEPTH_METERS]

    def _add_contents(self) -> None:
        self._add_rooms(*self.floor.half_size)
        self._add_furniture()

    def _add_outer_walls(self, half_width: float, half_depth: float) -> tuple[float, float]:
        """Add four walls, and return the x and the y of their center lines."""
        x, y = half_width + WALL_THICKNESS_METERS / 2, half_depth + WALL_THICKNESS_METERS / 2
        corners = np.array([(-x, -y), (x, -y), (x, y), (-x, y)])
        for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
            self._add_wall(start, end, Surface.WALL)
        return x, y

    def _add_rooms(self, half_width: float, half_depth: float) -> None:
        """Add the walls and floor coverings of two or three rooms. The +x room has a dead end."""
        rng, (x, y) = self._rng, self._add_outer_walls(half_width, half_depth)
        self._split_x = split_x = rng.uniform(-0.6, 0.2)
        self._add_partition(np.array([split_x, -y]), np.array([split_x, y]), Surface.SECOND_WALL)
        if self.room_index % 2:
            self._split_y = split_y = rng.uniform(-0.3, 0.3)
            self._add_partition(np.array([-x, split_y]), np.array([split_x, split_y]), Surface.WALL)

        corridor_length, corridor_width = rng.uniform(1.2, 1.8), rng.uniform(0.9, 1.2)
        entrance_x, wall_y = x - corridor_length, half_depth - corridor_width
        self._add_wall(np.array([entrance_x, wall_y]), np.array([x, wall_y]), Surface.WALL)
        entrance = np.array([entrance_x, half_depth - corridor_width / 2, 0])
        self._reserve_area(entrance, np.array([2 * corridor_length, corridor_width]))

        center_x, width = (split_x - half_width) / 2, split_x + half_width
        self.primitives.append(
            build_box(center_x, 0, width, 2 * half_depth, (0.002, 0.002), Surface.SECOND_FLOOR)
        )
        if self.room_index % 5 < 3:
            rug_center = (split_x + half_width) / 2, rng.uniform(-1, 0)
            self.primitives.append(build_box(*rug_center, 1.4, 2, (0.004, 0.004), Surface.RUG))

    def _add_partition(self, start: np.ndarray, end: np.ndarray, surface: Surface) -> None:
        """Add a wall with a doorway."""
        length = np.linalg.norm(end - start)
        direction, half_door_width = (end - start) / length, self._rng.uniform(0.85, 1.1) / 2
        # The doorway avoids the midpoint, where another wall may join.
        offset = self._rng.uniform(0.9, max(length / 2 - 1, 1))
        door_center = start + direction * (offset if self._rng.rand() < 0.5 else length - offset)
        door_start = door_center - direction * half_door_width
        door_end = door_center + direction * half_door_width
        self._add_wall(start, door_start, surface)
        self._add_wall(door_end, end, surface)
        self._add_wall(door_start, door_end, surface, bottom=DOOR_HEIGHT_METERS)
        for x, y in (door_start, door_end):
            jamb = build_box(x, y, 0.13, 0.13, (0, DOOR_HEIGHT_METERS), Surface.TRIM)
            self.primitives.append(jamb)
        self._reserve_area(np.append(door_center, 0), np.full(2, 1.9))

    def _add_wall(
        self, start: np.ndarray, end: np.ndarray, surface: Surface, bottom: float = 0
    ) -> None:
        length, yaw = float(np.linalg.norm(end - start)), np.arctan2(*(end - start)[::-1])
        boxes: list[Primitive] = [
            build_box(0, 0, length, WALL_THICKNESS_METERS, (bottom, WALL_HEIGHT_METERS), surface)
        ]
        if not bottom:
            self._wall_segments.append((start, end, yaw))
            if self.room_index % 4 in (1, 2):
                baseboard_size = length + 0.02, WALL_THICKNESS_METERS + 0.02
                boxes.append(build_box(0, 0, *baseboard_size, (0, 0.08), Surface.TRIM))
        self.primitives += transform_primitives(np.append((start + end) / 2, yaw), boxes)

    def _add_furniture(self) -> None:
        self._add_piece(DINING_SET, self._sample_freestanding_pose, min_gap=0.15)
        for index in self._rng.permutation(len(WALL_FURNITURE))[:6]:
            self._add_piece(WALL_FURNITURE[index], self._sample_pose_against_wall, min_gap=0.02)
        for piece in FREESTANDING_FURNITURE:
            self._add_piece(piece, self._sample_freestanding_pose, min_gap=0.15)

    def _add_piece(
        self, piece: Furniture, sample_pose: Callable[[float], np.ndarray], min_gap: float
    ) -> None:
        """Add `piece` at the first sampled pose that has `min_gap` meters of clearance, if any."""
        vertices = np.concatenate([primitive.compute_footprint() for primitive in piece])
        size = 2 * np.abs(vertices).max(axis=0)
        probe_points = np.mgrid[-0.5:0.5:25j, -0.5:0.5:25j].reshape(2, -1).T * size
        occupied_areas: list[Primitive] = [*self.obstacles, *self._reserved_areas]
        for _ in range(MAX_PLACEMENT_ATTEMPTS):
            pose = sample_pose(size[1])
            points = transform_points(pose, probe_points)
            is_on_floor = (self.floor.compute_signed_distances(points) < 0).all()
            if is_on_floor and all(
                area.compute_signed_distances(points).min() > min_gap for area in occupied_areas
            ):
                self.primitives += transform_primitives(pose, piece)
                self._reserve_area(pose, size)
                return

    def _sample_pose_against_wall(self, piece_depth: float) -> np.ndarray:
        start, end, yaw = self._wall_segments[self._rng.randint(len(self._wall_segments))]
        yaw += np.pi * self._rng.randint(2)
        offset = np.array([np.sin(yaw), -np.cos(yaw)]) * (piece_depth / 2 + WALL_THICKNESS_METERS)
        return np.append(start + (end - start) * self._rng.rand() + offset, yaw)

    def _sample_freestanding_pose(self, piece_depth: float) -> np.ndarray:
        position = self._rng.uniform(-1, 1, 2) * self.floor.half_size
        return np.append(position, self._rng.uniform(-np.pi, np.pi))

    def _reserve_area(self, pose: np.ndarray, size: np.ndarray) -> None:
        area = Box(center=pose[:2], half_size=size / 2, yaw=pose[2], top=0, material_index=0)
        self._reserved_areas.append(area)
