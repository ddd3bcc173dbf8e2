"""The shape of a walking person, who faces +x and fits in a pedestrian's disc."""

from collections.abc import Iterator

import numpy as np

from rover_dqn.envs.gazebo.scenes.mesh import TexturedMesh, build_plain_meshes
from rover_dqn.envs.gazebo.scenes.primitives import Box, Cylinder, Primitive

SHOES, TROUSERS, SHIRT, SKIN = range(4)
# The RGB color of each material above.
OUTFITS = (
    ((30, 28, 26), (45, 65, 110), (190, 50, 45), (225, 180, 150)),
    ((235, 235, 230), (35, 35, 40), (230, 225, 210), (140, 95, 65)),
    ((95, 60, 35), (185, 165, 125), (50, 110, 75), (200, 150, 115)),
    ((40, 40, 45), (115, 115, 120), (60, 90, 170), (90, 60, 45)),
    ((170, 45, 40), (110, 140, 180), (225, 185, 60), (235, 195, 170)),
    ((150, 150, 150), (80, 85, 55), (45, 45, 50), (175, 125, 90)),
)


def build_pedestrian_meshes(outfit_index: int) -> list[TexturedMesh]:
    return build_plain_meshes(list(_iterate_primitives()), np.array(OUTFITS[outfit_index]))


def _iterate_primitives() -> Iterator[Primitive]:
    for side in (-1, 1):  # The left foot is ahead.
        yield _build_box(0.07 * side, 0.095 * side, (0.25, 0.1), 0, 0.08, SHOES)
        yield _build_cylinder(0.07 * side - 0.05, 0.095 * side, 0.058, 0.08, 0.5, TROUSERS)
        yield _build_cylinder(0.04 * side - 0.03, 0.09 * side, 0.08, 0.48, 0.92, TROUSERS)
        yield _build_cylinder(-0.04 * side, 0.205 * side, 0.04, 0.88, 1.42, SHIRT)
        yield _build_cylinder(-0.04 * side, 0.205 * side, 0.033, 0.77, 0.88, SKIN)
    yield _build_box(-0.02, 0, (0.21, 0.34), 0.9, 1.45, SHIRT)
    yield _build_cylinder(-0.02, 0, 0.05, 1.45, 1.5, SKIN)
    yield _build_cylinder(-0.01, 0, 0.09, 1.5, 1.68, SKIN)
    yield _build_cylinder(-0.02, 0, 0.095, 1.66, 1.73, SHOES)


def _build_box(
    x: float, y: float, size: tuple[float, float], bottom: float, top: float, material_index: int
) -> Box:
    center, half_size = np.array([x, y]), np.array(size) / 2
    return Box(
        center=center, half_size=half_size, bottom=bottom, top=top, material_index=material_index
    )


def _build_cylinder(
    x: float, y: float, radius: float, bottom: float, top: float, material_index: int
) -> Cylinder:
    center = np.array([x, y])
    return Cylinder(
        center=center,
        radius=radius,
        bottom=bottom,
        top=top,
        material_index=material_index,
        side_count=12,
    )
