"""The lens of a simulated camera: its SDF elements, and the projection that Gazebo renders."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

import numpy as np

from rover_dqn.envs.gazebo import sdf
from rover_dqn.geometry.camera import CameraIntrinsics

# The pinhole view into which a fisheye's frames are rectified is at most this wide.
MAX_RECTIFIED_FISHEYE_FOV = math.radians(100)
_ANGLE_FUNCTIONS = {"id": np.positive, "sin": np.sin, "tan": np.tan}


class FisheyeMapping(NamedTuple):
    """A ray at the angle t from the axis has an image radius proportional to fun(t / c2 + c3)."""

    fun: str
    c2: float
    c3: float = 0

    def compute_radii(self, angles: np.ndarray) -> np.ndarray:
        return _ANGLE_FUNCTIONS[self.fun](angles / self.c2 + self.c3)


@dataclass(frozen=True)
class Lens:
    """A pinhole lens, or a fisheye if it has a `mapping`. Lengths are in image widths.

    `horizontal_fov`, in radians, is that of the lens with its principal point centered.
    """

    horizontal_fov: float
    inverse_aspect_ratio: float
    mapping: FisheyeMapping | None = None
    principal_point_offset: tuple[float, float] = (0, 0)  # From the image's center.
    focal_length_ratio: float = 1  # fy / fx

    @property
    def is_centered_pinhole(self) -> bool:
        return self == Lens(self.horizontal_fov, self.inverse_aspect_ratio)

    def compute_rectified_lens(self) -> Self:
        """Return the largest centered pinhole lens with square pixels within this one's view."""
        if self.is_centered_pinhole:
            return self
        if self.mapping:
            fov = min(self.horizontal_fov, MAX_RECTIFIED_FISHEYE_FOV)
            return type(self)(fov, self.inverse_aspect_ratio)
        width, height = (1, self.inverse_aspect_ratio) - 2 * np.abs(self.principal_point_offset)
        fov = 2 * math.atan(width * math.tan(self.horizontal_fov / 2))
        return type(self)(fov, float(height / self.focal_length_ratio / width))

    def compute_intrinsics(self, width: int, height: int) -> CameraIntrinsics:
        """Return the projection into frames of this size, which span the whole horizontal view."""
        if self.mapping:
            # Fit OpenCV's fisheye model, an odd polynomial of the angle.
            angles = np.linspace(0, min(self.horizontal_fov, math.pi) / 2, 64)
            edge_radius = self.mapping.compute_radii(np.array(self.horizontal_fov / 2))
            radii = width / 2 * self.mapping.compute_radii(angles) / edge_radius
            terms = np.linalg.lstsq(angles[:, None] ** np.arange(1, 10, 2), radii, rcond=None)[0]
            focal_length, distortion = float(terms[0]), tuple((terms[1:] / terms[0]).tolist())
            center = (width - 1) / 2, (height - 1) / 2
            return CameraIntrinsics(
                width, height, focal_length, focal_length, *center, distortion, is_fisheye=True
            )
        centered = CameraIntrinsics.from_horizontal_fov(self.horizontal_fov, width, height)
        return centered._replace(
            fy=centered.fy * self.focal_length_ratio,
            cx=centered.cx + width * self.principal_point_offset[0],
            cy=centered.cy + width * self.principal_point_offset[1],
        )

    def configure_sensor(self, sensor: Element, width: int, height: int) -> None:
        """Make the SDF camera `sensor` render this lens, in frames of this size."""
        values: dict[str, object] = {"image/width": width, "image/height": height}
        values["horizontal_fov"] = self.horizontal_fov
        if self.mapping:
            sensor.set("type", "wideanglecamera")
            # A cube face spans 90 degrees, and has at least the frame's angular resolution.
            face_size = 2 ** math.ceil(math.log2(width * math.pi / 2 / self.horizontal_fov))
            values |= {"lens/type": "custom", "lens/env_texture_size": min(face_size, 2048)}
            function = self.mapping._asdict() | {"c1": 1, "f": 1}
            values |= {f"lens/custom_function/{name}": value for name, value in function.items()}
        elif not self.is_centered_pinhole:
            _, _, fx, fy, cx, cy, *_ = self.compute_intrinsics(width, height)
            # In Gazebo, pixel corners have integer coordinates.
            matrix = {"fx": fx, "fy": fy, "cx": cx + 0.5, "cy": cy + 0.5, "s": 0}
            values |= {f"lens/intrinsics/{name}": value for name, value in matrix.items()}
        for path, value in values.items():
            sdf.set_text(sensor, f"camera/{path}", value)
