"""Runs on a frozen range estimator, and their policies of format 2."""

import shutil
from contextlib import closing

import numpy as np
import onnx
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.core.spaces import RANGES
from rover_dqn.errors import RoverError, SettingsError
from rover_dqn.learning.agent import Agent
from rover_dqn.perception.range_estimator import SHIPPED_ESTIMATOR
from rover_dqn.policy.frozen import Policy
from rover_dqn.training.run import Runner, train
from rover_dqn.training.run_state import RunState, load_learner_options
from tests.support.paths import ROVER_POLICY

SETTINGS = {
    "env": "rover",
    "num_envs": 2,
    "world": "arenas",
    "rover.arenas": 2,
    "validation.episodes": 0,
}
SETTINGS |= {"learner": {"warmup_steps": 8, "steps_per_update": 4, "batch_size": 8}}


@pytest.fixture(scope="module")
def estimator_model():
    """The contents of an estimator's file other than the shipped one."""
    model = onnx.load(SHIPPED_ESTIMATOR)
    model.doc_string = "fine-tuned"
    return model.SerializeToString()


@pytest.fixture(scope="module")
def run_directory(estimator_model, tmp_path_factory):
    """A run whose `learner.estimator` file no longer exists."""
    directory = tmp_path_factory.mktemp("estimator")
    (estimator_path := directory / SHIPPED_ESTIMATOR.name).write_bytes(estimator_model)
    train(**SETTINGS, **{"learner.estimator": directory}, steps=24, out=directory / "run")
    estimator_path.unlink()
    return directory / "run"


def build_agent(config):
    return Agent(config.make_training_env(), load_learner_options(config), device="cpu")


def test_policy_embeds_its_estimator_and_acts_like_an_agent_initialized_from_it(
    run_directory, estimator_model
):
    policy = Policy.load(run_directory)
    assert policy.read_estimator_model() == estimator_model
    agent = build_agent(resolve_config(SETTINGS | {"init": run_directory, "learner": {}}))
    assert agent.preprocessor.estimator_model == estimator_model
    agent.load_pretrained_weights((run_directory / "policy.onnx").read_bytes())
    adapter, network, is_first = agent.env_adapter, agent.learner.ema_network, np.ones(2, bool)
    with closing(adapter.env):
        agent.ensure_reset()
        for _ in range(5):
            expected = network.compute_q_values(network(agent.replay.get_latest_observations()))
            actual = policy.compute_q_values(adapter.observation, is_first)
            np.testing.assert_allclose(actual, expected, atol=0.02)
            is_first = adapter.autoreset_mask
            agent.step()
    with pytest.raises(RoverError, match=r"images of \(96, 128, 3\), not of \(4, 4, 3\)"):
        policy.act({"image": np.zeros((2, 4, 4, 3), np.uint8)}, is_first)


def test_resumed_run_keeps_its_estimator_and_rejects_another(
    run_directory, estimator_model, tmp_path
):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    config = resolve_config({"resume": True, "out": tmp_path})
    state = Runner(config, config.make_training_env(), None).state
    state.restore()
    assert state.agent.step_count == 24
    assert Policy(state.export_policy()).read_estimator_model() == estimator_model

    shutil.copy(SHIPPED_ESTIMATOR, tmp_path)
    with pytest.raises(RoverError, match="estimator differs"):
        RunState(config, build_agent(config)).restore()


def test_goal_task_takes_only_the_estimator_of_an_exploration_policy(
    run_directory, estimator_model
):
    config = resolve_config({"env": "rover-goal", "init": run_directory, "num_envs": 1})
    agent = build_agent(config)
    agent.load_pretrained_weights(config.init.read_bytes())
    policy = Policy(RunState(config, agent).export_policy())
    assert policy.spec.is_goal_conditioned and policy.read_estimator_model() == estimator_model


def test_q_network_of_format_1_transfers_to_the_shipped_estimator():
    config = resolve_config({"init": ROVER_POLICY, "learner.estimator": "shipped", "num_envs": 1})
    agent = build_agent(config)
    agent.load_pretrained_weights(ROVER_POLICY.read_bytes())
    policy = Policy(RunState(config, agent).export_policy())
    ranges = np.float32([[4] * 24, [0.45] * 12 + [4] * 12, [4] * 12 + [0.45] * 12])
    observation = {RANGES: ranges, "commands": np.zeros((3, 4, 2), np.float32)}
    actions = policy.act(observation, np.ones(3, bool))
    linear, angular = np.array(policy.spec.drive.actions)[actions].T
    assert linear[0] >= 0.4 and angular[1] < 0 < angular[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPole-v1", "learner.estimator": "shipped"}, "is for the rover"),
        ({"env": "rover", "learner.estimator": ROVER_POLICY}, "holds no pretrained estimator"),
    ],
)
def test_unusable_estimator_is_rejected(settings, message):
    with pytest.raises(SettingsError, match=message):
        build_agent(resolve_config(settings))
