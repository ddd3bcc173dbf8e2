"""Gymnasium tasks of every kind, from their names to their returns."""

import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig, TrainConfig
from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.spaces import ArraySpec, ObservationFlattener
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.baselines import RandomPolicy
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.learning.networks.encoders import build_encoder
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.tasks.base import DEFAULT_EVALUATION_STEP_LIMIT
from rover_dqn.tasks.registry import get_task
from rover_dqn.training.run import train
from tests.support import toy_envs


def evaluate_mean_return(policy, **options):
    settings = {"policy": str(policy), "episodes": 20, **options}
    return run_evaluation(EvaluateConfig.parse_values(settings))["mean_return"]


@pytest.mark.parametrize(
    ("env", "steps", "min_return"),
    [("CartPole-v1", 40_000, 200), ("LunarLander-v3", 50_000, -50)],  # At random: 22 and -180.
)
def test_default_hyperparameters_learn(env, steps, min_return, tmp_path):
    assert evaluate_mean_return(train(env=env, steps=steps, out=tmp_path)) > min_return


def test_task_with_discrete_observations_is_solved(tmp_path):
    lake = {"env": "FrozenLake-v1", "env_args": {"is_slippery": False}, "learner.gamma": 0.9}
    out = train(**lake, steps=30_000, out=tmp_path)
    assert evaluate_mean_return(out) == 1
    assert evaluate_mean_return(out, epsilon=1) < 0.5


def test_every_subspace_of_a_nested_observation_reaches_the_policy(tmp_path):
    out = train(
        env="tests.support.toy_envs:Quiz-v0",
        steps=8000,
        learner=toy_envs.IMAGE_BANDIT_LEARNER_OPTIONS,
        out=tmp_path,
    )
    assert evaluate_mean_return(out, episodes=64) > 0.95


def test_categories_are_one_hot():
    [spec] = ObservationFlattener(spaces.MultiDiscrete([2, 3], start=[-1, 5])).specs.values()
    encoded = build_encoder(spec, LearnerOptions())(torch.tensor([[-1, 7], [0, 6]]))
    assert encoded.tolist() == [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((20, 24), 1),
        ((4, 20, 24), 4),
        ((20, 24, 4), 4),
        ((2, 20, 24, 3), 6),
        ((8, 8), None),
        ((128,), None),
    ],
)
def test_images_are_found_in_any_layout(shape, channels):
    encoder = build_encoder(ArraySpec(shape, "uint8"), LearnerOptions())
    assert (encoder.layers[0].in_channels if hasattr(encoder, "layers") else None) == channels
    assert encoder(torch.zeros(5, *shape, 1, dtype=torch.uint8)).shape == (5, encoder.output_size)


def test_evaluation_adds_a_time_limit_where_there_is_none():
    env = get_task("CliffWalking-v1").make_evaluation_env(1, {})
    assert (
        evaluate_policy(RandomPolicy([0], 0), env, 1, 0)[0].total_reward
        == -DEFAULT_EVALUATION_STEP_LIMIT
    )


def test_atari_gives_single_frames_unclipped_rewards_and_lost_lives():
    env = resolve_config({"env": "ALE/SpaceInvaders-v5", "num_envs": 1}).make_training_env()
    adapter, rng, batches = AutoresetAdapter(env), np.random.default_rng(0), []
    assert adapter.reset(1).observation["observation"].shape == (1, 84, 84, 1)
    while not (batches and batches[-1].is_last):
        batches += adapter.step(rng.integers(6, size=1))
    assert max(batch.reward for batch in batches) >= 5
    assert [batch.info["lives"] for batch in batches if batch.terminated] == [2, 1, 0]
    assert (np.diff([batch.info["episode_frame_number"][0] for batch in batches[:-1]]) == 4).all()
    assert not adapter.step(np.zeros(1, int))[0].terminated


@pytest.mark.parametrize(
    ("settings", "sticky_probability", "evaluation_frame_limit"),
    [
        ({"env": "ALE/Pong-v5"}, 0.25, 108_000),
        ({"env": "ale/pong-v5"}, 0.25, 108_000),
        ({"env": "PongNoFrameskip-v4"}, 0, 18_000),
        # As in the config.yaml and the policy of a stored run.
        ({"env": "ALE/Pong-v5", "env_args": {"repeat_action_probability": 0.0}}, 0, 18_000),
    ],
)
def test_atari_id_defines_its_protocol(settings, sticky_probability, evaluation_frame_limit):
    config = resolve_config(settings | {"num_envs": 1, "validation.episodes": 1})
    for make_env, frames in [
        (TrainConfig.make_training_env, 108_000),
        (TrainConfig.make_validation_env, evaluation_frame_limit),
    ]:
        arguments = make_env(config).unwrapped.spec.kwargs
        assert arguments["repeat_action_probability"] == sticky_probability
        assert (arguments["max_num_frames_per_episode"], arguments["frameskip"]) == (frames, 4)


def test_unknown_environment_gets_no_unrelated_suggestion():
    with pytest.raises(SettingsError, match=r"'warehouse'\. Atari games"):
        get_task("warehouse").find_env_spec()


def test_atari_trains_and_evaluates_by_the_nature_protocol(tmp_path):
    settings = {"learner.warmup_steps": 200, "validation.episodes": 1, "num_envs": 8}
    out = train(env="PongNoFrameskip-v4", steps=600, out=tmp_path / "run", **settings)
    assert -21 <= evaluate_mean_return(out, episodes=1, video=tmp_path / "episode.mp4") < -15
    # Doing nothing never serves the ball, so only the random actions can end this in time.
    breakout = resolve_config({"env": "BreakoutNoFrameskip-v4", "validation.episodes": 1})
    env = breakout.make_validation_env()
    [episode] = evaluate_policy(
        RandomPolicy([0], 0), env, 1, 0, epsilon=breakout.validation.epsilon
    )
    assert episode.info["lives"] == 0


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Pendulum-v1", "Discrete actions.*DiscretizeAction"),
        ("LunarLander-v2", "Did you mean 'LunarLander-v3'"),
        ("ALE/Pog-v5", "Did you mean 'ALE/Pong-v5'"),
        ("nowhere:Lamp-v0", "Cannot import nowhere.*PYTHONPATH"),
        ("tests.support.toy_envs:Lam-v0", "Did you mean 'Lamp-v0'"),
        ("Pong-v5", "Atari games are named like 'ALE/Pong-v5'"),
    ],
)
def test_unsupported_task_error_names_the_fix(env, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        train(env=env, steps=100, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(mission=spaces.Text(9)), "'mission' is Text.*FilterObservation"),
        (spaces.Discrete(10**12), "categories"),
    ],
)
def test_unsupported_observation_error_names_the_fix(space, message):
    with pytest.raises(SettingsError, match=message):
        ObservationFlattener(space)


@pytest.mark.parametrize(
    ("env", "module", "hint"),
    [("ALE/Pong-v5", "ale_py", "pip install ale-py"), ("LunarLander-v3", "Box2D", "pip install")],
)
def test_missing_optional_dependency_is_named(env, module, hint, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SettingsError, match=hint):
        get_task(env).make_env(1, {})


def test_module_in_the_working_directory_is_found(tmp_path, monkeypatch):
    (tmp_path / "my_task.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'x:Y')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    assert get_task("my_task:Mine-v0").find_env_spec().entry_point == "x:Y"


def test_id_without_a_version_selects_the_latest():
    assert get_task("CartPole").find_env_spec() is gymnasium.spec("CartPole-v1")
