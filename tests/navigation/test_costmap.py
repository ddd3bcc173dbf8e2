import numpy as np
import pytest

from rover_dqn.core.range_scan import RangeScan
from rover_dqn.navigation.command_history import TICK_SECONDS, CommandHistory
from rover_dqn.navigation.costmap import Costmap
from rover_dqn.navigation.footprint import Footprint
from tests.support.planar_robot import BEARINGS, PlanarRobot, build_box

FOOTPRINT = Footprint(build_box(-0.1, -0.1, 0.1, 0.1))


def add_scans(costmap, count, distance, pose=(0, 0, 0), blind_range=0):
    """Return the obstacles after `count` scans whose middle beams end at `distance`."""
    ranges = np.where(abs(BEARINGS) < 0.1, distance, np.inf)
    scan = RangeScan((0, 0), BEARINGS, ranges, np.full_like(ranges, 0.03), 4)
    for _ in range(count):
        costmap.add_scan(scan, np.array(pose, float), FOOTPRINT, blind_range)
    return costmap.find_obstacles(np.array(pose[:2]), 12)


def test_obstacle_stays_out_of_view_and_while_the_grid_moves():
    costmap = Costmap(np.zeros(2))
    expected = add_scans(costmap, 3, 1.0)
    assert expected[:, 0].min() == pytest.approx(1)
    np.testing.assert_allclose(add_scans(costmap, 200, np.inf, (-5, 4.5, 3)), expected, atol=1e-9)
    assert not len(add_scans(costmap, 1, np.inf, (500, 0, 0)))


def test_obstacle_has_depth_except_in_cells_that_were_free():
    assert np.ptp(add_scans(Costmap(np.zeros(2)), 3, 1.0)[:, 0]) > 0.1
    costmap = Costmap(np.zeros(2))
    add_scans(costmap, 1, np.inf)
    assert np.ptp(add_scans(costmap, 3, 1.0)[:, 0]) < 0.05


def test_free_beams_clear_an_obstacle_but_unknown_and_blind_ones_do_not():
    costmap = Costmap(np.zeros(2))
    add_scans(costmap, 3, 0.5)
    assert len(add_scans(costmap, 8, np.nan))
    assert len(add_scans(costmap, 8, np.inf, blind_range=0.8))
    assert not len(add_scans(costmap, 8, np.inf))


def test_passing_obstacle_is_forgotten_out_of_view():
    costmap = Costmap(np.zeros(2))
    add_scans(costmap, 2, np.inf)
    assert len(add_scans(costmap, 1, 1.5))
    assert not len(add_scans(costmap, 25, np.inf, (0, 0, 3)))


def test_exported_grid_has_the_obstacle_at_its_position():
    robot = PlanarRobot([(1, 1, 2, 1.5)], (0, 0.5, 0.4))
    robot.navigator.observe_scan(robot.measure_scan(), robot.pose, None)
    origin, resolution, occupancy = robot.navigator.export_grid()
    centers = origin + resolution * (np.argwhere(occupancy == 100)[:, ::-1] + 0.5)
    assert len(centers) > 10 and robot.field.get_distances(centers).max() < 0.08
    assert set(np.unique(occupancy)) == {-1, 0, 100}


@pytest.mark.parametrize("delay_steps", [0, 1, 2])
def test_delay_is_estimated_from_the_measured_velocity(delay_steps):
    history = CommandHistory()
    commands = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    for index in range(delay_steps, len(commands)):
        history.command = commands[index]
        history.advance_time(0.2, commands[index - delay_steps])
    assert history.delay_ticks * TICK_SECONDS == pytest.approx(0.2 * delay_steps)
