"""The episodic part of the intrinsic reward."""

import numpy as np
import pytest

from rover_dqn.learning.exploration.episodic_memory import EpisodicMemory, compute_episodic_reward


def test_episodic_reward_is_inverse_square_root_of_kernel_sum():
    distances = np.array([0.005, 0.0081, 0.0083])  # The kernel values are 1, 1/2 and 1/4.
    assert compute_episodic_reward(distances) == pytest.approx(1 / (1.75**0.5 + 0.001))
    assert compute_episodic_reward(np.array([np.inf])) == 1000  # No neighbors.
    assert compute_episodic_reward(np.zeros(65)) == 0  # Above the maximum similarity.


def test_embedding_is_novel_once_per_episode():
    memory, env_indices = EpisodicMemory(1, 1), np.zeros(1, int)

    def run_episode(*embeddings):
        return [
            memory.add_and_compute_rewards(env_indices, embedding, np.array([step == 0]))[0]
            for step, embedding in enumerate(np.float32(embeddings).reshape(-1, 1, 1))
        ]

    np.testing.assert_allclose(run_episode(0, 1, 2, 1, 1), [0, 1, 1, 0.1, 0.1 / 2**0.5], 2e-3)
    assert run_episode(0, 1) == [0, 1]
