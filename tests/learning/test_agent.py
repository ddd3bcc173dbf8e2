"""The agent's learned values, its exported policy, and its overlap of collection with learning."""

import itertools
import threading

import gymnasium
import numpy as np
import pytest
import torch

from rover_dqn.learning.agent import Agent
from rover_dqn.learning.export import export_policy
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.spec import PolicySpec
from tests.support import toy_envs

FAST_OPTIONS = {"warmup_steps": 100, "batch_size": 32, "steps_per_update": 4, "epsilon_steps": 500}


def train_on_constant_reward(reward=1.0, **overrides):
    """Return the converged Q-values, which should be 5 * reward, and the agent."""
    options = LearnerOptions(**FAST_OPTIONS, **overrides, gamma=0.8, target_every=20, hidden=(32,))
    agent = Agent(gymnasium.make_vec("Forever-v0", 4, reward=reward), options, device="cpu")
    for _ in range(1000):
        agent.step()
    network = agent.learner.ema_network
    return network.compute_q_values(network({"observation": torch.ones(1, 1)})).numpy(), agent


def assert_export_matches_network(agent):
    env_adapter, network = agent.env_adapter, agent.learner.ema_network
    spec = PolicySpec(
        env="", env_args={}, observations=env_adapter.observation_specs, action_count=2, drive=None
    )
    policy, batch = Policy(export_policy(network, agent.preprocessor, spec)), env_adapter.reset(1)
    for _ in range(14):
        agent.replay.add(batch)
        expected = network.compute_q_values(network(agent.replay.get_latest_observations()))
        actual = policy.compute_q_values(batch.observation, batch.is_first)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
        [batch] = env_adapter.step(np.ones(len(batch.is_first), int))


@pytest.mark.parametrize("c51", [False, True])
@pytest.mark.parametrize("n_step", [1, 3])
def test_agent_bootstraps_at_a_time_limit(n_step, c51):
    q_values, _ = train_on_constant_reward(n_step=n_step, c51=c51)
    assert q_values == pytest.approx(5, abs=0.15)


def test_c51_support_adapts_to_the_returns():
    q_values, _ = train_on_constant_reward(-300.0, c51=True)
    assert q_values == pytest.approx(-1500, rel=0.03)


def test_reward_clipping_changes_q_values_but_not_episode_returns():
    q_values, agent = train_on_constant_reward(30.0, clip_rewards=True)
    assert q_values == pytest.approx(5, abs=0.15)
    assert agent.collector.episode_returns[-1] == 150


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=6)), ids=str)
def test_agent_trains_and_exports_with_every_combination_of_extensions(flags):
    *flags, multistep = flags
    overrides = dict(zip(("double", "dueling", "prioritized", "c51", "noisy"), flags, strict=True))
    options = LearnerOptions(**FAST_OPTIONS, **overrides, n_step=1 + 2 * multistep, hidden=(8,))
    agent = Agent(toy_envs.RestorableVectorEnv(), options, device="cpu")
    initial_weights = [weight.clone() for weight in agent.learner.ema_network.parameters()]
    while agent.learner.update_count < 10:
        agent.step()
    assert not any(map(torch.equal, initial_weights, agent.learner.ema_network.parameters()))
    assert (len(set(agent.replay.state_dict()["weights"])) > 2) == options.prioritized
    assert_export_matches_network(agent)


@pytest.mark.parametrize(
    ("env_id", "overrides"),
    [("Quiz-v0", {}), ("Lamp-v0", {"background": True}), ("Lamp-v0", {"edges": True})],
)
def test_exported_policy_stacks_frames_like_the_replay_buffer(env_id, overrides):
    options = LearnerOptions(**toy_envs.IMAGE_BANDIT_LEARNER_OPTIONS, **overrides, frame_stack=3)
    agent = Agent(gymnasium.make_vec(env_id, 3), options, device="cpu")
    while agent.learner.update_count < 10:
        agent.step()
    assert_export_matches_network(agent)


def test_environment_steps_while_the_learner_updates():
    env = gymnasium.make_vec("Forever-v0", 4)
    agent = Agent(env, LearnerOptions(**FAST_OPTIONS))
    while not agent.learner.update_count:
        agent.step()
    barrier = threading.Barrier(2, timeout=10)

    def wrap_with_barrier(function):
        return lambda argument: (barrier.wait(), function(argument))[1]

    env.step = wrap_with_barrier(env.step)
    agent.learner.update_weights = wrap_with_barrier(agent.learner.update_weights)
    agent.step()
    assert agent.learner.update_count == 2 and not barrier.broken
