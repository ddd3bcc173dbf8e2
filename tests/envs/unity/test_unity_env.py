"""`UnityVectorEnv` and `UnityEnv`, with the built-in world as a player process on each protocol."""

import time
from contextlib import closing

import gymnasium
import numpy as np
import psutil
import pytest

from rover_dqn import BANANA_ID, UNITY_ID, VISUAL_BANANA_ID
from rover_dqn.envs.unity import unity_env
from rover_dqn.errors import RoverError
from tests.support.processes import find_child_processes
from tests.support.unity_players import open_unity_env, write_player_script

PROTOCOLS = ["API-4", "1.5.0"]


def find_players():
    return find_child_processes(psutil.Process(), "banana.player")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("camera", [False, True])
def test_env_matches_the_in_process_world_exactly(protocol, camera, tmp_path):
    flags = ["--agents", 2, *["--camera"] * camera]
    build = write_player_script(tmp_path / "my game/é.x86_64", protocol, *flags)
    reference_env = gymnasium.make_vec(VISUAL_BANANA_ID if camera else BANANA_ID, 2)
    reference_env.reset(seed=5)
    action_sequence = np.random.default_rng(0).choice([0, 0, 0, 2, 3], (310, 2))
    with open_unity_env(build, 2) as env:
        assert env.metadata["world"] == f"the built-in banana world, as a player on {protocol}"
        previous_observations, collected_count = env.reset(seed=5)[0], 0
        np.testing.assert_equal(previous_observations, reference_env.reset()[0])
        for step_count, actions in enumerate(action_sequence, 1):
            observations, rewards, terminated, truncated, info = env.step(actions)
            expected_observations, expected_rewards, *_ = reference_env.step(actions)
            if step_count == 300:
                # API-4 sends no final observation, and the trainer resets the player once more.
                is_api_4 = protocol == "API-4"
                expected_final = previous_observations if is_api_4 else expected_observations
                np.testing.assert_equal(np.stack(info["final_obs"]), expected_final)
                for _ in range(2 if is_api_4 else 1):
                    expected_observations, _ = reference_env.reset()
            np.testing.assert_equal(observations, expected_observations)
            np.testing.assert_equal(rewards, expected_rewards)
            assert truncated.tolist() == [step_count == 300] * 2 and not terminated.any()
            previous_observations = observations
            collected_count += abs(rewards).sum()
    assert collected_count and not find_players()


def test_players_run_concurrently_on_loopback_and_start_again_after_close(tmp_path):
    api_4_build, current_build = (write_player_script(tmp_path / name, name) for name in PROTOCOLS)
    # Other tests may have left connections to Gazebo open.
    initial_connections = set(psutil.Process().net_connections("tcp"))
    with (
        open_unity_env(api_4_build, 9, players=2) as first_env,
        open_unity_env(current_build) as second_env,
    ):
        assert (first_env.num_envs, second_env.num_envs, len(find_players())) == (2, 1, 3)
        connections = set(psutil.Process().net_connections("tcp")) - initial_connections
        addresses = [entry.laddr.ip for entry in connections if entry.status == "LISTEN"]
        assert len(addresses) == 3 and all(ip.endswith("127.0.0.1") for ip in addresses)
        observations = first_env.reset()[0]
        assert not np.array_equal(observations[0], observations[1])
    with closing(gymnasium.make(UNITY_ID, build=api_4_build)) as single_env:
        single_env.reset()
        assert [single_env.step(0)[3] for _ in range(300)] == [False] * 299 + [True]
    assert not find_players()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_real_time_option_sets_the_simulation_speed(protocol, tmp_path):
    build = write_player_script(tmp_path / "player", protocol)
    with open_unity_env(build, real_time=True) as env:
        env.reset()
        start_time = time.monotonic()
        for _ in range(5):
            env.step(np.array([0]))
        assert time.monotonic() - start_time >= 0.5
    with open_unity_env(build) as env:
        find_players()[0].kill()
        with pytest.raises(RoverError, match=r"(?s)exited with status -9.*at full speed"):
            env.step(np.array([0]))


def test_env_rejects_a_camera_without_graphics(tmp_path, monkeypatch):
    build = write_player_script(tmp_path / "player", "1.5.0", "--camera")
    with pytest.raises(RoverError, match="graphics: true"):
        open_unity_env(build, graphics=False)
    monkeypatch.setattr(unity_env, "MAX_BLANK_STEPS", 5)
    with (
        open_unity_env(build, arguments=["-nographics"]) as env,
        pytest.raises(RoverError, match="uniform color"),
    ):
        for _ in range(5):
            env.step(np.array([0]))
    assert not find_players()
