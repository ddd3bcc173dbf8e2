"""The material of each surface in a benchmark room."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from PIL import Image

from rover_dqn.envs.gazebo.scenes.benchmark.patterns import PATTERNS, render_pattern, sample_color

_FLOOR_PATTERNS = [
    "boards",
    "tiles",
    "herringbone",
    "checker",
    "terrazzo",
    "marble",
    "carpet",
    "tartan",
]
_WALL_PATTERNS = ["paint", "stripes", "paint", "bricks", "paint", "medallions", "tiles"]


class Surface(IntEnum):
    """The `material_index` of a primitive in a benchmark room."""

    FLOOR = 0
    SECOND_FLOOR = 1
    WALL = 2
    SECOND_WALL = 3
    TRIM = 4
    WOOD = 5
    CLOTH = 6
    LACQUER = 7
    CARDBOARD = 8
    BOOKS = 9
    RUG = 10


class Material(NamedTuple):
    """A square texture that repeats every `tile_size_meters`."""

    texture: Image.Image
    tile_size_meters: float


def sample_materials(room_index: int, rng: RandomState) -> dict[Surface, Material]:
    wall_color = sample_color(rng, (0, 0.35), (0.6, 0.95))
    floor_colors = [sample_color(rng, (0.05, 0.6), (0.3, 0.85)) for _ in range(2)]
    if room_index % 3 == 0:  # Low contrast between the floors and the walls.
        floor_colors = [wall_color * rng.uniform(0.88, 1.0, 3) for _ in range(2)]
    patterns_and_colors = {
        Surface.FLOOR: (_FLOOR_PATTERNS[room_index % len(_FLOOR_PATTERNS)], floor_colors[0]),
        Surface.SECOND_FLOOR: (rng.choice(_FLOOR_PATTERNS), floor_colors[1]),
        Surface.WALL: (_WALL_PATTERNS[room_index % len(_WALL_PATTERNS)], wall_color),
        Surface.SECOND_WALL: (rng.choice(_WALL_PATTERNS), sample_color(rng, (0, 0.5), (0.5, 0.95))),
        Surface.TRIM: ("paint", sample_color(rng, (0, 0.2), (0.2, 0.95))),
        Surface.WOOD: ("wood", np.array([190, 135, 85]) * rng.uniform(0.35, 1.15)),
        Surface.CLOTH: (rng.choice(["cloth", "tartan"]), sample_color(rng, (0.1, 0.7), (0.2, 0.8))),
        Surface.LACQUER: ("paint", sample_color(rng, (0, 0.7), (0.1, 0.95))),
        Surface.CARDBOARD: (
            "paint",
            np.array([185, 145, 100]) if room_index % 2 else sample_color(rng, (0, 0.9), (0.2, 1)),
        ),
        Surface.BOOKS: ("books", sample_color(rng, (0.1, 0.6), (0.3, 0.9))),
        Surface.RUG: (
            rng.choice(["medallions", "stripes", "carpet"]),
            sample_color(rng, (0.2, 0.7), (0.3, 0.8)),
        ),
    }
    materials = {}
    for surface, (pattern_name, color) in patterns_and_colors.items():
        pattern = PATTERNS[pattern_name]
        materials[surface] = Material(render_pattern(pattern, color, rng), pattern.tile_size_meters)
    return materials
