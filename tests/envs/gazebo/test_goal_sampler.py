import math

import numpy as np
import pytest

from rover_dqn.envs.gazebo.goal_sampler import GoalSampler, SceneGrid
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.primitives import Box
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.errors import SettingsError


def build_room(half_size, *walls):
    """Return a square scene. Each of `walls` is (x, y, half length in x, half length in y)."""

    def build_box(x, y, *half_size, top=1):
        center = np.array([x, y])
        return Box(center=center, half_size=np.array(half_size), top=top, material_index=0)

    return Scene(build_box(0, 0, half_size, half_size, top=0), [build_box(*wall) for wall in walls])


def test_scene_grid_distance_includes_the_detour_around_an_inflated_wall():
    planner = SceneGrid(build_room(3, (0, -1, 0.05, 2)), min_clearance=0.25).planner
    planner.set_goal(np.array([2, -2]))
    direct_distance = planner.get_distance_to_goal(np.array([1, 1]))
    detour_distance = planner.get_distance_to_goal(np.array([-2, -2]))
    assert direct_distance == pytest.approx(math.hypot(1, 3), rel=0.03)
    assert detour_distance == pytest.approx(2 * math.hypot(2, 3.3), rel=0.04)


@pytest.mark.parametrize(("gap_width", "is_traversable"), [(0.35, False), (0.6, True)])
def test_sampled_goals_are_distant_and_reachable(gap_width, is_traversable):
    wall_y = 1.5 + gap_width / 2
    scene = build_room(3, (0, wall_y, 0.05, 1.5), (0, -wall_y, 0.05, 1.5))
    sampler, crossing_count = GoalSampler(1, Robot(), np.random.default_rng(0)), 0
    for _ in range(30):
        start = sampler.sample_start_and_goal(0, scene)[:2]
        [goal] = sampler.update_progress(start[None], np.zeros(1, bool))["goal"]
        assert math.dist(start, goal) >= 2
        assert scene.distance_field.get_distances(goal[None]) >= 0.39
        crossing_count += start[0] * goal[0] < 0
    assert bool(crossing_count) == is_traversable


def test_sampler_rejects_a_world_too_small_for_goals():
    with pytest.raises(SettingsError, match="no two free positions 2 m apart"):
        GoalSampler(1, Robot(), np.random.default_rng(0)).sample_start_and_goal(0, build_room(1))
