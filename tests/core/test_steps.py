"""Episode returns from step batches."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.steps import EpisodeReturnTracker
from tests.support.toy_envs import make_step_counter_envs


@pytest.mark.parametrize("mode", AutoresetMode)
def test_tracker_sums_each_episode_in_every_autoreset_mode(mode):
    env = make_step_counter_envs(3, mode)
    adapter, tracker = AutoresetAdapter(env), EpisodeReturnTracker(3)
    tracker.update(adapter.reset(0))
    returns = [[], [], []]
    for _ in range(40):
        for batch in adapter.step(np.zeros(3, int)):
            final_returns = tracker.update(batch)[batch.is_last]
            for env_index, value in zip(
                batch.env_indices[batch.is_last], final_returns, strict=True
            ):
                returns[env_index].append(value)
    for actual, single_env in zip(returns, env.envs, strict=True):
        expected = [sum(reward for _, reward, _ in episode) for episode in single_env.episodes]
        assert len(actual) > 2 and actual == pytest.approx(expected[: len(actual)])
