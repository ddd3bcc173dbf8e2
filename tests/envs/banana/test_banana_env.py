"""The Gymnasium interface of the built-in banana world."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rover_dqn import BANANA_ID, VISUAL_BANANA_ID
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.export import export_policy
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.spec import PolicySpec

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


@pytest.mark.parametrize("env_id", [BANANA_ID, VISUAL_BANANA_ID])
def test_env_passes_the_gymnasium_checker(env_id):
    check_env(gymnasium.make(env_id, render_mode="rgb_array").unwrapped)


def test_env_truncates_after_300_steps_and_autoresets():
    env = gymnasium.make_vec(BANANA_ID, 3)
    env.reset(seed=0)
    for step_count in range(1, 603):
        observations, rewards, terminated, truncated, info = env.step(env.action_space.sample())
        assert observations in env.observation_space and abs(info["pose"][:, :2]).max() <= 49
        assert not terminated.any() and truncated.tolist() == [step_count % 301 == 300] * 3
    assert not rewards.any() and not observations[:, -2:].any()


@pytest.mark.parametrize("actions", [[4], [-1], [0.5], [0, 0]])
def test_env_rejects_invalid_actions(actions):
    env = gymnasium.make_vec(BANANA_ID, 1)
    env.reset()
    with pytest.raises(ValueError, match="integers from 0 to 3"):
        env.step(np.array(actions))


def test_env_continues_identically_after_load_state_dict():
    original, restored = (gymnasium.make_vec(BANANA_ID, 8) for _ in range(2))
    original.reset(seed=1)
    restored.load_state_dict(original.state_dict())
    for _ in range(310):
        np.testing.assert_equal(original.step(np.zeros(8, int)), restored.step(np.zeros(8, int)))


@pytest.mark.parametrize("frame_stack", [1, 3])
def test_exported_policy_matches_the_preprocessing_and_history_of_training(frame_stack):
    options = LearnerOptions(
        patches=(7, 21), past_actions=True, frame_stack=frame_stack, epsilon_start=0, epsilon_end=0
    )
    env = gymnasium.make_vec(VISUAL_BANANA_ID, 3, max_episode_steps=12)
    agent = Agent(env, options, device="cpu")
    network, env_adapter = agent.learner.online, agent.env_adapter
    spec = PolicySpec(
        env="", env_args={}, observations=env_adapter.observation_specs, action_count=4, drive=None
    )
    policy = Policy(export_policy(network, agent.preprocessor, spec))
    agent.ensure_reset()
    for step_index in range(30):
        actual = policy.compute_q_values(env_adapter.observation, np.full(3, step_index % 13 == 0))
        expected = network(agent.replay.get_latest_observations()).detach()
        np.testing.assert_allclose(actual, expected, atol=1e-3)
        agent.step()
