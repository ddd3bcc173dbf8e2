import math

import numpy as np
import pytest

from rover_dqn.navigation.planner import GeodesicDistanceField

RESOLUTION_METERS = 0.05
ORIGIN = np.array([10.0, -1.0])
GRID_SHAPE = (81, 121)  # x from 10 to 14 m, and y from -1 to 5 m.


def test_distance_is_euclidean_in_free_space():
    planner = GeodesicDistanceField(np.ones(GRID_SHAPE), RESOLUTION_METERS, ORIGIN)
    planner.set_goal(np.array([10.5, 0]))
    assert planner.get_distance_to_goal(np.array([10.5, 4.52])) == pytest.approx(4.52)
    assert planner.get_distance_to_goal(np.array([13.5, 4])) == pytest.approx(5, rel=0.02)


def test_distance_includes_the_detour_around_costly_cells():
    costs = np.ones(GRID_SHAPE)
    costs[39:42, :81] = 100  # A wall at x = 12 m, up to y = 3 m.
    planner = GeodesicDistanceField(costs, RESOLUTION_METERS, ORIGIN)
    planner.set_goal(np.array([11, 0]))
    distance = planner.get_distance_to_goal(np.array([13, 0]))
    assert distance == pytest.approx(2 * math.hypot(1, 3.1), rel=0.04)


def test_nearest_cell_is_clipped_to_the_grid():
    planner = GeodesicDistanceField(np.ones(GRID_SHAPE), RESOLUTION_METERS, ORIGIN)
    assert planner.find_nearest_cell(np.array([10.11, -0.91])) == (2, 2)
    assert planner.find_nearest_cell(np.array([0, 100])) == (0, 120)
