"""Optical flow of the nearby floor, in a bird's-eye view where its texture moves rigidly.

In the frames of a low camera, the floor changes its scale too much between frames to be tracked.
"""

import cv2
import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se2 import rotate_points
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation, normalize_vectors
from rover_dqn.perception.canonical_view import project_rays
from rover_dqn.perception.optical_flow import detect_corners, track_points

SIDE_PIXELS = 80
# The view is a square whose side is this multiple of the camera's height, plus a constant.
SIDE_HEIGHT_FACTOR, MIN_SIDE_METERS = 2.0, 0.3
MAX_FEATURE_COUNT = 16
_MARGIN_KERNEL = np.ones((13, 13))


class FloorTracker:
    """Tracks the floor in the gray frames of `camera`, as mounted in `robot`."""

    def __init__(self, camera: CameraIntrinsics, robot: RobotGeometry) -> None:
        self._height = height = robot.camera_position[2]
        self._rotation = rotation = build_rotation(*robot.camera_orientation) @ OPTICAL_AXES
        # A pixel's column is the floor's x from the camera, and its row is the floor's y.
        self._spacing = (SIDE_HEIGHT_FACTOR * height + MIN_SIDE_METERS) / SIDE_PIXELS
        ahead = np.outer(np.linspace(height / 2, 2, 200), (1, 0))
        nearest_index = project_rays(camera, self._compute_rays(ahead) @ rotation)[1].argmax()
        self._origin = ahead[nearest_index] - (0, self._spacing * SIDE_PIXELS / 2)
        grid = np.mgrid[:SIDE_PIXELS, :SIDE_PIXELS].T
        rays = self._compute_rays(self._origin + self._spacing * grid)
        pixels, visible_mask = project_rays(camera, rays @ rotation)
        self._maps = tuple(np.moveaxis(pixels, 2, 0).astype(np.float32, order="C"))
        self._visible_mask = 255 * visible_mask.astype(np.uint8)

    def track_floor(
        self, first: np.ndarray, second: np.ndarray, translation: np.ndarray, turn: float
    ) -> np.ndarray:
        """Return unit rays (2, count, 3) to the same points, in the optical frame of each image.

        The camera is expected to have moved by `translation` (x, y) meters and `turn` radians.
        """
        rotation = rotate_points(np.eye(2), turn).T
        offset = (rotation @ self._origin + translation - self._origin) / self._spacing
        transform = np.column_stack([rotation, offset])  # From the second view to the first.

        def predict_view(view: np.ndarray) -> np.ndarray:
            flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
            return cv2.warpAffine(view, transform, (SIDE_PIXELS, SIDE_PIXELS), flags=flags)

        first_view, second_view = (
            cv2.remap(image, self._maps[0], self._maps[1], cv2.INTER_LINEAR)
            for image in (first, second)
        )
        shared_mask = (self._visible_mask & predict_view(self._visible_mask)) == 255
        # The border of the visible floor must not be tracked, so it gets little contrast.
        predicted_view, second_view = (
            np.where(shared_mask, view, np.uint8(cv2.mean(view, shared_mask.view(np.uint8))[0]))
            for view in (predict_view(first_view), second_view)
        )
        corner_mask = cv2.erode(shared_mask.view(np.uint8), _MARGIN_KERNEL, borderValue=(0,))
        corners = detect_corners(predicted_view, MAX_FEATURE_COUNT, corner_mask)
        if not len(corners):
            return np.zeros((2, 0, 3))
        starts, ends = track_points(predicted_view, second_view, corners, np.zeros_like(corners))
        pixels = np.array([starts @ rotation.T + offset, ends])
        return self._compute_rays(self._origin + self._spacing * pixels) @ self._rotation

    def _compute_rays(self, points: np.ndarray) -> np.ndarray:
        """Return unit rays to floor `points` (..., 2), which are in meters from the camera."""
        return normalize_vectors(np.insert(points, 2, -self._height, axis=-1))
