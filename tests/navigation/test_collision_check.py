from dataclasses import replace

import numpy as np
import pytest

from rover_dqn.navigation.actions import STOP_ACTION
from rover_dqn.navigation.footprint import Footprint, compute_signed_distance
from tests.support.planar_robot import PlanarRobot, build_box


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_allowed_actions_touches_a_known_obstacle(seed):
    rng = np.random.default_rng(seed)
    boxes = [(x, y, x + 0.5, y + 0.3) for x, y in rng.uniform((-2, -3), (4, 3), (14, 2))]
    robot = PlanarRobot(boxes, (-3, 0, 0), delay_steps=seed % 3)
    navigator = robot.navigator
    navigator.speed_limits = np.array([rng.uniform(0.5, 2), 1.5])
    for _ in range(200):
        navigator.observe_scan(robot.measure_scan(), robot.pose, None)
        costmap = navigator.costmap
        window = costmap.get_window(robot.pose[:2] - 4, robot.pose[:2] + 4)
        cells = np.mgrid[window].reshape(2, -1).T
        is_occupied = robot.field.get_distances(costmap.origin + 0.05 * cells) <= 0.03
        costmap.evidence[*cells[is_occupied].T] = 4
        scores = navigator.commands[:, 0] + rng.normal(0, 0.15, len(navigator.commands))
        action = np.where(navigator.check.allowed_mask, scores, -np.inf).argmax()
        robot.apply_command(navigator.select_action(action))
    assert np.hypot(*np.diff(robot.positions, axis=0).T).sum() > 2


def test_robot_reverses_only_over_floor_that_it_has_seen():
    robot = PlanarRobot([], (-2, 0, 0))
    navigator = robot.navigator

    def can_reverse():
        navigator.observe_scan(robot.measure_scan(), robot.pose, None)
        assert navigator.check.allowed_mask[STOP_ACTION]
        return navigator.check.allowed_mask[navigator.commands[:, 0] < 0].any()

    while can_reverse():
        robot.apply_command(navigator.select_action(len(navigator.commands) - 3))
    assert robot.pose[0] > -2.1
    for _ in range(5):
        robot.apply_command((0.5, 0))
        can_reverse()
    robot.apply_command((0, 0))
    assert can_reverse()


def test_signed_distance_is_a_tight_lower_bound_for_a_rectangle():
    footprint = Footprint(build_box(-0.1, -0.2, 0.4, 0.2))
    for point in np.random.default_rng(0).uniform(-1, 1, (300, 2)):
        excess = abs(point - (0.15, 0)) - (0.25, 0.2)
        expected = np.linalg.norm(excess.clip(0)) + min(excess.max(), 0)
        actual = compute_signed_distance(footprint.supports, *point)
        assert expected - 0.02 * abs(expected) - 1e-9 <= actual <= expected + 1e-9
    on_boundary = [
        compute_signed_distance(footprint.supports, *p) for p in footprint.boundary_points
    ]
    np.testing.assert_allclose(on_boundary, 0, atol=1e-9)


@pytest.mark.parametrize(("max_range", "min_speed", "max_speed"), [(4, 2, 2), (0.8, 0.5, 1)])
def test_speed_is_limited_by_the_range_of_the_scan(max_range, min_speed, max_speed):
    robot = PlanarRobot([], (-3, 0, 0))
    navigator, scan = robot.navigator, replace(robot.measure_scan(), max_range=max_range)
    navigator.speed_limits = np.array([2, 1.5])
    navigator.set_command(np.array([2.0, 0]))
    navigator.observe_scan(scan, robot.pose, None)
    assert min_speed <= navigator.commands[:, 0].max() <= max_speed
