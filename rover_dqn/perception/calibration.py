"""The intrinsics of a frame, from the calibration in its `sensor_msgs/CameraInfo`."""

import math
from typing import NamedTuple

from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics

UNCALIBRATED_REASON = (
    "camera_info is missing or uncalibrated; calibrate the camera, or set horizontal_fov to the "
    "width of its view in radians"
)
# A principal point farther from the center, as a fraction of the image, is from another resolution.
MAX_PRINCIPAL_POINT_OFFSET = 0.12
_STANDARD_COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)
_COEFFICIENT_COUNTS = {
    "plumb_bob": _STANDARD_COEFFICIENT_COUNTS,
    "rational_polynomial": _STANDARD_COEFFICIENT_COUNTS,
    "equidistant": (4,),
}


class CameraCalibration(NamedTuple):
    """The fields of a `CameraInfo`. `roi` is (x_offset, y_offset, width, height)."""

    width: int
    height: int
    k: tuple[float, ...]
    p: tuple[float, ...] = (0.0,) * 12
    d: tuple[float, ...] = ()
    distortion_model: str = ""
    binning: tuple[int, int] = (0, 0)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)
    do_rectify: bool = False

    @property
    def is_calibrated(self) -> bool:
        return self.k[0] != 0

    def compute_intrinsics(self, width: int, height: int, is_rectified: bool) -> CameraIntrinsics:
        """Return the intrinsics of a frame of this size: `p` if rectified, else `k` and `d`."""
        fx, cx, fy, cy = self._read_projection(is_rectified)
        x_offset, y_offset, roi_width, roi_height = self.roi
        binning_x, binning_y = (max(factor, 1) for factor in self.binning)
        expected_width = (roi_width or self.width) // binning_x
        expected_height = (roi_height or self.height) // binning_y
        if (width, height) != (expected_width, expected_height):
            # The frame could be scaled or cropped, and the two have different fields of view.
            raise InvalidFrameError(
                f"camera_info describes {expected_width}x{expected_height} frames, and the frames "
                f"are {width}x{height}; calibrate this camera mode, or set horizontal_fov"
            )
        is_cropped = roi_width not in (0, self.width) or roi_height not in (0, self.height)
        if is_rectified and is_cropped and self.do_rectify and any(self.d):
            raise InvalidFrameError(
                "camera_info has a region of interest with do_rectify, whose rectified position it "
                "does not give; remap camera/image_raw to the raw frames"
            )
        pinhole = CameraIntrinsics(
            width,
            height,
            fx / binning_x,
            fy / binning_y,
            (cx - x_offset + 0.5) / binning_x - 0.5,
            (cy - y_offset + 0.5) / binning_y - 0.5,
        )
        return pinhole if is_rectified else self._add_distortion(pinhole)

    def _read_projection(self, is_rectified: bool) -> tuple[float, float, float, float]:
        """Return fx, cx, fy and cy at the full resolution."""
        if not self.is_calibrated:
            raise InvalidFrameError(UNCALIBRATED_REASON)
        name, matrix, row_length = ("p", self.p, 4) if is_rectified else ("k", self.k, 3)
        fx, cx, fy, cy = matrix[0], matrix[2], matrix[row_length + 1], matrix[row_length + 2]
        if not (1 < fx < 1e6 and 1 < fy < 1e6):
            raise InvalidFrameError(
                f"camera_info.{name} has the focal lengths {fx:g} and {fy:g} pixels; calibrate the "
                "camera, or set horizontal_fov"
            )
        for center, size in ((cx, self.width), (cy, self.height)):
            if not abs(center - size / 2) <= MAX_PRINCIPAL_POINT_OFFSET * size:
                raise InvalidFrameError(
                    f"camera_info.{name} has its principal point at ({cx:g}, {cy:g}), far from the "
                    f"center of {self.width}x{self.height}, so it is for another resolution; "
                    "calibrate this camera mode, or set horizontal_fov"
                )
        return fx, cx, fy, cy

    def _add_distortion(self, pinhole: CameraIntrinsics) -> CameraIntrinsics:
        is_fisheye = self.distortion_model == "equidistant"
        if not is_fisheye and not any(self.d):
            return pinhole
        # Some drivers pad the four equidistant coefficients to five.
        coefficients = self.d[:4] if is_fisheye and not any(self.d[4:]) else self.d
        valid_counts = _COEFFICIENT_COUNTS.get(self.distortion_model, ())
        if len(coefficients) not in valid_counts or not all(map(math.isfinite, coefficients)):
            raise InvalidFrameError(
                f"camera_info has distortion_model '{self.distortion_model}' with d={self.d}; "
                f"calibrate the camera with one of {', '.join(_COEFFICIENT_COUNTS)}"
            )
        return pinhole._replace(distortion=coefficients, is_fisheye=is_fisheye)
