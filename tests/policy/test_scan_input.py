"""The projection of a range scan onto a policy's beams."""

import numpy as np
import pytest

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.core.robot_spec import CameraSpec
from rover_dqn.geometry.camera import compute_ground_rays
from rover_dqn.policy.scan_input import BEAM_COUNT, project_scans

CAMERA = CameraSpec(horizontal_fov=1.745, height=0.22, pitch=0.26)
RAY_ORIGIN, RAY_DIRECTIONS = compute_ground_rays(BEAM_COUNT, **CAMERA.model_dump())
BEARINGS = np.radians(np.linspace(-55, 55, 56))


def project_ranges(ranges, origin=(0, 0), bearings=BEARINGS):
    return project_scans([RangeScan(origin, bearings, ranges, ranges, 4)], CAMERA)[0]


@pytest.mark.parametrize("camera_x", [-0.1, 0, 0.15])
def test_wall_ahead_has_its_distance_from_the_axle_in_every_beam(camera_x):
    ranges = (1 - camera_x) / np.cos(BEARINGS)
    np.testing.assert_allclose(project_ranges(ranges, (camera_x, 0)), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_single_point_appears_in_the_beam_that_contains_it(seed):
    rng, ranges = np.random.default_rng(seed), np.full(len(BEARINGS), np.inf)
    index, origin = rng.integers(12, 44), rng.uniform(-0.08, 0.08, 2)
    ranges[index] = rng.uniform(0.8, 2)
    point = origin + ranges[index] * np.array([np.cos(BEARINGS[index]), np.sin(BEARINGS[index])])
    x, y = point - RAY_ORIGIN
    actual = project_ranges(ranges, tuple(origin))
    assert actual[abs(RAY_DIRECTIONS[:, 1] - y / x).argmin()] == pytest.approx(point[0])
    assert np.count_nonzero(actual != 4) <= 2


def test_unknown_and_unscanned_beams_are_blocked():
    ranges = np.where(abs(BEARINGS - 0.5) < 0.1, np.nan, np.inf)
    actual, beam_bearings = project_ranges(ranges), np.arctan(RAY_DIRECTIONS[:, 1])
    assert not actual[abs(beam_bearings - 0.5) < 0.1].any()
    assert (actual[abs(beam_bearings - 0.5) > 0.15] == 4).all()
    narrow = project_ranges(np.full(56, np.inf), bearings=BEARINGS / 2)
    np.testing.assert_array_equal(narrow == 0, abs(beam_bearings) > np.radians(27.5 + 4))
    assert not project_ranges(np.full(56, np.nan)).any()
