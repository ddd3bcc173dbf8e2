"""Random furnished rooms, on the floor plans of the procedural scenes. Lengths are in meters."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray
from rover_dqn.envs.gazebo.scenes.primitives import Box, Primitive
from rover_dqn.envs.gazebo.scenes.procedural.layout import (
    MATERIAL_COUNT,
    WALL_MATERIAL_COUNT,
    sample_layout,
)
from rover_dqn.geometry.se3 import build_transform
from rover_dqn.pretraining.catalog import Catalog
from rover_dqn.pretraining.materials import MaterialSampler
from rover_dqn.pretraining.shapes import SHAPE_SAMPLERS, build_box, build_rod
from rover_dqn.pretraining.surfaces import Material, Surface, transform_surfaces

WALL_HEIGHT_METERS = 2.5
OPEN_FLOOR_PROBABILITY, UNTEXTURED_PROBABILITY = 0.1, 0.28
MAX_FURNITURE_TRIANGLES = 120_000


class FurnishedRoom:
    """`surfaces` holds a floor at z = 0, and obstacles within `half_size` of the origin.

    If `is_untextured`, it resembles a simple simulated world: flat colors, and often low walls.
    """

    def __init__(self, catalog: Catalog, rng: np.random.Generator) -> None:
        self._catalog, self._rng = catalog, rng
        self.is_untextured = bool(rng.random() < UNTEXTURED_PROBABILITY)
        self._materials = MaterialSampler(catalog.textures, self.is_untextured, rng)
        self.half_size = rng.uniform((2, 1), (4.5, 3.5))
        self.surfaces = [*self._sample_floor(), *self._sample_layout()]
        area, density = 4 * self.half_size.prod(), rng.choice([0.1, 0.4, 0.8, 1.3])
        for _ in range(rng.poisson(0.42 * area * density)):
            shape = SHAPE_SAMPLERS[rng.integers(len(SHAPE_SAMPLERS))](rng)
            self.surfaces += self._position_randomly([self._apply_material(shape, 0.65)])
        furniture: list[Surface] = []
        for _ in range(rng.poisson(0.5 * area * density)):
            if sum(len(surface.triangles) for surface in furniture) < MAX_FURNITURE_TRIANGLES:
                furniture += self._position_randomly(self._sample_furniture())
        self.surfaces += furniture

    def _sample_floor(self) -> Iterator[Surface]:
        """Yield the floor, and what a robot drives over: other flooring, tape, paper and cables."""
        rng, period = self._rng, 0.6 * 7 ** self._rng.random()
        floor = Surface.from_triangles(
            _build_quad(200, 200, 0), self._materials.sample_floor(), period
        )
        yield from transform_surfaces([floor], self._sample_transform(np.zeros(2)))
        if self.is_untextured and rng.random() < 0.8:
            return
        flooring = self._materials.sample_floor()
        for index in range(rng.choice([0, 1, 3, 5])):
            length, width = rng.uniform(0.5, 4, 2)
            quad = _build_quad(length, width, 0.0002 * (index + 1))
            material = flooring if index % 2 == 0 else self._materials.sample_material(0.2)
            yield from self._position_randomly([Surface.from_triangles(quad, material, period)])
        for _ in range(rng.choice([0, 0, 4, 12, 30])):
            sizes = np.array([0.02 * 20 ** rng.random(2), (rng.uniform(1, 6), 0.05)])
            size = rng.choice(sizes, p=(0.8, 0.2))
            box = build_box((*size, rng.uniform(0.003, 0.015)), (0, 0, 0))
            yield from self._position_randomly([self._apply_material(box, 0.7)])
        for _ in range(rng.choice([0, 0, 0, 3])):
            headings = rng.normal(0, 0.5, 12).cumsum()
            path = (
                np.column_stack([np.cos(headings), np.sin(headings), np.zeros(12)]).cumsum(0) / 10
            )
            cable = np.concatenate(list(map(build_rod, path[:-1], path[1:], [0.012] * 11)))
            yield from self._position_randomly([self._apply_material(cable, 1)])

    def _sample_layout(self) -> Iterator[Surface]:
        rng = self._rng
        primitives = sample_layout(self.half_size, rng)
        walls = [box for box in primitives if box.material_index < WALL_MATERIAL_COUNT]
        obstacles = primitives[len(walls) :]
        if obstacles and obstacles[0].center is walls[0].center:  # Baseboards are added below.
            obstacles = obstacles[len(walls) :]
        materials = [self._materials.sample_material(0.6) for _ in range(MATERIAL_COUNT)]
        for obstacle in obstacles * (rng.random() < 0.45):
            yield self._convert_primitive(obstacle, materials[obstacle.material_index])
        if rng.random() < OPEN_FLOOR_PROBABILITY:
            return
        top = rng.choice([WALL_HEIGHT_METERS, walls[0].top], p=(0.85, 0.15))
        baseboard_top = rng.choice(
            [0, rng.uniform(0.05, 0.2), rng.uniform(0.2, 1)], p=(0.3, 0.6, 0.1)
        )
        if self.is_untextured and rng.random() < 0.7:
            top, baseboard_top = rng.uniform(0.4, WALL_HEIGHT_METERS) * rng.uniform(0.6, 1), 0
        baseboard_material = self._materials.sample_material(0.85)
        for wall in walls:
            assert isinstance(wall, Box)
            yield self._convert_primitive(replace(wall, top=top), materials[wall.material_index])
            if baseboard_top:
                baseboard = replace(wall, half_size=wall.half_size + 0.008, top=baseboard_top)
                yield self._convert_primitive(baseboard, baseboard_material)
            for _ in range(rng.poisson(0.5 * wall.half_size[0] * (top > 2))):
                yield from self._sample_wall_fixture(wall)

    def _sample_wall_fixture(self, wall: Box) -> list[Surface]:
        """Return a door with its frame and kick plate, a window, a panel or a wall cabinet."""
        rng, thickness = self._rng, 2 * wall.half_size[1]
        width, bottom = (
            rng.uniform(0.5, 1.1),
            rng.choice([0.012, rng.uniform(0.1, 0.7)], p=(0.7, 0.3)),
        )
        depth = thickness + rng.choice([0.03, rng.uniform(0.1, 0.9)], p=(0.75, 0.25))
        panel = self._apply_material(build_box((width, depth, 2 - bottom), (0, 0, 1 + bottom / 2)))
        if rng.random() < 0.15:
            panel = panel._replace(
                material=Material(rng.uniform(0.85, 1, 3), emission=rng.uniform(1, 8))
            )
        surfaces = [panel]
        if rng.random() < 0.6:
            posts = [build_box((0.07, depth + 0.05, 2), (x, 0, 1)) for x in (-width / 2, width / 2)]
            surfaces.append(self._apply_material(np.concatenate(posts), 0.9))
        if rng.random() < 0.4:
            plate = build_box((0.9 * width, depth + 0.01, 0.2), (0, 0, bottom + 0.11))
            surfaces.append(self._apply_material(plate, 0.9))
        offset = build_transform((rng.uniform(-1, 1) * wall.half_size[0], 0, 0))
        wall_transform = build_transform((*wall.center, 0), (0, 0, wall.yaw))
        return transform_surfaces(surfaces, wall_transform @ offset)

    def _sample_furniture(self) -> list[Surface]:
        """Return a model of the catalog, resized if tiny or huge, and often in new materials."""
        rng = self._rng
        surfaces, size = self._catalog.models[rng.integers(len(self._catalog.models))]
        length = size.max() if 0.4 < size.max() < 2.3 else rng.uniform(0.2, 1.2)
        scale = length / size.max() * rng.uniform(0.85, 1.15, 3)
        if rng.random() < 0.5:
            materials = [self._materials.sample_material(1) for _ in range(3)]
            surfaces = [
                surface._replace(material=materials[index % 3])
                for index, surface in enumerate(surfaces)
            ]
        return transform_surfaces(surfaces, np.diag([*scale, 1]))

    def _apply_material(self, triangles: np.ndarray, plain_probability: float = 0.5) -> Surface:
        material = self._materials.sample_material(plain_probability)
        return Surface.from_triangles(triangles, material, 0.3 * 8 ** self._rng.random())

    def _convert_primitive(self, primitive: Primitive, material: Material) -> Surface:
        positions = TriangleArray.from_faces(primitive.build_faces()).positions
        return Surface.from_triangles(positions, material, 0.5 * 6 ** self._rng.random())

    def _position_randomly(self, surfaces: list[Surface]) -> list[Surface]:
        """Return `surfaces` at a random pose, which is more often near a wall than not."""
        position = np.sin(self._rng.uniform(-1.4, 1.4, 2)) * (self.half_size - 0.1)
        return transform_surfaces(surfaces, self._sample_transform(position))

    def _sample_transform(self, position: np.ndarray) -> np.ndarray:
        yaw = self._rng.choice([float(self._rng.integers(4)), self._rng.uniform(0, 4)]) * np.pi / 2
        return build_transform((*position, 0), (0, 0, yaw))


def _build_quad(length: float, width: float, height: float) -> np.ndarray:
    corners = (
        np.array([(-1, -1, 2), (1, -1, 2), (1, 1, 2), (-1, 1, 2)]) * (length, width, height) / 2
    )
    return corners[[(0, 1, 2), (0, 2, 3)], :]
