"""Sampled sequences, against what the environments logged."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.learning.replay.sequence_buffer import SequenceReplayBuffer
from rover_dqn.learning.torch_utils.devices import CPU
from tests.support import toy_envs


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("sequence_length", "burn_in"), [(4, 2), (2, 0), (3, 3)])
def test_sequences_are_consecutive_steps_of_one_episode(mode, sequence_length, burn_in):
    adapter = AutoresetAdapter(toy_envs.make_step_counter_envs(3, mode))
    rng = np.random.default_rng(0)
    options = ReplayOptions(n_step=3, burn_in=burn_in, sequence_length=sequence_length)
    buffer = SequenceReplayBuffer(adapter.observation_specs, 3, 60, options, CPU, 3)

    def add_steps(steps):
        buffer.add(steps, {"state": steps.observation["observation"], "novelty": 0})

    add_steps(adapter.reset(0))
    for _ in range(150):
        for steps in adapter.step(rng.integers(3, size=3)):
            add_steps(steps)
        batch = buffer.get_batch(buffer.sample_indices(8, rng))
        observations = batch.observation["observation"].numpy().reshape(-1, 8, 3).astype(int)
        transitions = np.stack([batch.action - 1, batch.reward, batch.terminated], axis=2)
        for index, (env_index, episode, start) in enumerate(observations[0]):
            expected = adapter.env.envs[env_index].episodes[episode][start:]
            length = batch.valid_mask[:, index].sum()
            assert length == min(len(expected), sequence_length + 2)
            assert batch.episode_start_mask[index] == (start == 0)
            assert observations[length, index].tolist() == [env_index, episode, start + length]
            np.testing.assert_allclose(transitions[:length, index], expected[:length], 1e-6)
            assert batch.state[index].tolist() == [env_index, episode, start and start - burn_in]
            if start and burn_in:
                burn_in_steps = batch.burn_in["observation"].reshape(burn_in, 8, 3)[:, index, 2]
                assert burn_in_steps.tolist() == list(range(start - burn_in, start))
