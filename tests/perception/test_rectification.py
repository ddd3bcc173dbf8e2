import math

import numpy as np
import pytest

from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.calibration import CameraCalibration
from rover_dqn.perception.rectification import Rectifier

VIEW = CameraIntrinsics.from_horizontal_fov(math.radians(100), 64, 48)


def build_calibration(width=640, height=480, fx=200, fy=None, cx=None, cy=None, **fields):
    k = (fx, 0, cx or (width - 1) / 2, 0, fy or fx, cy or (height - 1) / 2, 0, 0, 1)
    return CameraCalibration(width, height, k, **fields)


def render_directions(width, height, k, undistort_radius=lambda radius: radius):
    """Return a float frame in which each pixel holds the x and y slopes of its ray."""
    y, x = np.mgrid[:height, :width]
    distorted = np.dstack([(x - k[2]) / k[0], (y - k[5]) / k[4]])
    radius = np.linalg.norm(distorted, axis=2, keepdims=True).clip(1e-9)
    return np.float32(distorted * undistort_radius(radius) / radius)


def assert_gives_view(calibration, frame, is_rectified=False):
    camera = calibration.compute_intrinsics(frame.shape[1], frame.shape[0], is_rectified)
    expected = render_directions(64, 48, VIEW.matrix.ravel())
    np.testing.assert_allclose(Rectifier(camera, VIEW)(frame), expected, atol=0.1 / VIEW.fx)


@pytest.mark.parametrize(
    "camera",
    [(640, 480, 268.5), (1280, 720, 370), (480, 640, 150), (800, 400, 280, 190, 420, 185)],
    ids=["same view", "wider", "portrait", "off-center with non-square pixels"],
)
def test_pinhole_camera_gives_the_policys_view(camera):
    calibration = build_calibration(*camera)
    assert_gives_view(calibration, render_directions(*camera[:2], calibration.k))


def test_frame_of_the_policys_own_camera_is_unchanged():
    frame = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    np.testing.assert_array_equal(Rectifier(VIEW, VIEW)(frame), frame)


@pytest.mark.parametrize(
    ("model", "d", "distort_radius"),
    [
        ("plumb_bob", (-0.1, 0.01, 0, 0, 0), lambda r: r * (1 - 0.1 * r**2 + 0.01 * r**4)),
        ("rational_polynomial", (0, 0, 0, 0, 0, 0.05, 0, 0), lambda r: r / (1 + 0.05 * r**2)),
        ("equidistant", (0, 0, 0, 0), np.arctan),
        ("equidistant", (0.1, 0, 0, 0, 0), lambda r: np.arctan(r) + 0.1 * np.arctan(r) ** 3),
    ],
)
def test_raw_frame_is_undistorted_with_k_and_d(model, d, distort_radius):
    calibration, radii = (
        build_calibration(fx=260, d=d, distortion_model=model),
        np.arange(0, 3, 0.001),
    )
    frame = render_directions(
        640, 480, calibration.k, lambda radius: np.interp(radius, distort_radius(radii), radii)
    )
    assert_gives_view(calibration, frame)


def test_rectified_frame_uses_p_alone():
    p = (230, 0, 330, 0, 0, 240, 235, 0, 0, 0, 1, 0)
    calibration = build_calibration(fx=260, p=p, d=(-0.2, 0, 0, 0, 0), distortion_model="plumb_bob")
    frame = render_directions(640, 480, np.reshape(p, (3, 4))[:, :3].ravel())
    assert_gives_view(calibration, frame, is_rectified=True)


def test_region_of_interest_and_binning_give_the_policys_view():
    calibration = build_calibration(1280, 960, 300, roi=(200, 160, 800, 600), binning=(2, 2))
    cropped = render_directions(1280, 960, calibration.k)[160:760, 200:1000]
    assert_gives_view(calibration, cropped.reshape(300, 2, 400, 2, 2).mean(axis=(1, 3)))


@pytest.mark.parametrize(
    ("fields", "size", "message"),
    [
        ({"fx": 320}, (640, 480), "90 degrees wide"),
        ({"width": 1280, "height": 720, "fx": 537}, (1280, 720), "68 degrees high"),
        ({"fx": 268, "roi": (240, 180, 160, 120)}, (160, 120), "33 degrees wide"),
        ({"fx": 100, "roi": (0, 240, 640, 240)}, (640, 240), "holds only 50%"),
        ({}, (160, 120), "describes 640x480 frames, and the frames are 160x120"),
        ({}, (640, 360), "describes 640x480 frames, and the frames are 640x360"),
        ({"fx": 134, "cx": 160, "cy": 120}, (640, 480), "another resolution"),
        ({"fx": 0}, (640, 480), "uncalibrated"),
        ({"fx": math.nan}, (640, 480), "focal lengths"),
        ({"d": (0.1,), "distortion_model": "fov"}, (640, 480), "distortion_model 'fov'"),
        # The polynomial folds back at 42 degrees from the axis.
        ({"d": (-0.4, 0, 0, 0), "distortion_model": "plumb_bob"}, (640, 480), "85 degrees wide"),
    ],
)
def test_inconsistent_or_narrow_camera_is_rejected(fields, size, message):
    with pytest.raises(InvalidFrameError, match=message):
        Rectifier(build_calibration(**fields).compute_intrinsics(*size, is_rectified=False), VIEW)
