"""Initialization of a training from a policy file (--init)."""

from contextlib import closing

import numpy as np
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.errors import SettingsError
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.export import export_policy
from rover_dqn.policy.frozen import Policy
from tests.support.paths import ROVER_POLICY

SETTINGS = {"init": ROVER_POLICY, "num_envs": 4, "rover.arenas": 4}


def build_agent(overrides):
    config = resolve_config(SETTINGS | overrides)
    return Agent(config.make_training_env(), config.learner_options, device="cpu")


def test_initialized_agent_acts_and_exports_like_source_policy():
    agent, shipped = build_agent({"learner.new_worlds_every": 160}), Policy.load(ROVER_POLICY)
    adapter, network = agent.env_adapter, agent.learner.ema_network
    with closing(adapter.env) as env:
        env._max_episode_steps = 24
        agent.load_pretrained_weights(ROVER_POLICY.read_bytes())
        exported = Policy(export_policy(network, agent.preprocessor, shipped.spec))
        agent.ensure_reset()
        is_first, initial_scenes = np.ones(4, bool), env.fleet.scenes
        for _ in range(40):
            observation = adapter.observation
            expected = shipped.compute_q_values(observation, is_first)
            np.testing.assert_equal(exported.compute_q_values(observation, is_first), expected)
            q_values = network.compute_q_values(network(agent.replay.get_latest_observations()))
            np.testing.assert_allclose(q_values, expected, atol=0.05)
            is_first = adapter.autoreset_mask
            agent.step()
        assert env.fleet.scenes is initial_scenes
        agent.step()
        assert env.fleet.scenes is not initial_scenes


def test_init_loads_same_weights_from_both_initializer_spellings():
    source, destination = build_agent({}), build_agent({})
    source.load_pretrained_weights(ROVER_POLICY.read_bytes())
    spec = Policy.load(ROVER_POLICY).spec
    model_bytes = export_policy(source.learner.export_network, source.preprocessor, spec)
    assert b"digest.finder." in ROVER_POLICY.read_bytes()
    assert b"digest.finder." not in model_bytes
    destination.load_pretrained_weights(model_bytes)
    for name in ("learner", "range_trainer"):
        np.testing.assert_equal(
            getattr(destination, name).state_dict(), getattr(source, name).state_dict()
        )


def test_init_rejects_policy_with_different_network():
    agent = build_agent({"learner.hidden": [8]})
    with pytest.raises(SettingsError, match=r"another network: parameter .* expected \(8, "):
        agent.load_pretrained_weights(ROVER_POLICY.read_bytes())
