"""Camera intrinsics, and the projection of image columns onto the ground."""

import math
from typing import NamedTuple, Self

import numpy as np

# A camera may lack this fraction of the width or the height of a policy's field of view.
FOV_TOLERANCE = 0.05


class CameraIntrinsics(NamedTuple):
    """The projection into frames of `width` by `height` pixels, in OpenCV's conventions.

    Pixel centers have integer coordinates. `distortion` holds the coefficients of OpenCV's
    standard model or, if `is_fisheye`, of its equidistant model.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    is_fisheye: bool = False

    @classmethod
    def from_horizontal_fov(cls, horizontal_fov: float, width: int, height: int) -> Self:
        """Return a centered pinhole camera with square pixels. `horizontal_fov` is in radians."""
        focal_length = width / 2 / math.tan(horizontal_fov / 2)
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resize(self, width: int, height: int) -> Self:
        """Return the same camera for frames that are resized to `width` by `height` pixels."""
        x_factor, y_factor = width / self.width, height / self.height
        return self._replace(
            width=width,
            height=height,
            fx=x_factor * self.fx,
            fy=y_factor * self.fy,
            cx=x_factor * (self.cx + 0.5) - 0.5,
            cy=y_factor * (self.cy + 0.5) - 0.5,
        )

    def scale_resolution(self, factor: int) -> Self:
        """Return the same camera with `factor` times as many pixels along each axis."""
        return self.resize(factor * self.width, factor * self.height)


def covers_fov(actual_fov: float, required_fov: float) -> bool:
    """Return whether `actual_fov` spans `required_fov`, both in radians, within the tolerance."""
    return math.tan(actual_fov / 2) >= (1 - FOV_TOLERANCE) * math.tan(required_fov / 2)


def compute_ground_rays(
    ray_count: int, horizontal_fov: float, height: float, pitch: float, ahead: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rays on the ground that `ray_count` equal image columns show, left to right.

    The arguments after `ray_count` are the fields of CameraSpec. The results are the rays' common
    origin, shape (2,), and their directions, shape (ray_count, 2), each scaled to x = 1. Both are
    in meters from the ground below the axle, with x forward and y to the left.
    """
    max_slope = math.tan(horizontal_fov / 2) * math.cos(pitch)
    slopes = max_slope * (1 - (2 * np.arange(ray_count) + 1) / ray_count)
    ray_origin = np.array([ahead - height * math.tan(pitch), 0])
    return ray_origin, np.column_stack([np.ones(ray_count), slopes])
