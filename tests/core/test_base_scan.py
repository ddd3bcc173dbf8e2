import numpy as np
import pytest

from rover_dqn.core.base_scan import convert_to_base_scan
from rover_dqn.core.range_scan import RangeScan

BEARINGS = np.linspace(-0.9, 0.9, 56)
ORIGINS = [(0, 0), (0.3, 0), (-0.2, 0), (0.1, 0.08)]


def convert_ranges(origin, ranges):
    scan = RangeScan(origin, BEARINGS, ranges, np.zeros(56), 4.0)
    return scan, convert_to_base_scan(scan, np.full(56, 0.1))


def test_camera_above_the_origin_keeps_its_beams():
    ranges = np.random.default_rng(0).choice([0.5, 2, np.inf, np.nan], 56)
    _, base_scan = convert_ranges((0, 0), ranges)
    np.testing.assert_allclose(base_scan.ranges, ranges.repeat(2))
    np.testing.assert_allclose(base_scan.angles.reshape(56, 2).mean(axis=1), BEARINGS, atol=1e-4)


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("normal_angle", [0, 0.4])
def test_wall_has_no_gaps_and_the_right_distance(origin, normal_angle):
    camera_distance = 0.7 - np.dot(origin, (np.cos(normal_angle), np.sin(normal_angle)))
    _, (angles, ranges, _) = convert_ranges(
        origin, camera_distance / np.cos(BEARINGS - normal_angle)
    )
    indices = np.flatnonzero(np.isfinite(ranges))
    assert len(indices) > 40 and (np.diff(indices) == 1).all()
    np.testing.assert_allclose((ranges * np.cos(angles - normal_angle))[indices], 0.7, rtol=0.08)


@pytest.mark.parametrize("origin", ORIGINS)
def test_no_obstacle_is_lost_or_invented_and_the_angles_are_constant(origin):
    rng = np.random.default_rng(1)
    _, free_scan = convert_ranges(origin, np.full(56, np.inf))
    assert np.isposinf(free_scan.ranges[abs(free_scan.angles) < 0.75]).all()
    for _ in range(50):
        ranges = np.where(rng.random(56) < 0.2, rng.uniform(0.3, 3.5, 56), np.inf)
        scan, base_scan = convert_ranges(origin, ranges)
        np.testing.assert_array_equal(base_scan.angles, free_scan.angles)
        points = scan.compute_points()[np.isfinite(ranges)] @ (1, 1j)
        for point in points:
            nearby_mask = abs(base_scan.angles - np.angle(point)) < 0.025
            assert np.nanmin(base_scan.ranges[nearby_mask]) <= abs(point) + 0.01
        mask = np.isfinite(base_scan.ranges)
        base_points = base_scan.ranges[mask] * np.exp(1j * base_scan.angles[mask])
        assert (abs(base_points[:, None] - points).min(axis=1) < 0.1).all()


def test_unknown_scan_stays_unknown():
    assert np.isnan(convert_ranges((0.1, 0), np.full(56, np.nan))[1].ranges).all()
