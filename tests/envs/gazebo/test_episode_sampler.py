import numpy as np
import pytest

from rover_dqn.envs.gazebo.episode_sampler import EpisodeSampler
from rover_dqn.envs.gazebo.options import RouteOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.errors import SettingsError
from tests.support.offset_world import CENTER, write_offset_world

ROBOT = Robot()


def create_sampler(scenes, rover_count=1, has_goals=True, **route):
    rng = np.random.default_rng(1)
    return EpisodeSampler(scenes, rover_count, ROBOT, rng, has_goals, Route(**route))


@pytest.fixture(scope="module")
def imported_scenes(tmp_path_factory):
    path = write_offset_world(tmp_path_factory.mktemp("world"))
    return build_scenes(str(path), 1, 1, ROBOT.height, np.random.default_rng(0))


def test_skipped_to_episode_equals_the_sampled_one_in_any_order_of_ends():
    rng, rover_count = np.random.default_rng(0), 3
    scenes = build_scenes("arenas", rover_count, 7, ROBOT.height, rng)
    sampler, counts = create_sampler(scenes, rover_count), np.zeros(rover_count, int)
    for rover_index in [*range(rover_count), *rng.integers(rover_count, size=9).tolist()]:
        pose = sampler.start_episode(rover_index)
        episode_index = counts[rover_index] * rover_count + rover_index
        counts[rover_index] += 1
        scene_index, route = create_sampler(scenes, rover_count).skip_to_episode(episode_index)
        assert scene_index == sampler.scene_indices[rover_index]
        assert route == (tuple(pose), tuple(sampler.goal_sampler.goals[rover_index]))


@pytest.mark.parametrize(
    "route",
    [
        {"start": (9, -6, 1), "goal": (11, -4)},
        {"start": (9, -6.75, 0), "goal": (9, -3.2)},  # Both are beside a wall.
        {"start": (9, -6)},
        {"goal": (11, -4)},
    ],
)
def test_route_is_in_the_coordinates_of_the_world_file(imported_scenes, route):
    sampler = create_sampler(imported_scenes, **route)
    sampler.check_route()
    start = sampler.start_episode(0) + np.append(CENTER, 0)
    actual = {"start": start, "goal": sampler.goal_sampler.goals[0] + CENTER}
    for name, expected in route.items():
        assert actual[name][: len(expected)] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": (0, 0)}, "start=0,0 is outside the world, from 5.75,-8.25 to 14.25,-1.75"),
        ({"start": (10, -5, 0)}, "start=10,-5,0 puts the robot inside an obstacle.*such as 10"),
        ({"start": (7.5, -6.5, 0)}, "inside an obstacle"),  # In a solid that is wider than it.
        ({"start": (9, -6.9, 0)}, "inside an obstacle"),  # Only its center is free.
        ({"goal": (7.5, -6.5)}, "goal=7.5,-6.5 is inside an obstacle"),
        ({"goal": (12.5, -5)}, "goal=12.5,-5 is not reachable from any start"),
        ({"start": (9, -6), "goal": (12.5, -5)}, "not reachable from start=9,-6"),
        ({"start": (9, -6), "goal": (9.1, -6)}, "at least 0.3 m from the start"),
        ({"goal": (11, -4), "has_goals": False}, "shipped-goal"),
    ],
)
def test_impossible_route_is_rejected(imported_scenes, arguments, message):
    with pytest.raises(SettingsError, match=message):
        create_sampler(imported_scenes, **arguments).check_route()


@pytest.mark.parametrize("text", ["-1.5,2", "[-1.5, 2]", " -1.5 2\n", "(-15e-1, +2.0)"])
def test_position_is_parsed_from_each_notation(text):
    assert RouteOptions.parse_values({"start": text}).start == (-1.5, 2)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"start": "1"}, "X,Y or X,Y,YAW"),
        ({"start": "1,2,90"}, "radians, such as 1.57"),
        ({"start": "1,nan"}, "finite"),
        ({"goal": "1,2,3"}, "give X,Y"),
    ],
)
def test_malformed_position_is_rejected(values, message):
    with pytest.raises(SettingsError, match=message):
        RouteOptions.parse_values(values)
