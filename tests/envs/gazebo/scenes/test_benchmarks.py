"""The frozen scenes and episodes of the goal benchmarks."""

import hashlib
import json

import numpy as np
import pytest

from rover_dqn.envs.gazebo.episode_sampler import EpisodeSampler
from rover_dqn.envs.gazebo.moving_obstacles import MovingObstacles
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.route import Route
from rover_dqn.envs.gazebo.scenes.benchmark.barn import read_barn_layouts
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.errors import SettingsError
from tests.support.paths import SHARED

ROBOT = Robot()
LAYOUT = {"path_length": 10, "blue": [[-4, 5]], "red": [[-1, 7]]}


def sample_episodes(world, rover_count, episode_count, robot=ROBOT, **arguments):
    """Return the scene, the start pose and the goal of each episode, in the scene's frame."""
    rng = np.random.default_rng(0)
    scenes = build_scenes(world, rover_count, 1, robot.height, rng, robot.radius, **arguments)
    sampler, episodes = EpisodeSampler(scenes, rover_count, robot, rng, True, Route()), []
    for rover_index in (index % rover_count for index in range(episode_count)):
        pose = sampler.start_episode(rover_index)
        goal = sampler.goal_sampler.goals[rover_index].copy()
        episodes.append((scenes[sampler.scene_indices[rover_index]], pose, goal))
    return episodes


def compute_checksum(arrays):
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(float)
    return hashlib.sha256((values.round(3) + 0).tobytes()).hexdigest()[:16]


def list_visual_arrays(scene):
    arrays = [scene.light[:3]]
    for texture, faces in scene.build_visual_meshes():
        arrays += [np.asarray(texture)[::8], np.vstack([np.hstack(face) for face in faces])]
    return arrays


def test_room_goals_are_beyond_a_partition_and_match_checksum():
    episodes = sample_episodes("rooms", 4, 20)
    for room, pose, goal in episodes:
        lintels = [primitive for primitive in room.primitives if primitive.bottom == 2]
        axes = [(lintel.center, int(lintel.yaw == 0)) for lintel in lintels]
        assert any((pose[axis] - center[axis]) * (goal - center)[axis] < 0 for center, axis in axes)
    assert (
        compute_checksum(np.append(pose, goal) for _, pose, goal in episodes) == "3565bacda42ab921"
    )


def test_robot_wider_than_the_doorways_gets_a_goal_in_its_room(caplog):
    robot = RoverOptions(world="barn").make_robot()
    robot.footprint = 1.4 * robot.footprint
    [(room, pose, goal)] = sample_episodes("dev-rooms", 1, 1, robot, scene_indices=[0])
    assert (
        not len(room.select_goals(pose, goal[None])) and "in the room of its start" in caplog.text
    )


def test_crowd_episodes_cross_the_hall_and_match_checksum():
    arrays = []
    for hall, pose, goal in sample_episodes("crowd", 4, 4):
        assert pose[0] <= -3.5 and goal[0] >= 3.5
        count, rng = RoverOptions(world="crowd").pedestrians, np.random.default_rng(0)
        obstacles = MovingObstacles(hall, count, pose[:2] + ROBOT.footprint, rng)
        for _ in range(50):
            obstacles.step(0.2)
        assert len(obstacles.poses) == 6
        arrays += [pose, goal, obstacles.poses, *list_visual_arrays(hall)]
    assert compute_checksum(arrays) == "86c832fb26944c7e"


@pytest.mark.skipif(not (SHARED / "barn").is_dir(), reason="needs BARN's worlds")
def test_barn_test_worlds_match_checksum():
    path = SHARED / "barn/test.json"
    scenes = build_scenes("barn", 1, 1, 0.4, np.random.default_rng(0), barn_file=path)
    arrays = [[primitive.center for primitive in scene.primitives] for scene in scenes]
    arrays += [[scene.reference_path_length for scene in scenes], *list_visual_arrays(scenes[0])]
    assert (len(scenes), compute_checksum(arrays)) == (50, "da2d43d15e03bdc2")


@pytest.mark.parametrize("rover_count", [1, 2, 4])
def test_barn_episodes_cycle_through_the_worlds_and_repeats_are_perturbed(tmp_path, rover_count):
    path = tmp_path / "worlds.json"
    layouts = {str(index): LAYOUT | {"path_length": 10 + index} for index in range(3)}
    path.write_text(json.dumps(layouts), "utf-8-sig")
    episodes = sample_episodes("barn", rover_count, 6, barn_file=path)
    assert [scene.reference_path_length for scene, *_ in episodes] == [10, 11, 12] * 2
    for index, (scene, pose, goal) in enumerate(episodes):
        offset = abs(pose + scene.origin - (-2.25, 3, np.pi / 2)).max()
        assert offset < 1e-9 if index < 3 else 0.001 < offset <= 0.1
        assert (goal + scene.origin[:2]).tolist() == [-2.25, 13]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<sdf/>", "Expecting value"),
        ("{}", "at least 1 item"),
        (json.dumps({"7": LAYOUT | {"red": [[99, 0]]}}), "7: red: 0: 0: .*less than"),
        (json.dumps({"7": {"blue": [], "red": []}}), "7: path_length: Field required"),
    ],
)
def test_malformed_barn_file_is_rejected(tmp_path, text, message):
    (tmp_path / "worlds.json").write_text(text)
    with pytest.raises(SettingsError, match=f"{message}.*Give a JSON object"):
        read_barn_layouts(tmp_path / "worlds.json")


@pytest.mark.parametrize(
    ("world", "arguments", "message"),
    [
        ("barn", {}, "barn_file: FILE"),
        ("dev-rooms", {"scene_indices": [20]}, "Use 0 to 19"),
        ("dev-rooms", {"scene_indices": [4, 5]}, "different lights"),
    ],
)
def test_impossible_scene_selection_is_rejected(world, arguments, message):
    with pytest.raises(SettingsError, match=message):
        sample_episodes(world, 1, 1, **arguments)
