import math
import subprocess
import sys
import time
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rover_dqn.errors import SettingsError
from rover_dqn.geometry.se2 import rotate_points, transform_points
from tests.support.rover_envs import (
    FORWARD_ACTION,
    ROTATE_ACTION,
    ROVER_ID,
    find_server_processes,
    open_rover_env,
    requires_xvfb,
)


def test_env_passes_gymnasium_checker():
    with closing(gymnasium.make(ROVER_ID, arenas=1, render_mode="rgb_array").unwrapped) as env:
        check_env(env)


def test_seed_reproduces_results_despite_delays_reopening_and_a_concurrent_env():
    action_batches = np.random.default_rng(0).choice([0, 0, 0, 1, 4], (60, 4))

    def collect_rollout(env, seed, delay_seconds=0.0):
        results = [env.reset(seed=seed)]
        for actions in action_batches:
            time.sleep(delay_seconds)
            results.append(env.step(actions))
        return results

    with open_rover_env(4) as first_env, open_rover_env(4) as second_env:
        expected = collect_rollout(first_env, 1)
        assert any(terminated.any() for _, _, terminated, _, _ in expected[1:])
        np.testing.assert_equal(collect_rollout(second_env, 1, delay_seconds=0.02), expected)
        assert len(find_server_processes()) == 2
        first_env.close()
        assert (collect_rollout(first_env, 2)[0][0]["image"] != expected[0][0]["image"]).any()
        np.testing.assert_equal(collect_rollout(first_env, 1), expected)
    assert not find_server_processes()


@requires_xvfb
def test_poses_frames_and_contacts_stay_valid_over_thousands_of_resets():
    """Episodes are first truncated after one step, and then end in collisions at full speed."""
    with open_rover_env(32, max_episode_steps=1, arenas=64) as env:
        env.reset(seed=3)
        responses, step_simulator = [], env.fleet.simulator.step

        def record_response(request):
            responses.append(step_simulator(request))
            return responses[-1]

        env.fleet.simulator.step = record_response
        reset_mask, reset_count, collision_count, resident_sizes = np.zeros(32, bool), 0, 0, []
        for step_index in range(250):
            env._max_episode_steps = 300 if step_index >= 130 else 1
            observation, _, terminated, truncated, info = env.step(np.full(32, FORWARD_ACTION))
            reset_count += reset_mask.sum()
            collision_count += terminated.sum()
            assert abs(responses[-1].poses[reset_mask, 2:5]).max(initial=0) < 0.003
            assert abs(info["velocity"][reset_mask]).max(initial=0) < 0.003
            assert not observation["commands"][reset_mask].any()
            # The tolerance allows for an obstacle's corner between two points of the footprint.
            assert (info["clearance"][terminated] < 0.04).all()
            assert (info["clearance"][reset_mask] > 0.19).all()
            for rover_index in np.flatnonzero(reset_mask)[:2]:
                arena = env.fleet.scenes[info["arena"][rover_index]]
                assert_frame_shows_floor(observation["image"][rover_index], arena)
            reset_mask = terminated | truncated
            assert abs(info["pose"][:, :2]).max() < 2.9
            if step_index in (50, 249):
                resident_sizes.append(find_server_processes()[0].memory_info().rss)
        assert reset_count > 2000 and collision_count > 100
        assert resident_sizes[1] < resident_sizes[0] * 1.01


def assert_frame_shows_floor(image, arena):
    """Check the pixel just beyond the rover's body against the color of `arena`'s floor."""
    np.testing.assert_allclose(image[31, 32], arena.colors[arena.floor.material_index], atol=6)


@requires_xvfb
def test_camera_and_drive_match_the_reference_rover():
    with open_rover_env(8) as env:
        observation, info = env.reset(seed=4)
        assert env.metadata["drive"]["camera"] == pytest.approx(
            {"horizontal_fov": np.radians(100), "height": 0.22, "pitch": np.radians(15), "ahead": 0}
        )
        # Project each pixel onto the floor. It shows the floor unless an obstacle occludes it.
        row, column = np.mgrid[19:32, 0:64] + 0.5
        camera_down = (row - 24) / 32 * np.tan(np.radians(50))
        left = (32 - column) / 32 * np.tan(np.radians(50))
        camera_rays = np.dstack([np.ones_like(camera_down), camera_down])
        forward, down = np.moveaxis(rotate_points(camera_rays, np.radians(15)), 2, 0)
        floor_points = np.dstack([forward, left]) * (0.22 / down)[..., None]
        ray_samples = floor_points * np.linspace(0, 1, 150)[:, None, None, None]
        rovers = zip(env.fleet.scenes, info["pose"], observation["image"], strict=True)
        for arena, pose, image in rovers:
            distances = arena.compute_signed_distances(transform_points(pose, ray_samples))
            expected_floor_mask = (distances > 0).all(axis=0)
            floor_mask = (abs(image[19:32].astype(int) - image[31, 32]) <= 1).all(axis=2)
            assert (floor_mask == expected_floor_mask).mean() > 0.96

        actions = np.array([FORWARD_ACTION, ROTATE_ACTION] * 4)
        velocities = np.array([env.step(actions)[4]["velocity"] for _ in range(2)])
        expected_velocities = [[[0.4, 0], [0, 1.5]], [[0.5, 0], [0, 1.5]]]
        np.testing.assert_allclose(velocities[:, :2], expected_velocities, atol=0.08)


def test_custom_arguments_apply_and_open_loop_policies_never_succeed():
    arguments = {"image_size": (40, 30), "actions": [(0, 0), (0, 1), (0.2, 1.2)]}
    with open_rover_env(9, reward=lambda info: info["clearance"], **arguments) as env:
        env.reset(seed=5)
        for _ in range(300):
            observation, rewards, _, truncated, info = env.step(np.arange(9) % 3)
        assert observation["image"].shape == (9, 30, 40, 3)
        assert (rewards == info["clearance"])[truncated].all()
        assert truncated[2::3].any() and info["metres"].max() > 10 and not info["clean"].any()
        with pytest.raises(ValueError, match="9 non-negative integers below 3"):
            env.step(np.full(9, -1))


def test_reach_reward_is_rejected_without_goals():
    with pytest.raises(SettingsError, match="needs goals"):
        gymnasium.make_vec(ROVER_ID, reward="reach")


def test_single_goal_env_observes_the_goal():
    with closing(gymnasium.make("rover_dqn/RoverGoal-v0", arenas=1)) as env:
        observation, info = env.reset(seed=0)
        assert observation in env.observation_space and observation["goal"][0] >= 1.99
        assert observation["goal"][0] == pytest.approx(math.dist(info["goal"], info["pose"][:2]))


def test_env_resets_in_a_thread_without_changing_process_state():
    """Notebooks need this. A new interpreter also reveals the side effects of the import."""
    program = """
import os, signal, sys, threading
def get_process_state():
    return dict(os.environ), [signal.getsignal(number) for number in signal.valid_signals()]
initial_state = get_process_state()
import gymnasium
env = gymnasium.make("rover_dqn:rover_dqn/Rover-v0", arenas=1)
thread = threading.Thread(target=env.reset)
thread.start(), thread.join()
assert {"pose", "velocity", "clearance", "contact"} <= env.step(0)[4].keys()
assert get_process_state() == initial_state
assert not {"torch", "rclpy", "gz.sim"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_rover_keeps_rotating_until_a_longer_time_limit():
    with closing(gymnasium.make(ROVER_ID, arenas=1, max_episode_steps=1200)) as env:
        env.reset(seed=0)
        steps = [env.step(ROTATE_ACTION) for _ in range(1200)]
    assert [terminated or truncated for *_, terminated, truncated, _ in steps].index(True) == 1199
    assert min(info["velocity"][1] for *_, info in steps[1:]) > 1.4


def test_stable_baselines3_trains_on_the_single_env():
    sb3 = pytest.importorskip("stable_baselines3")
    with closing(gymnasium.make(ROVER_ID, arenas=2, max_episode_steps=20)) as env:
        model = sb3.DQN("MultiInputPolicy", env, buffer_size=500, learning_starts=50).learn(100)
    assert len(model.ep_info_buffer) >= 5 and model._n_updates


def test_continuous_commands_are_clipped_and_delayed_and_odometry_drifts():
    arguments = {"max_linear_speed": 2, "command_delay": 0.3, "odometry_drift": 0.05}
    with open_rover_env(2, continuous=True, **arguments) as env:
        start_poses = env.reset(seed=4)[1]["pose"]
        steps = [env.step(np.array([(-9, 0), (0, 0)])) for _ in range(3)]
        with pytest.raises(ValueError, match="2 rows of finite"):
            env.step(np.full((2, 2), np.nan))
    speeds = [info["velocity"][:, 0] for *_, info in steps]
    np.testing.assert_allclose(speeds, [(0, 0), (-0.2, 0), (-0.6, 0)], atol=0.03)
    observation, *_, info = steps[-1]
    assert observation["commands"][0, 0].tolist() == [-2, 0]
    actual, measured = (
        math.dist(info[key][0, :2], start_poses[0, :2]) for key in ("pose", "odometry")
    )
    assert abs(measured / actual - 1) == pytest.approx(0.05, abs=0.005)


@requires_xvfb
def test_stopped_rover_reports_zero_velocity():
    arguments = {"world": "dev-rooms", "scene_indices": [0], "renderer": "ogre"}
    with open_rover_env(1, continuous=True, **arguments) as env:
        env.reset(seed=0)
        for angular_speed in (1.5, -1.5) * 5:
            env.step(np.array([(0, angular_speed)]))
            info = [env.step(np.zeros((1, 2)))[4] for _ in range(8)][-1]
            assert abs(info["velocity"]).max() < 0.003
