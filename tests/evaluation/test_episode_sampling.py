"""The episodes that `evaluate_policy` takes from each environment."""

import gymnasium
import numpy as np

from rover_dqn.evaluation.rollout import evaluate_policy
from tests.support.toy_envs import ConstantRewardEnv


class ConstantPolicy:
    def act(self, observation, first):
        return np.zeros(len(first), int)


def test_evaluation_is_not_biased_toward_short_episodes():
    env_factories = [
        lambda length=length: gymnasium.wrappers.TimeLimit(ConstantRewardEnv(), length)
        for length in (1, 50)
    ]
    for mode in gymnasium.vector.AutoresetMode:
        env = gymnasium.vector.SyncVectorEnv(env_factories, autoreset_mode=mode)
        episodes = evaluate_policy(ConstantPolicy(), env, 5, 0)
        assert sorted(episode.total_reward for episode in episodes) == [1, 1, 1, 50, 50]
