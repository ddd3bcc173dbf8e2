"""The level cylindrical view, to which the range estimator resamples every camera.

A column is one bearing, and a row is one slope: the drop of a ray per meter of horizontal distance.
Lens, pitch and roll then vanish, and the floor in a row is at the range `camera height / slope`.
"""

import math
from functools import cached_property

import cv2
import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation

FULL_SIZE, HALF_SIZE = (224, 160), (112, 80)  # Width and height, in pixels.
BEAM_WIDTH_PIXELS = 4
MAX_RANGE_METERS = 4.0
MAX_BEARING = math.radians(70)
MIN_SLOPE, MAX_SLOPE = -0.36, 1.5
MIN_FLOOR_RANGE_METERS = 0.1
MAX_BLIND_RANGE_METERS, BLIND_MARGIN_METERS = 1.0, 0.05
HIDDEN_RANGE_FACTOR = 1.03
GEOMETRY_CHANNEL_COUNT = 10
FILL_COLOR = (124, 116, 104)  # Of pixels outside the frame: the backbone's mean input.
_EXTENT_GRID_SIZE = (141, 125)


class CanonicalView:
    """The view of `size` pixels that spans what `camera` sees from its mounting in `robot`.

    Bearings are relative to the base frame's x axis, and decrease from left to right.
    """

    def __init__(
        self, camera: CameraIntrinsics, robot: RobotGeometry, size: tuple[int, int] = FULL_SIZE
    ) -> None:
        self.camera, self.robot, self.size = camera, robot, size
        self.camera_height = robot.camera_position[2]
        self.rotation = build_rotation(*robot.camera_orientation)
        # The view ends above the body, whose edge the estimator could take for that of the floor.
        min_range = max(MIN_FLOOR_RANGE_METERS, HIDDEN_RANGE_FACTOR * robot.hidden_range)
        max_slope = min(MAX_SLOPE, self.camera_height / min_range)
        self._extent = (MAX_BEARING, -MAX_BEARING), (MIN_SLOPE, max_slope)
        self._extent = self._find_visible_extent()
        self.grid_size = size[0] // BEAM_WIDTH_PIXELS, size[1] // BEAM_WIDTH_PIXELS
        self.bearings, self.slopes = self._compute_axes(self.grid_size)

    def compute_rays(self, size: tuple[int, int]) -> np.ndarray:
        """Return directions (rows, columns, 3) in the base frame, of unit horizontal length."""
        bearings, slopes = np.meshgrid(*self._compute_axes(size))
        return np.dstack([np.cos(bearings), np.sin(bearings), -slopes])

    def project_pixels(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's (x, y) in the camera's frames, and whether it is inside them."""
        return project_rays(self.camera, self.compute_rays(size) @ self.rotation @ OPTICAL_AXES)

    @cached_property
    def visible_mask(self) -> np.ndarray:
        return self.project_pixels(self.size)[1]

    @cached_property
    def visible_ranges(self) -> np.ndarray:
        """For each beam, the range in meters to the farthest floor in view, or 0 if it has none."""
        slopes = np.where(self._cell_mask, self.slopes[:, None], np.inf).min(axis=0)
        top_slopes = slopes - (self.slopes[1] - self.slopes[0]) / 2
        ranges = self.camera_height / top_slopes.clip(self.camera_height / MAX_RANGE_METERS)
        cell_counts = self._cell_mask.sum(axis=0)
        return ranges * (cell_counts >= cell_counts.max() / 3)

    @cached_property
    def max_range(self) -> float:
        """The range in meters up to which a scan of this view reports obstacles."""
        return float(np.median(self.visible_ranges))

    @cached_property
    def blind_range(self) -> float:
        """The range in meters within which an obstacle can be hidden or outside the view."""
        top_range = (self.robot.height - self.camera_height) / max(-self.slopes[0], 1e-3)
        floor_range = self.camera_height / self.slopes[-1] + BLIND_MARGIN_METERS
        # A body of half the camera's height hides the floor to twice its length.
        floor_range = max(floor_range, 2 * self.body_ranges.max())
        return float(max(floor_range, min(top_range, MAX_BLIND_RANGE_METERS)))

    @cached_property
    def body_ranges(self) -> np.ndarray:
        """For each beam, the range in meters at which it leaves the robot's footprint."""
        if self.robot.footprint is None:
            return np.zeros_like(self.bearings)
        starts = np.array(self.robot.footprint) - self.robot.camera_position[:2]
        (x, y), (edge_x, edge_y) = starts.T, (np.roll(starts, -1, axis=0) - starts).T
        cos, sin = np.cos(self.bearings)[:, None], np.sin(self.bearings)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            determinants = cos * edge_y - sin * edge_x
            ranges = (x * edge_y - y * edge_x) / determinants
            fractions = (x * sin - y * cos) / determinants
        return np.where((fractions >= 0) & (fractions <= 1), ranges, 0).max(axis=1, initial=0)

    @cached_property
    def geometry_channels(self) -> np.ndarray:
        """The network's input (GEOMETRY_CHANNEL_COUNT, rows, beams) that describes this view.

        Channel 0 is the inverse range of the floor, and channel 1 its increase per row, in 1/m.
        """
        slopes, row_spacing = self.slopes[:, None], self.slopes[1] - self.slopes[0]
        channels = np.broadcast_arrays(
            slopes / self.camera_height,
            row_spacing / self.camera_height,
            self._cell_mask,
            slopes,
            np.tanh(slopes / row_spacing / 4),
            math.log(self.camera_height / 0.25),
            math.log(self.robot.height / self.camera_height),
            math.log(row_spacing / 0.03),
            math.log((self.bearings[0] - self.bearings[1]) / 0.03),
            (slopes * self.body_ranges / self.camera_height).clip(0, 1),
        )
        return np.array(channels, np.float32)

    def precompute_maps(self) -> None:
        """Compute now what would otherwise delay the first frame."""
        _ = self._maps, self.visible_mask, self.geometry_channels, self.max_range

    def resample_frame(self, frame: np.ndarray) -> np.ndarray:
        """Return the view of an RGB `frame` of the camera. Each pixel averages its area."""
        samples = cv2.remap(frame, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self.fill_invisible_pixels(
            cv2.resize(samples, self.size, None, 0, 0, cv2.INTER_AREA)
        )

    def fill_invisible_pixels(self, image: np.ndarray) -> np.ndarray:
        image[~self.visible_mask] = FILL_COLOR
        return image

    @cached_property
    def _cell_mask(self) -> np.ndarray:
        return self.project_pixels(self.grid_size)[1]

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        scale = min(math.ceil(self.camera.width / self.size[0] / 1.5), 4)
        pixels, _ = self.project_pixels((scale * self.size[0], scale * self.size[1]))
        x, y = np.moveaxis(pixels.clip(-1, 2**15 - 2).astype(np.float32), 2, 0)
        return cv2.convertMaps(x.copy(), y.copy(), cv2.CV_16SC2)

    def _compute_axes(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the bearing at the center of each column, and the slope of each row."""
        bearings, slopes = (
            first + (last - first) * (np.arange(count) + 0.5) / count
            for (first, last), count in zip(self._extent, size, strict=True)
        )
        return bearings, slopes

    def _find_visible_extent(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the bearings and slopes that bound the columns and rows mostly in the frame."""
        bearings, slopes = self._compute_axes(_EXTENT_GRID_SIZE)
        mask = self.project_pixels(_EXTENT_GRID_SIZE)[1]
        bearings = bearings[mask.sum(axis=0) > mask.sum(axis=0).max() / 2]
        slopes = slopes[mask.sum(axis=1) > mask.sum(axis=1).max() / 3]
        if min(len(bearings), len(slopes)) < 2 or slopes[-1] <= 0:
            raise InvalidFrameError(
                "the camera does not see the floor in front of the robot; check its mounting"
            )
        return (bearings[0], bearings[-1]), (slopes[0], slopes[-1])


def project_rays(camera: CameraIntrinsics, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels (..., 2) of `rays` (..., 3) in the optical frame, and which are visible."""
    # A distortion polynomial folds back beyond its calibrated range, where rays are not visible.
    angles = np.linspace(0, math.pi if camera.is_fisheye else math.radians(85), 512)
    meridian = np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)])
    increasing_mask = np.logical_and.accumulate(np.diff(_apply_lens(camera, meridian)[:, 0]) > 0)
    min_cosine = math.cos(angles[increasing_mask.sum()])
    pixels = _apply_lens(camera, rays) * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    inside_mask = (pixels >= -0.5) & (pixels <= (camera.width - 0.5, camera.height - 0.5))
    in_front_mask = rays[..., 2] >= min_cosine * np.linalg.norm(rays, axis=-1)
    return pixels, inside_mask.all(axis=-1) & in_front_mask


def _apply_lens(camera: CameraIntrinsics, rays: np.ndarray) -> np.ndarray:
    """Return the distorted coordinates (..., 2) of `rays`, in units of the focal length."""
    if camera.is_fisheye:  # cv2.fisheye cannot project a ray 90 degrees or more off the axis.
        radii = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True).clip(1e-9)
        angles = np.arctan2(radii, rays[..., 2:])
        factors = np.polynomial.polynomial.polyval(angles**2, (1, *camera.distortion))
        return rays[..., :2] / radii * angles * factors
    points = rays / rays[..., 2:].clip(1e-3)
    if not camera.distortion:
        return points[..., :2]
    # One row at a time, because cv2 also computes a Jacobian of 40 values per point.
    origin, coefficients = np.zeros(3), np.array(camera.distortion)
    rows = [
        cv2.projectPoints(row, origin, origin, np.eye(3), coefficients)[0]
        for row in points.reshape(-1, *points.shape[-2:])
    ]
    return np.reshape(rows, (*rays.shape[:-1], 2))
