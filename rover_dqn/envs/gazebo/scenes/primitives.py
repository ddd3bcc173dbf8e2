"""Upright boxes and cylinders, from which generated scenes are built. Lengths are in meters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rover_dqn.geometry.se2 import rotate_points

# The reference rover passes under any primitive whose bottom is at least this high.
MIN_VERTICAL_CLEARANCE_METERS = 0.26
_UNIT_BOX_CORNERS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])


class Face(NamedTuple):
    """A convex polygon with one row per vertex, counterclockwise when viewed from outside."""

    positions: np.ndarray  # (vertices, 3)
    normals: np.ndarray  # (vertices, 3)
    uv: np.ndarray  # (vertices, 2)


@dataclass(kw_only=True)
class Primitive:
    """A footprint around `center` (x, y), extruded from the height `bottom` to `top`."""

    center: np.ndarray
    top: float
    material_index: int  # Into the colors or textures of the scene.
    bottom: float = 0.0

    def compute_footprint(self) -> np.ndarray:
        """Return the counterclockwise vertices (count, 2) of the footprint, in the scene frame."""
        raise NotImplementedError

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distance from each of `points` (..., 2) to the footprint, negative inside."""
        raise NotImplementedError

    def build_faces(self) -> Iterator[Face]:
        """Yield the faces that can be visible.

        Their `uv` is in meters: horizontal and vertical on a side, x and y on the top and bottom.
        """
        footprint = self.compute_footprint()
        yield _build_horizontal_face(footprint, self.top, normal_z=1)
        if self.bottom > 0:
            yield _build_horizontal_face(footprint[::-1], self.bottom, normal_z=-1)
        if self.top > self.bottom:
            yield from self._build_side_faces(footprint)

    def _build_side_faces(self, footprint: np.ndarray) -> Iterator[Face]:
        next_vertices = np.roll(footprint, -1, axis=0)
        xy = np.stack([footprint, next_vertices, next_vertices, footprint], axis=1)
        edges = (next_vertices - footprint)[:, None]
        lengths = np.linalg.norm(edges, axis=2, keepdims=True)
        u = lengths * [[0], [1], [1], [0]]
        if isinstance(self, Cylinder):  # Smooth normals, and a texture that wraps around.
            normals = (xy - self.center) / self.radius
            u += np.arange(len(footprint))[:, None, None] * lengths
        else:
            normals = (edges[..., ::-1] * (1, -1) / lengths).repeat(4, axis=1)
        z = np.broadcast_to([[self.bottom], [self.bottom], [self.top], [self.top]], u.shape)
        return map(Face, np.dstack([xy, z]), np.dstack([normals, 0 * z]), np.dstack([u, z]))


@dataclass(kw_only=True)
class Box(Primitive):
    half_size: np.ndarray
    yaw: float = 0.0

    def compute_footprint(self) -> np.ndarray:
        return self.center + rotate_points(_UNIT_BOX_CORNERS * self.half_size, self.yaw)

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        x, y = (np.abs(rotate_points(points - self.center, -self.yaw)) - self.half_size).T
        return (np.hypot(x.clip(0), y.clip(0)) + np.maximum(x, y).clip(None, 0)).T


@dataclass(kw_only=True)
class Cylinder(Primitive):
    radius: float
    side_count: int = 24  # Within 3 mm of a circle of radius 0.3 m.

    def compute_footprint(self) -> np.ndarray:
        angles = np.arange(self.side_count) * 2 * np.pi / self.side_count
        return self.center + rotate_points(np.array([self.radius, 0]), angles)

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.center, axis=-1) - self.radius


def build_floor(half_size: np.ndarray, material_index: int = 0) -> Box:
    """Return a box of zero height, centered on the origin."""
    return Box(center=np.zeros(2), half_size=half_size, top=0, material_index=material_index)


def build_boundary_walls(half_size: np.ndarray, top: float) -> list[Primitive]:
    """Return four walls, 0.1 m thick, that enclose a floor of `half_size`."""
    return [
        Box(
            center=rotate_points(np.array([0, -half_size[1 - side % 2] - 0.05]), side * np.pi / 2),
            half_size=np.array([half_size[side % 2] + 0.1, 0.05]),
            yaw=side * np.pi / 2,
            top=top,
            material_index=0,
        )
        for side in range(4)
    ]


def _build_horizontal_face(footprint: np.ndarray, height: float, normal_z: int) -> Face:
    heights = np.full((len(footprint), 1), height)
    normals = np.tile([0, 0, normal_z], (len(footprint), 1))
    return Face(np.hstack([footprint, heights]), normals, footprint - footprint.min(axis=0))
