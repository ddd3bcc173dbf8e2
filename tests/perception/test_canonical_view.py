import math

import cv2
import numpy as np
import pytest

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.errors import InvalidFrameError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.geometry.se3 import build_rotation
from rover_dqn.perception.canonical_view import CanonicalView, project_rays

PINHOLE = CameraIntrinsics.from_horizontal_fov(math.radians(70), 320, 240)
CAMERAS = {
    "pinhole": PINHOLE,
    "distorted": PINHOLE._replace(distortion=(-0.2, 0.05, 0.002, -0.001, 0)),
    "fisheye": PINHOLE._replace(fx=130, fy=130, distortion=(0.02, 0.003, 0, 0), is_fisheye=True),
}


def make_robot(height=0.3, orientation=(0, 0.3, 0), footprint=None):
    return RobotGeometry((0, 0, height), orientation, footprint, height, "base_link")


def render_floor_disk(camera, robot, radius):
    """Return a frame whose floor is white within `radius`, by OpenCV's inverse lens model."""
    pixels = np.indices((camera.width, camera.height), float).T.reshape(-1, 1, 2)
    model = cv2.fisheye if camera.is_fisheye else cv2
    coefficients = np.array(camera.distortion or (0.0,) * 4)
    right, down = model.undistortPoints(pixels, camera.matrix, coefficients)[:, 0].T
    x, y, z = build_rotation(*robot.camera_orientation) @ [np.ones_like(right), -right, -down]
    mask = robot.camera_position[2] * np.hypot(x, y) < -z * radius
    return np.uint8(255) * mask.reshape(camera.height, camera.width, 1).repeat(3, axis=2)


@pytest.mark.parametrize("lens", CAMERAS)
@pytest.mark.parametrize("seed", range(3))
def test_a_floor_range_is_one_row_for_any_lens_and_mounting(lens, seed):
    height, roll, pitch, yaw = np.random.default_rng(seed).uniform(
        (0.1, -0.15, 0.1, -0.1), (0.6, 0.15, 0.4, 0.1)
    )
    robot, radius = make_robot(height, (roll, pitch, yaw)), 3 * height
    view = CanonicalView(CAMERAS[lens], robot)
    image = view.resample_frame(render_floor_disk(CAMERAS[lens], robot, radius))
    slopes = -view.compute_rays(view.size)[..., 2]
    checked_mask = view.visible_mask & (abs(slopes - height / radius) > 0.02)
    assert checked_mask.mean() > 0.6
    assert ((image[..., 0] > 127) == (slopes > height / radius))[checked_mask].mean() > 0.998


def test_rays_beyond_a_distortion_polynomials_turning_point_are_invisible():
    camera = PINHOLE._replace(distortion=(-0.3, 0, 0, 0))
    pixels, visible_mask = project_rays(camera, np.array([[0.3, 0, 1], [1.7, 0, 1], [0, 0, -1]]))
    assert 0 < pixels[1, 0] < camera.width
    assert visible_mask.tolist() == [True, False, False]


def test_a_camera_that_looks_down_sees_only_the_nearby_floor():
    view = CanonicalView(PINHOLE, make_robot(0.2, (0, math.radians(35), 0)))
    top_angle = math.radians(35) - math.atan(120 / PINHOLE.fy)
    assert view.visible_ranges[28] == pytest.approx(0.2 / math.tan(top_angle), rel=0.2)


def test_body_ranges_end_at_the_footprint():
    footprint = (0.2, 1), (-0.1, 1), (-0.1, -1), (0.2, -1)
    view = CanonicalView(PINHOLE, make_robot(footprint=footprint))
    assert view.body_ranges == pytest.approx(0.2 / np.cos(view.bearings))


@pytest.mark.parametrize("orientation", [(0, -1.2, 0), (0, 0, math.pi)])
def test_a_camera_that_sees_no_floor_ahead_is_rejected(orientation):
    with pytest.raises(InvalidFrameError, match="does not see the floor"):
        CanonicalView(PINHOLE, make_robot(orientation=orientation))
