"""Planar transforms."""

import numpy as np

from rover_dqn.geometry.se2 import compute_range_and_bearing, transform_points


def test_transform_points_rotates_then_translates_for_each_pose():
    poses, points = np.array([[1, 2, np.pi / 2], [0, -1, 0]]), np.array([[3, 0], [0, 1]])
    expected = [[[1, 5], [0, 2]], [[3, -1], [0, 0]]]
    np.testing.assert_allclose(transform_points(poses[:, None], points), expected, atol=1e-12)
    np.testing.assert_allclose(transform_points(poses[0], points), expected[0], atol=1e-12)


def test_range_and_bearing_wraps_the_bearing_for_each_pose():
    poses, goals = np.array([[1, 1, np.pi / 2], [1, 1, -3]]), np.array([[0, 1], [-2, 5]])
    expected = [[1, np.pi / 2], [5, np.arctan2(4, -3) + 3 - 2 * np.pi]]
    np.testing.assert_allclose(compute_range_and_bearing(poses, goals), expected, 1e-6)
