"""From camera frames to range scans, for the scan node, the deploy node and recorded bags."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from rover_dqn.core.base_scan import BaseScan, convert_to_base_scan
from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.timing import SENSOR_TIMEOUT_SECONDS
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.blank_frame import check_not_blank
from rover_dqn.perception.calibration import UNCALIBRATED_REASON, CameraCalibration
from rover_dqn.perception.camera_limits import check_camera_limits
from rover_dqn.perception.canonical_view import MIN_FLOOR_RANGE_METERS, CanonicalView
from rover_dqn.perception.frozen_frame import FrozenFrameDetector
from rover_dqn.perception.mounting_monitor import MountingMonitor
from rover_dqn.perception.range_estimator import (
    RangeEstimator,
    compute_unknown_scan,
    resolve_estimator_path,
)
from rover_dqn.perception.scan_drawing import draw_caption, draw_scan
from rover_dqn.runtime.pipeline import CameraFrame

NO_GEOMETRY_REASON = (
    "the camera's mounting is unknown; publish robot_description, set robot to a URDF file, or "
    "set both camera_height and camera_pitch"
)
THUMBNAIL_SIZE = (64, 48)


@dataclass(frozen=True)
class ScannedFrame:
    """An RGB frame and its scan. If there is a `fault`, every range is unknown."""

    pixels: np.ndarray
    view: CanonicalView
    scan: RangeScan
    fault: str = ""

    def compute_base_scan(self) -> BaseScan:
        return convert_to_base_scan(
            self.scan, self.view.body_ranges[::-1].clip(MIN_FLOOR_RANGE_METERS)
        )

    def draw_image(self) -> np.ndarray:
        image = draw_scan(self.pixels, self.scan, self.view)
        draw_caption(image, self.fault)
        return image


class ScanPipeline:
    """Scans the frames of one camera. `horizontal_fov`, in radians, replaces its calibration."""

    def __init__(self, estimator_name: str, horizontal_fov: float | None) -> None:
        self._estimator_name, self._horizontal_fov = estimator_name, horizontal_fov
        self._calibration: CameraCalibration | None = None
        self._setup: tuple[CameraIntrinsics, RobotGeometry] | None = None
        self._setup_fault = ""
        self._view: CanonicalView
        self._previous_stamp = 0.0
        self._monitor: MountingMonitor | None = None

    @cached_property
    def estimator(self) -> RangeEstimator:
        return RangeEstimator(resolve_estimator_path(self._estimator_name))

    @property
    def geometry(self) -> RobotGeometry | None:
        """The geometry that scans use: the last one given, with its mounting corrected."""
        return self._monitor.geometry if self._monitor else None

    def set_calibration(self, calibration: CameraCalibration) -> None:
        if calibration.is_calibrated or self._calibration:
            self._calibration = calibration

    def reset_monitor(self) -> None:
        """Discard the evidence of a wrong mounting, after which the robot may move again."""
        if self._monitor and self._monitor.fault:
            self._setup = self._monitor = None

    def get_mounting(self, geometry: RobotGeometry | None) -> tuple[RobotGeometry | None, str]:
        """Return `geometry` corrected, and how the frames so far contradict it, if they do."""
        if self._monitor and self._setup and self._setup[1] == geometry:
            return self._monitor.geometry, self._monitor.fault
        return geometry, ""

    def monitor_mounting(
        self, frame: CameraFrame, geometry: RobotGeometry, velocity: tuple[float, float]
    ) -> None:
        """Compare the motion in the frames with `geometry`. Call it once for each frame.

        Later scans have its fault and its correction. At most a few frames a second are decoded.
        An invalid one is no evidence.
        """
        with suppress(InvalidFrameError):
            if not self._setup or self._setup[1] != geometry:
                self._decode_frame(frame, geometry)
            if self._monitor:
                get_frame = partial(self._decode_frame, frame, geometry)
                self._monitor.add_frame(frame.stamp, velocity, get_frame)

    def scan_frame(
        self,
        frame: CameraFrame,
        geometry: RobotGeometry | None,
        velocity: tuple[float, float],
        scan: RangeScan | None = None,
    ) -> ScannedFrame:
        """Return `check_frame`'s result, with `scan` or else the estimator's."""
        return self.add_scan(self.check_frame(frame, geometry, velocity), scan)

    def add_scan(self, checked_frame: ScannedFrame, scan: RangeScan | None = None) -> ScannedFrame:
        """Complete a result of `check_frame`. Several threads may call this at once."""
        if checked_frame.fault:
            return checked_frame
        scan = scan or self.estimator.estimate_scan(checked_frame.pixels, checked_frame.view)
        return replace(checked_frame, scan=scan)

    def check_frame(
        self, frame: CameraFrame, geometry: RobotGeometry | None, velocity: tuple[float, float]
    ) -> ScannedFrame:
        """Return `frame`, taken at `velocity` (m/s, rad/s), with any fault and no known range.

        Raise InvalidFrameError if not even the scan's angles are known.
        """
        if not geometry:
            raise InvalidFrameError(NO_GEOMETRY_REASON)
        pixels = self._decode_frame(frame, geometry)
        if self._setup_fault:
            raise InvalidFrameError(self._setup_fault)
        view, fault = self._update_view(), ""
        try:
            if self._monitor and self._monitor.fault:
                raise InvalidFrameError(self._monitor.fault)
            self._check_pixels(pixels, frame.stamp, velocity)
        except InvalidFrameError as error:
            fault = str(error)
        return ScannedFrame(pixels, view, compute_unknown_scan(view), fault)

    def _update_view(self) -> CanonicalView:
        """Return the view for `geometry`, or the previous one if that would show no floor."""
        if self.geometry and self.geometry != self._view.robot:
            with suppress(InvalidFrameError):
                self._view = CanonicalView(self._view.camera, self.geometry, self._view.size)
        return self._view

    def _compute_intrinsics(self, frame: CameraFrame) -> CameraIntrinsics:
        height, width, _ = frame.decode().shape
        if self._horizontal_fov:
            return CameraIntrinsics.from_horizontal_fov(self._horizontal_fov, width, height)
        if not self._calibration:
            raise InvalidFrameError(UNCALIBRATED_REASON)
        return self._calibration.compute_intrinsics(width, height, frame.is_rectified)

    def _decode_frame(self, frame: CameraFrame, geometry: RobotGeometry) -> np.ndarray:
        """Return the pixels of `frame`, after adapting to any change of camera or `geometry`."""
        camera = self._compute_intrinsics(frame)
        if (camera, geometry) != self._setup:
            self._setup, self._setup_fault = (camera, geometry), ""
            try:
                check_camera_limits(camera, geometry)
                self._view = CanonicalView(camera, geometry)
            except InvalidFrameError as error:
                self._setup_fault = str(error)
            (x, _, height), (_, pitch, _) = geometry.camera_position, geometry.camera_orientation
            self._frozen_frame_detector = FrozenFrameDetector(
                camera.resize(*THUMBNAIL_SIZE), height, pitch, x
            )
            self._monitor = MountingMonitor(camera, geometry)
        return frame.decode()

    def _check_pixels(
        self, pixels: np.ndarray, stamp: float, velocity: tuple[float, float]
    ) -> None:
        thumbnail = cv2.resize(pixels, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        elapsed_seconds = min(max(stamp - self._previous_stamp, 0), SENSOR_TIMEOUT_SECONDS)
        self._previous_stamp = stamp
        check_not_blank(thumbnail, pixels)
        self._frozen_frame_detector.check_not_frozen(thumbnail, velocity, elapsed_seconds)
