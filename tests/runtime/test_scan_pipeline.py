from dataclasses import replace

import cv2
import numpy as np
import pytest

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.errors import InvalidFrameError
from rover_dqn.runtime.pipeline import CameraFrame
from rover_dqn.runtime.scan_pipeline import ScanPipeline
from tests.support.box_room import CAMERA, GEOMETRY, iterate_drive, render_frame

FRAME = render_frame((0, 0, 0))
# Frames that come with a scan need no estimator.
WALL_SCAN = RangeScan((0.1, 0), np.linspace(-0.5, 0.5, 21), np.ones(21), np.zeros(21), 4)


def scan_frame(pipeline, stamp=1, velocity=(0, 0), pixels=FRAME, geometry=GEOMETRY):
    frame = CameraFrame(stamp, pixels.view)
    if geometry:
        pipeline.monitor_mounting(frame, geometry, velocity)
    scanned_frame = pipeline.scan_frame(frame, geometry, velocity, WALL_SCAN)
    assert bool(scanned_frame.fault) == np.isnan(scanned_frame.scan.ranges).all()
    return scanned_frame


@pytest.fixture
def pipeline():
    return ScanPipeline("shipped", 1.75)


def test_missing_or_unsupported_setup_is_named(pipeline):
    with pytest.raises(InvalidFrameError, match="robot_description"):
        scan_frame(pipeline, geometry=None)
    with pytest.raises(InvalidFrameError, match="camera_info"):
        scan_frame(ScanPipeline("shipped", None))
    with pytest.raises(InvalidFrameError, match=r"1\.50 m above"):
        scan_frame(pipeline, geometry=replace(GEOMETRY, camera_position=(0, 0, 1.5)))
    assert not scan_frame(pipeline).fault


def test_blank_frame_is_unknown(pipeline):
    scanned_frame = scan_frame(pipeline, pixels=np.full_like(FRAME, 9))
    assert "blank" in scanned_frame.fault
    assert np.isnan(scanned_frame.compute_base_scan().ranges).all()


@pytest.mark.parametrize("size", [(160, 120), (640, 480)])
@pytest.mark.parametrize("noise_std", [3, 10, 25])
@pytest.mark.parametrize("jpeg_quality", [60, 95])
def test_compressed_sensor_noise_is_blank(pipeline, size, noise_std, jpeg_quality):
    mosaic = np.random.default_rng(0).normal(40, noise_std, size[::-1]).clip(0).astype(np.uint8)
    pixels = cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2RGB)
    _, data = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, jpeg_quality))
    assert "blank" in scan_frame(pipeline, pixels=cv2.imdecode(data, cv2.IMREAD_COLOR)).fault


@pytest.mark.parametrize("size", [(320, 240), (640, 480)])
def test_fine_carpet_is_not_blank(pipeline, size):
    fibers = np.random.default_rng(0).normal(85, 12, (60, 80, 1)).repeat(3, axis=2)
    assert not scan_frame(pipeline, pixels=cv2.resize(fibers, size).astype(np.uint8)).fault


def test_small_mounting_error_is_corrected_in_the_scans_view(pipeline):
    x, y, height = GEOMETRY.camera_position
    orientation = tuple(GEOMETRY.camera_orientation + np.radians([2, -2, 0]))
    described = replace(
        GEOMETRY, camera_position=(x, y, height + 0.015), camera_orientation=orientation
    )
    for stamp, velocity, pixels in iterate_drive(step_count=20):
        robot = scan_frame(pipeline, stamp, velocity, pixels, described).view.robot
    assert robot.camera_orientation == pytest.approx(GEOMETRY.camera_orientation, abs=0.005)
    assert robot.camera_position == pytest.approx(GEOMETRY.camera_position, abs=0.01)
    pipeline.reset_monitor()
    assert pipeline.geometry == robot
    assert scan_frame(pipeline, 100).view.robot == GEOMETRY


def test_repeated_frame_is_unknown_only_in_motion(pipeline):
    assert not any(scan_frame(pipeline, 0.2 * index).fault for index in range(10))
    faults = [scan_frame(pipeline, 2 + 0.2 * index, (0.3, 0)).fault for index in range(5)]
    assert "frozen" in faults[-1] and "frozen" in scan_frame(pipeline, 4).fault
    assert not scan_frame(pipeline, 5, pixels=render_frame((0.5, 0, 0))).fault


def test_wrong_mounting_is_unknown_until_the_monitor_is_reset(pipeline):
    for stamp, velocity, pixels in iterate_drive(step_count=20):
        scan_frame(pipeline, stamp, velocity, pixels[::-1, ::-1].copy())
    assert "upside down" in scan_frame(pipeline, 100).fault
    pipeline.reset_monitor()
    assert not scan_frame(pipeline, 101).fault


def test_obstacle_is_drawn_at_its_position_on_the_floor(pipeline):
    image = scan_frame(pipeline).draw_image()
    rows = np.flatnonzero((image != FRAME).any(axis=2)[:, CAMERA.width // 2])
    expected_row = CAMERA.cy + CAMERA.fy * np.tan(np.arctan(0.22 / 1) - 0.26)
    assert len(rows) < 8 and rows.mean() == pytest.approx(expected_row, abs=1)
