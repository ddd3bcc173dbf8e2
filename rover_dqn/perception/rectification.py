"""Resampling the frames of any calibrated camera into the pinhole view of a policy."""

import math

import cv2
import numpy as np

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics, covers_fov

MAX_SAMPLES_PER_AXIS = 4  # In each pixel of the view.
MIN_VISIBLE_FRACTION = 0.85
MAX_FRAME_SIDE = 2**15 - 2  # The limit of cv2.remap.
_MAX_MEASURED_FOV, _FOV_SAMPLE_COUNT = math.radians(160), 8001
_IDENTITY = np.eye(3)
_THUMBNAIL_WIDTH_PIXELS, _MAX_THUMBNAIL_FOV = 96, math.radians(100)


class Rectifier:
    """Maps frames of `camera` to the pinhole camera `view`, which has the same position.

    `rotation` maps directions from the camera's optical frame to the view's. Each pixel of the
    view averages its area, as in training. Where the view extends slightly beyond the frame, it
    repeats the frame's border.
    """

    def __init__(
        self, camera: CameraIntrinsics, view: CameraIntrinsics, rotation: np.ndarray = _IDENTITY
    ) -> None:
        _check_fov(camera, view)
        self._size = view.width, view.height
        scale = min(math.ceil(camera.fx / view.fx - 1e-6), MAX_SAMPLES_PER_AXIS)
        x, y = _compute_source_pixels(camera, view.scale_resolution(scale), rotation)
        axis_angle = math.degrees(math.acos(np.clip(rotation[2, 2], -1, 1)))
        # The pinhole model also projects the directions behind the camera into the frame.
        visible_mask = (
            _is_inside(x, camera.width) & _is_inside(y, camera.height) & (axis_angle < 90)
        )
        if visible_mask.mean() < MIN_VISIBLE_FRACTION:
            raise InvalidFrameError(
                f"the camera points {axis_angle:.0f} degrees away from the policy's view, and "
                f"shows under {MIN_VISIBLE_FRACTION:.0%} of it; mount the camera as in training, "
                "or train a policy with --robot"
                if axis_angle >= 1
                else f"the frame holds only {visible_mask.mean():.0%} of the policy's view; center "
                "the camera's region of interest, or calibrate it again"
            )
        self._maps = cv2.convertMaps(x, y, cv2.CV_16SC2)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        samples = cv2.remap(frame, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(samples, self._size, interpolation=cv2.INTER_AREA)


def build_thumbnail_rectifier(
    camera: CameraIntrinsics, robot: RobotGeometry
) -> tuple[Rectifier, CameraIntrinsics]:
    """Return the map to a small upright pinhole view for the checks of frames, and that view."""
    width, (horizontal_fov, vertical_fov) = _THUMBNAIL_WIDTH_PIXELS, compute_fov(camera)
    horizontal_fov = min(horizontal_fov, _MAX_THUMBNAIL_FOV)
    aspect_ratio = max(math.tan(horizontal_fov / 2) / math.tan(vertical_fov / 2), 4 / 3)
    view = CameraIntrinsics.from_horizontal_fov(horizontal_fov, width, int(width / aspect_ratio))
    sign = math.copysign(1, math.cos(robot.camera_orientation[0]))  # Negative if upside down.
    return Rectifier(camera, view, np.diag([sign, sign, 1])), view


def compute_fov(camera: CameraIntrinsics) -> tuple[float, float]:
    """Return the horizontal and vertical field of view, in radians, after undistortion.

    Each is the angle of a centered pinhole camera that spans as much of the image plane.
    """
    row = CameraIntrinsics.from_horizontal_fov(_MAX_MEASURED_FOV, _FOV_SAMPLE_COUNT, 1)
    column = row._replace(width=row.height, height=row.width, cx=row.cy, cy=row.cx)
    x, y = _compute_source_pixels(camera, row)[0], _compute_source_pixels(camera, column)[1]
    horizontal_fov, vertical_fov = (
        2 * math.atan(_count_visible_samples(pixels.ravel(), size) / row.fx / 2)
        for pixels, size in ((x, camera.width), (y, camera.height))
    )
    return horizontal_fov, vertical_fov


def _check_fov(camera: CameraIntrinsics, view: CameraIntrinsics) -> None:
    if max(camera.width, camera.height) > MAX_FRAME_SIDE:
        raise InvalidFrameError(
            f"a {camera.width}x{camera.height} frame has a side over {MAX_FRAME_SIDE} pixels"
        )
    for dimension, actual_fov, required_fov in zip(
        ("wide", "high"), compute_fov(camera), compute_fov(view), strict=True
    ):
        if not covers_fov(actual_fov, required_fov):
            raise InvalidFrameError(
                f"the camera's view is {math.degrees(actual_fov):.0f} degrees {dimension}, and the "
                f"policy needs {math.degrees(required_fov):.0f}; use a camera mode that shows "
                "more, or train a policy with --robot"
            )


def _compute_source_pixels(
    camera: CameraIntrinsics, view: CameraIntrinsics, rotation: np.ndarray = _IDENTITY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y in `camera` of each pixel of `view`, each of shape (height, width)."""
    model = cv2.fisheye if camera.is_fisheye else cv2
    return model.initUndistortRectifyMap(
        camera.matrix,
        np.array(camera.distortion or (0,) * 4, float),
        rotation,
        view.matrix,
        (view.width, view.height),
        cv2.CV_32FC1,
    )


def _count_visible_samples(pixels: np.ndarray, size: int) -> int:
    """Count the samples of a line through the optical axis that project into the frame.

    A distortion polynomial folds back beyond its calibrated range, so the count ends in each
    direction where `pixels` stop moving outward.
    """
    center = len(pixels) // 2
    visible_count = 0
    for outward, sign in ((pixels[center:], 1), (pixels[center::-1], -1)):
        with np.errstate(invalid="ignore", over="ignore"):
            monotonic_mask = np.logical_and.accumulate(sign * np.diff(outward) > 0)
        visible_count += int(np.count_nonzero(monotonic_mask & _is_inside(outward[1:], size)))
    return visible_count


def _is_inside(pixels: np.ndarray, size: int) -> np.ndarray:
    return (pixels >= -0.5) & (pixels <= size - 0.5)
