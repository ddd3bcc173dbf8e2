"""Sparse optical flow between two frames of a camera, as pairs of rays."""

import math

import cv2
import numpy as np

from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.canonical_view import project_rays

IMAGE_AREA_PIXELS = 160 * 120
MAX_FEATURE_COUNT = 48
MIN_EIGENVALUE_RATIO = 0.08
MAX_ROUND_TRIP_ERROR_PIXELS = 0.4
MAX_RAY_ANGLE = math.radians(75)  # From the optical axis. A fisheye's dark border is beyond it.
_WINDOW_SIZE, _PYRAMID_LEVELS = (11, 11), 2
_HALF_ROLL = np.diag([-1, -1, 1])
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)


class FeatureTracker:
    """Tracks corners in small gray copies of the frames of `camera`."""

    def __init__(self, camera: CameraIntrinsics) -> None:
        scale = math.sqrt(IMAGE_AREA_PIXELS / (camera.width * camera.height))
        self.camera = camera.resize(*(math.ceil(scale * side) for side in camera[:2]))
        pixels = np.mgrid[: self.camera.height, : self.camera.width][::-1].reshape(2, -1).T
        central_mask = self.compute_rays(pixels.astype(np.float32))[:, 2] > math.cos(MAX_RAY_ANGLE)
        self._feature_mask = central_mask.reshape(self.camera.height, -1).astype(np.uint8)

    def shrink_frame(self, frame: np.ndarray) -> np.ndarray:
        gray_frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return cv2.resize(gray_frame, self.camera[:2], interpolation=cv2.INTER_AREA)

    def track_features(
        self, first: np.ndarray, second: np.ndarray, expected_rotation: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels (count, 2) of the same points in the two small frames.

        `expected_rotation` maps rays of the first optical frame to the second. The search starts
        there, so that a periodic texture is not matched a period off. If few points are found,
        it is repeated for a camera that is upside down.
        """
        starts = detect_corners(first, MAX_FEATURE_COUNT, self._feature_mask)
        if not len(starts):
            return starts, starts
        rays = self.compute_rays(starts)

        def track_rotation(rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            guesses = project_rays(self.camera, rays @ rotation.T)[0].astype(np.float32)
            return track_points(first, second, starts, guesses - starts)

        tracks = track_rotation(expected_rotation)
        if len(tracks[0]) < len(starts) / 2:
            inverted_tracks = track_rotation(_HALF_ROLL @ expected_rotation @ _HALF_ROLL)
            if len(inverted_tracks[0]) > 1.5 * len(tracks[0]):
                return inverted_tracks
        return tracks

    def compute_rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the unit rays (count, 3), in the optical frame, of float32 `pixels` (count, 2)."""
        camera, model = self.camera, cv2.fisheye if self.camera.is_fisheye else cv2
        coefficients = np.array(camera.distortion or (0,) * 4, float)
        points = model.undistortPoints(pixels[:, None], camera.matrix, coefficients)[:, 0]
        rays = np.column_stack([points, np.ones(len(points))])
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def detect_corners(image: np.ndarray, max_count: int, mask: np.ndarray) -> np.ndarray:
    """Return up to `max_count` pixels (count, 2) of the gray `image` where `mask` is not zero.

    The steps of an aliased edge look like corners, but slide along it. They are excluded by the
    eigenvalues of the structure tensor over the whole tracking window.
    """
    dx, dy = (gradient.astype(np.float32) for gradient in cv2.spatialGradient(image))
    xx, xy, yy = (cv2.blur(product, _WINDOW_SIZE) for product in (dx * dx, dx * dy, dy * dy))
    corner_mask = xx * yy - xy * xy > MIN_EIGENVALUE_RATIO * (xx + yy) ** 2
    corners = cv2.goodFeaturesToTrack(image, max_count, 0.005, 9, mask=mask * corner_mask)
    return np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]


def track_points(
    first: np.ndarray, second: np.ndarray, starts: np.ndarray, initial_flow: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `starts` that track into `second` and back again, and where they end."""

    def track_one_way(
        source: np.ndarray, target: np.ndarray, points: np.ndarray, guesses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            source,
            target,
            points,
            guesses,
            winSize=_WINDOW_SIZE,
            maxLevel=_PYRAMID_LEVELS,
            criteria=_CRITERIA,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return ends, found.ravel() > 0

    ends, forward_mask = track_one_way(first, second, starts, starts + initial_flow)
    returns, backward_mask = track_one_way(second, first, ends, ends - initial_flow)
    errors = np.linalg.norm(returns - starts, axis=1)
    mask = forward_mask & backward_mask & (errors < MAX_ROUND_TRIP_ERROR_PIXELS)
    return starts[mask], ends[mask]
