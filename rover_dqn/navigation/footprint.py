"""A robot's footprint as a convex polygon with fixed edge normals."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numba
import numpy as np

NORMAL_COUNT = 16
BOUNDARY_POINT_COUNT = 24
_ANGLES = np.arange(NORMAL_COUNT) * 2 * np.pi / NORMAL_COUNT
_NORMALS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


class Footprint:
    """The smallest such polygon around `vertices`, which are in meters in the base frame.

    `supports` are the signed distances of its edges from the origin, counterclockwise from the
    front. `boundary_points` (BOUNDARY_POINT_COUNT, 2) are evenly spaced on the edges.
    """

    def __init__(self, vertices: Sequence[Sequence[float]] | np.ndarray) -> None:
        self.supports = (np.array(vertices) @ _NORMALS).max(axis=0)
        self.front, left, self.rear, right = self.supports[:: NORMAL_COUNT // 4].tolist()
        self.half_width = max(left, right)
        self.radius = float(np.linalg.norm(vertices, axis=1).max())
        edge_pairs = (np.arange(NORMAL_COUNT + 1)[:, None] + (0, 1)) % NORMAL_COUNT
        corners = np.linalg.solve(_NORMALS.T[edge_pairs], self.supports[edge_pairs, None])[..., 0]
        lengths = np.linalg.norm(np.diff(corners, axis=0, prepend=corners[:1]), axis=1).cumsum()
        samples = np.linspace(0, lengths[-1], BOUNDARY_POINT_COUNT, endpoint=False)
        self.boundary_points = np.column_stack([np.interp(samples, lengths, c) for c in corners.T])

    def add_padding(self, padding: float) -> Self:
        """Return a copy that is `padding` meters larger on each side, but for `boundary_points`."""
        padded = copy(self)
        for name in ("supports", "front", "rear", "half_width", "radius"):
            setattr(padded, name, getattr(self, name) + padding)
        return padded


@numba.njit(cache=True, fastmath=True)
def compute_signed_distance(supports: np.ndarray, x: float, y: float) -> float:
    """Return the distance of (x, y) from a footprint: negative inside, and never too large."""
    distance = -1e9
    for index in range(NORMAL_COUNT):
        distance = max(distance, x * _NORMALS[0, index] + y * _NORMALS[1, index] - supports[index])
    return distance
