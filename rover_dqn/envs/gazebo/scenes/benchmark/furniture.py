"""Furniture, in meters. Each piece is centered on the origin, with its back toward +y."""

from dataclasses import replace
from itertools import product

import numpy as np

from rover_dqn.envs.gazebo.scenes.benchmark.materials import Surface
from rover_dqn.envs.gazebo.scenes.primitives import Box, Cylinder, Primitive
from rover_dqn.geometry.se2 import rotate_points, transform_points

LEG_SIZE_METERS = 0.05
Furniture = list[Primitive]
HeightRange = tuple[float, float]  # Bottom and top.


def build_box(
    x: float, y: float, width: float, depth: float, heights: HeightRange, surface: Surface
) -> Box:
    """Return an axis-aligned box centered on (`x`, `y`)."""
    return Box(
        center=np.array([x, y]),
        half_size=np.array([width, depth]) / 2,
        bottom=heights[0],
        top=heights[1],
        material_index=surface,
    )


def transform_primitives(pose: np.ndarray, primitives: list[Primitive]) -> list[Primitive]:
    """Return copies of `primitives`, transformed from the frame of `pose` to its parent frame."""
    copies = [
        replace(primitive, center=transform_points(pose, primitive.center))
        for primitive in primitives
    ]
    for copy in copies:
        if isinstance(copy, Box):
            copy.yaw += pose[2]
    return copies


def _build_cylinder(radius: float, heights: HeightRange, surface: Surface) -> Cylinder:
    bottom, top = heights
    return Cylinder(
        center=np.zeros(2), radius=radius, bottom=bottom, top=top, material_index=surface
    )


def _build_box_on_legs(
    width: float, depth: float, heights: HeightRange, surface: Surface
) -> Furniture:
    leg_x, leg_y = width / 2 - LEG_SIZE_METERS, depth / 2 - LEG_SIZE_METERS
    legs = [
        build_box(x, y, LEG_SIZE_METERS, LEG_SIZE_METERS, (0, heights[0]), Surface.WOOD)
        for x, y in product((-leg_x, leg_x), (-leg_y, leg_y))
    ]
    return [build_box(0, 0, width, depth, heights, surface), *legs]


def _build_chair() -> Furniture:
    backrest = build_box(0, 0.19, 0.44, 0.05, (0.47, 0.9), Surface.WOOD)
    return [*_build_box_on_legs(0.44, 0.44, (0.42, 0.47), Surface.CLOTH), backrest]


def _build_sofa(width: float) -> Furniture:
    backrest = build_box(0, 0.3, width, 0.2, (0.42, 0.85), Surface.CLOTH)
    return [*_build_box_on_legs(width, 0.8, (LEG_SIZE_METERS, 0.42), Surface.CLOTH), backrest]


def _build_dining_set() -> Furniture:
    primitives = _build_box_on_legs(1.2, 0.75, (0.7, 0.75), Surface.WOOD)
    for yaw in (0, np.pi):
        chair_pose = np.append(rotate_points(np.array([0, 0.4]), yaw), yaw)
        primitives += transform_primitives(chair_pose, _build_chair())
    return primitives


def _build_carton() -> Furniture:
    return [build_box(0, 0, 0.25, 0.25, (0, 0.25), Surface.CARDBOARD)]


def _build_floor_lamp() -> Furniture:
    pole = _build_cylinder(LEG_SIZE_METERS / 2, (0, 1.4), Surface.TRIM)
    return [pole, _build_cylinder(0.2, (1.4, 1.65), Surface.CLOTH)]


DINING_SET = _build_dining_set()
WALL_FURNITURE: list[Furniture] = [
    _build_sofa(1.8),
    _build_box_on_legs(1.2, 0.42, (LEG_SIZE_METERS, 0.8), Surface.LACQUER),  # Sideboard.
    [build_box(0, 0, 0.9, 0.3, (0, 1.9), Surface.BOOKS)],  # Bookcase.
    _build_box_on_legs(1.2, 0.6, (0.7, 0.74), Surface.LACQUER),  # Desk.
    [build_box(0, 0, 1.0, 0.55, (0, 2.0), Surface.WOOD)],  # Wardrobe.
    _build_sofa(0.8),
    _build_box_on_legs(0.9, 1.9, (0.1, 0.5), Surface.CLOTH),  # Bed.
    _build_chair(),
]
FREESTANDING_FURNITURE: list[Furniture] = [
    _build_box_on_legs(0.9, 0.5, (0.36, 0.4), Surface.WOOD),  # Coffee table.
    *[_build_carton()] * 3,
    _build_chair(),
    [_build_cylinder(0.15, (0, 0.35), Surface.LACQUER)],  # Wastebasket.
    _build_floor_lamp(),
]
