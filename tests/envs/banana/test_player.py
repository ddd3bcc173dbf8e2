"""The command line of the built-in player, and its compatibility with the official client."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from rover_dqn import BANANA_ID, VISUAL_BANANA_ID
from rover_dqn.envs.banana import player
from tests.support.unity_players import OFFICIAL_PYTHON, open_unity_env, write_player_script

# The official client listens on every interface, so it runs in a loopback-only network namespace.
NETWORK_NAMESPACE_PREFIX = [
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
OFFICIAL_CLIENT_PROGRAM = """
import sys
import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel

build, output_path = sys.argv[1:]
engine_channel = EngineConfigurationChannel()
engine_channel.set_configuration_parameters(time_scale=20)
env = UnityEnvironment(build, seed=3, side_channels=[engine_channel])
env.reset()
[behavior_name], rows = env.behavior_specs, []
for action in [0, 0, 0, 2] * 150:
    env.set_actions(behavior_name, ActionTuple(discrete=np.array([[action]])))
    env.step()
    decision_steps, terminal_steps = env.get_steps(behavior_name)
    steps = terminal_steps if len(terminal_steps) else decision_steps
    rows.append((steps.obs[0][0], steps.reward[0], terminal_steps.interrupted.any()))
env.close()
observations, rewards, interrupted = zip(*rows)
np.savez(output_path, observations=observations, rewards=rewards, interrupted=interrupted)
"""


def can_run_official_client():
    return (
        OFFICIAL_PYTHON.exists()
        and subprocess.run([*NETWORK_NAMESPACE_PREFIX, "true"]).returncode == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--camra"], "unrecognized arguments: --camra"),
        (["--agent", "2"], "unrecognized arguments: --agent 2"),
        (["-batchmode", "extra"], "unrecognized arguments: extra"),
        (["--agents", "0"], "--agents must be at least 1"),
        (["-logFile", "missing/player.log"], "cannot write -logFile"),
    ],
)
def test_player_rejects_invalid_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["player", *arguments])
    monkeypatch.setattr(player, "connect_to_trainer", lambda *_: pytest.fail("the player started"))
    with pytest.raises(SystemExit, match="2"):
        player.main()
    assert message in capsys.readouterr().err


def test_player_accepts_trainer_arguments_and_writes_its_log_file(tmp_path):
    log_path = tmp_path / "Player-0.log"
    build = write_player_script(tmp_path / "player", "1.5.0")
    with open_unity_env(build, graphics=False, arguments=["-logFile", str(log_path)]):
        assert "Reset, at full speed" in log_path.read_text()


@pytest.mark.skipif(
    not can_run_official_client(), reason="needs `make official`, iproute2 and namespaces"
)
@pytest.mark.parametrize("camera", [False, True])
def test_player_serves_complete_episodes_to_the_official_client(camera, tmp_path):
    build = write_player_script(tmp_path / "player.x86_64", "1.5.0", *["--camera"] * camera)
    output_path = tmp_path / "steps.npz"
    command = [OFFICIAL_PYTHON, "-c", OFFICIAL_CLIENT_PROGRAM, build, output_path]
    subprocess.run([*NETWORK_NAMESPACE_PREFIX, *command], check=True)

    reference_env = gymnasium.make_vec(VISUAL_BANANA_ID if camera else BANANA_ID, 1)
    reference_env.reset(seed=3)
    expected_steps = []
    for _ in range(2):
        reference_env.reset()
        expected_steps += [reference_env.step(np.array([action])) for action in [0, 0, 0, 2] * 75]
    observations, rewards, _, truncated, _ = map(np.array, zip(*expected_steps, strict=True))
    with np.load(output_path) as actual:
        actual_observations = actual["observations"]
        if camera:
            actual_observations = (actual_observations.transpose(0, 2, 3, 1) * 255).round()
        np.testing.assert_equal(actual_observations, observations[:, 0])
        np.testing.assert_equal(actual["rewards"], rewards[:, 0])
        np.testing.assert_equal(actual["interrupted"], truncated[:, 0])
