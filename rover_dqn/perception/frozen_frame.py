"""Detection of a camera that repeats one image under new stamps."""

import math

import cv2
import numpy as np

from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics

# Commanded motion may take this long to show in the frames.
MAX_RESPONSE_SECONDS = 0.5
# The fraction of the commanded motion that the robot is assumed to have made.
MIN_MOTION_FRACTION = 0.7
MIN_EDGE_CONTRAST = 3  # In gray levels.
MIN_EDGE_SHIFT_PIXELS = 0.5
MIN_SHIFTED_EDGE_COUNT = 4
# Rows that show the floor nearer than this to the axle may show the robot itself.
MIN_FLOOR_DISTANCE_METERS = 0.5
# A horizontal edge beyond this distance may be the horizon or a renderer's far plane.
MAX_FLOOR_EDGE_DISTANCE_METERS = 4.0
MAX_DEPTH_METERS = 10.0
# An edge that stays in this fraction of so many changing frames in motion is the robot's own.
BODY_EDGE_FRACTION, MIN_MOTION_FRAME_COUNT = 0.7, 15


class FrozenFrameDetector:
    """Finds an unchanged view with edges that the commanded motion must have shifted.

    A rendered camera repeats its view at rest, and also in motion if it sees no such edge.
    `height` and `x_offset` (ahead of the axle) are in meters, and `pitch` in radians downward.
    """

    def __init__(
        self, view: CameraIntrinsics, height: float, pitch: float, x_offset: float
    ) -> None:
        self.view = view
        self.set_mounting(height, pitch, x_offset)
        self._pixels = np.zeros(0)
        self._moving_seconds = self._distance = self._angle = 0.0
        self._edge_counts, self._motion_frame_count = np.zeros((2, view.height, view.width), int), 0

    def set_mounting(self, height: float, pitch: float, x_offset: float) -> None:
        view = self.view
        rows_below_horizon = np.arange(view.height)[:, None] - view.cy + view.fy * math.tan(pitch)
        ray_angles = pitch + np.arctan((np.arange(view.height)[:, None] - view.cy) / view.fy)
        floor_distances = height / np.tan(ray_angles.clip(1e-6, math.pi / 2))
        self._scene_mask = floor_distances + x_offset >= MIN_FLOOR_DISTANCE_METERS
        # Nothing in a row is farther than the floor, so these bound the shifts from below.
        depths = floor_distances.clip(max=MAX_DEPTH_METERS)
        self._x_shift_per_meter = np.abs(np.arange(view.width) - view.cx) / depths
        self._x_shift_per_radian = view.fx * math.cos(pitch)
        self._y_shift_per_meter = np.where(
            depths <= MAX_FLOOR_EDGE_DISTANCE_METERS, rows_below_horizon / depths, 0
        )

    def check_not_frozen(
        self, view: np.ndarray, velocity: tuple[float, float], elapsed_seconds: float
    ) -> None:
        """Raise if `view` is frozen. `velocity` (m/s, rad/s) was commanded since the last call."""
        if not np.array_equal(view, self._pixels):
            self._pixels = view
            if any(velocity):
                self._edge_counts += _find_edges(view)
                self._motion_frame_count += 1
            self._moving_seconds = self._distance = self._angle = 0.0
            return
        if any(velocity):
            self._moving_seconds += elapsed_seconds
            self._distance += MIN_MOTION_FRACTION * abs(velocity[0]) * elapsed_seconds
            self._angle += MIN_MOTION_FRACTION * abs(velocity[1]) * elapsed_seconds
        if (
            self._moving_seconds > MAX_RESPONSE_SECONDS
            and self._count_shifted_edges() >= MIN_SHIFTED_EDGE_COUNT
        ):
            raise InvalidFrameError(
                "the camera is frozen: it repeats one image although the robot was commanded to "
                "move; restart the camera's driver, and check that the base follows cmd_vel"
            )

    def _count_shifted_edges(self) -> int:
        edge_masks = _find_edges(self._pixels) & self._scene_mask
        if self._motion_frame_count >= MIN_MOTION_FRAME_COUNT:
            edge_masks &= self._edge_counts < BODY_EDGE_FRACTION * self._motion_frame_count
        x_shifts = np.maximum(
            self._distance * self._x_shift_per_meter, self._angle * self._x_shift_per_radian
        )
        shifts = np.broadcast_arrays(x_shifts, self._distance * self._y_shift_per_meter)
        return int(np.count_nonzero(edge_masks & (np.array(shifts) >= MIN_EDGE_SHIFT_PIXELS)))


def _find_edges(pixels: np.ndarray) -> np.ndarray:
    """Return the masks (2, rows, columns) of vertical and horizontal edges.

    The second derivative ignores a glossy floor's smooth shading, which moves with the camera.
    """
    derivatives = [cv2.Sobel(pixels, cv2.CV_16S, *orders, ksize=1) for orders in ((2, 0), (0, 2))]
    return np.abs(derivatives).max(axis=3) >= MIN_EDGE_CONTRAST
