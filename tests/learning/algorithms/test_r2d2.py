"""Priorities, memory and export of Ape-X, R2D2 and Agent57."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import tensor

from rover_dqn.config.agent_presets import AGENT_PRESETS
from rover_dqn.core.spaces import LAST_REWARD
from rover_dqn.errors import RoverError
from rover_dqn.evaluation.rollout import evaluate_policy
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.algorithms.r2d2 import compute_sequence_priorities
from rover_dqn.learning.export import export_policy
from rover_dqn.learning.networks.value_rescaling import invert_rescaling
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.replay.buffer import MIN_PRIORITY
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.spec import PolicySpec
from tests.support import toy_envs

SMALL_OPTIONS = {"hidden": (32,), "warmup_steps": 200, "trace": 8, "burn_in": 4, "target_every": 10}


def train_and_export(agent_name, env_id, update_count):
    """Return the trained agent and its policy."""
    overrides = SMALL_OPTIONS | {"learning_rate": 5e-3, "epsilon_steps": 1000}
    options = LearnerOptions(**AGENT_PRESETS[agent_name] | overrides)
    agent = Agent(gymnasium.make_vec(env_id, 16), options, device="cpu")
    while agent.learner.update_count < update_count:
        agent.step()
    spec = PolicySpec(
        env=env_id,
        env_args={},
        observations=agent.task_spec.observation_specs,
        action_count=2,
        drive=None,
    )
    return agent, Policy(export_policy(agent.learner.export_network, agent.preprocessor, spec))


def test_sequence_priority_mixes_maximum_and_mean_of_valid_errors():
    td_errors, valid_mask = tensor([[1.0], [-3], [50]]), tensor([[True], [True], [False]])
    assert compute_sequence_priorities(td_errors, valid_mask) == pytest.approx(0.9 * 3 + 0.1 * 2)


@pytest.mark.parametrize("agent_name", ["apex", "agent57"])
def test_initial_priorities_equal_actor_td_errors(agent_name):
    overrides = SMALL_OPTIONS | {"warmup_steps": 10_000}
    options = LearnerOptions(**AGENT_PRESETS[agent_name] | overrides)
    agent = Agent(toy_envs.make_step_counter_envs(3), options, device="cpu")
    for _ in range(100):
        agent.step()
    weights = agent.replay.state_dict()["weights"]
    indices = np.flatnonzero(weights > MIN_PRIORITY)
    assert len(indices) > 0.6 * np.count_nonzero(weights)
    priorities = agent.learner.compute_priorities(agent.replay.get_batch(indices))
    np.testing.assert_allclose(weights[indices], priorities**options.priority_alpha, 1e-4)


@pytest.mark.parametrize(
    ("agent_name", "is_recurrent"), [("apex", False), ("r2d2", True), ("agent57", True)]
)
def test_policy_solves_delayed_cue_only_if_recurrent(agent_name, is_recurrent):
    _, policy = train_and_export(agent_name, "Cue-v0", 300)
    episodes = evaluate_policy(policy, gymnasium.make_vec("Cue-v0", 10), 50, 0)
    assert all(episode.total_reward == 1 for episode in episodes) == is_recurrent


@pytest.mark.parametrize("agent_name", ["r2d2", "agent57"])
def test_exported_policy_propagates_state_like_training(agent_name):
    agent, policy = train_and_export(agent_name, "Lamp-v0", 20)
    network, batch = agent.learner.ema_network, agent.env_adapter.reset(1)
    state = torch.zeros(16, network.state_size)
    for _ in range(25):
        agent.replay.add(agent.preprocessor.process_steps(batch), {"state": 0, "novelty": 0})
        state = state * tensor(~batch.is_first[:, None])
        values, state = network(agent.replay.get_latest_observations(), state)
        observation = batch.observation | {LAST_REWARD: batch.last_reward}
        q_values = policy.compute_q_values(observation, batch.is_first)
        np.testing.assert_allclose(q_values, invert_rescaling(values[0, :, 0, 0]), atol=1e-5)
        [batch] = agent.env_adapter.step(q_values.argmax(axis=1))
    with pytest.raises(RoverError, match="last reward"):
        policy.act(batch.observation, batch.is_first)
