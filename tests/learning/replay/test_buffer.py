"""The replay buffer's transitions, priorities and memory use."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.errors import SettingsError
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.utils import serialization
from tests.support.toy_envs import make_step_counter_envs


def fill_replay_buffer(env, capacity, options, rng):
    """Return a buffer with 150 random steps of each of the three environments of `env`."""
    env_adapter = AutoresetAdapter(env)
    replay = ReplayBuffer(env_adapter.observation_specs, 3, capacity, options)
    replay.add(env_adapter.reset(seed=1))
    for _ in range(150):
        for batch in env_adapter.step(rng.integers(3, size=3)):
            replay.add(batch)
        latest_frames = replay.get_latest_observations()["observation"][..., -1]
        assert (latest_frames == env_adapter.observation["observation"]).all()
    return replay


def make_single_env_buffer(rewards, terminal_steps=(), **options):
    """Return a buffer in which each row's observation is its index."""
    replay = ReplayBuffer({"x": ArraySpec((), "float32")}, 1, 16, ReplayOptions(**options))
    for step, reward in enumerate([0, *rewards]):
        replay.add(make_step_batch(step, reward, terminated=step in terminal_steps))
    return replay


def make_step_batch(step, reward=0, terminated=False):
    return StepBatch(
        env_indices=np.array([0]),
        observation={"x": np.float32([step])},
        action=np.array([0]),
        reward=np.array([reward]),
        terminated=np.array([terminated]),
        is_first=np.array([step == 0]),
        is_last=np.array([False]),
        info={},
    )


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("n_step", "frame_stack"), [(1, 1), (3, 1), (3, 4)])
@pytest.mark.parametrize("capacity", [60, 3000], ids=["wrapped", "partly filled"])
def test_transitions_match_the_environments_logs(mode, n_step, frame_stack, capacity):
    env, rng = make_step_counter_envs(3, mode), np.random.default_rng(0)
    options = ReplayOptions(n_step=n_step, frame_stack=frame_stack, gamma=0.9)
    replay = fill_replay_buffer(env, capacity, options, rng)

    def build_expected_stack(env_index, episode, step):
        return [[env_index, episode, max(step - age, 0)] for age in reversed(range(frame_stack))]

    batch = replay.get_batch(replay.sample_indices(1000, rng))
    stacks = batch.observation["observation"].mT.int()
    next_stacks = batch.next_observation["observation"].mT.int()
    for row, (env_index, episode, step) in enumerate(stacks[:, -1].tolist()):
        logged_steps = env.envs[env_index].episodes[episode][step : step + n_step]
        actions, rewards, terminations = zip(*logged_steps, strict=True)
        assert batch.action[row] - 1 == actions[0]
        expected_reward = sum(0.9**delay * reward for delay, reward in enumerate(rewards))
        assert abs(batch.reward[row] - expected_reward) < 1e-5
        assert abs(batch.discount[row] - (0 if terminations[-1] else 0.9 ** len(rewards))) < 1e-6
        assert stacks[row].tolist() == build_expected_stack(env_index, episode, step)
        next_step = step + len(rewards)
        assert next_stacks[row].tolist() == build_expected_stack(env_index, episode, next_step)
    if capacity == 3000:
        step_count = sum(len(episode) for single_env in env.envs for episode in single_env.episodes)
        assert len(stacks.unique(dim=0)) == step_count


def test_lost_life_ends_the_return_but_not_the_frame_stack():
    replay = make_single_env_buffer([1, 2, 4, 8], [2], n_step=3, gamma=0.5, frame_stack=2)
    batch = replay.get_batch(np.array([0, 2]))
    assert batch.reward.tolist() == [2, 8] and batch.discount.tolist() == [0, 0.25]
    assert batch.observation["x"].tolist() == [[0, 0], [1, 2]]


def test_priorities_determine_sampling_frequencies_and_importance_weights():
    replay, rng = make_single_env_buffer([0, 0, 0, 0], priority_alpha=0.5), np.random.default_rng(0)
    replay.update_priorities(np.arange(3), np.array([4.0, 16, 9]))
    assert np.bincount(replay.sample_indices(1000, rng)).tolist() == [200, 400, 300, 100]
    expected_weights = np.sqrt([1 / 2, 1 / 4, 1 / 3, 1])
    assert replay.compute_importance_weights(np.arange(4), 0.5) == pytest.approx(expected_weights)
    assert replay.compute_importance_weights(np.array([0, 1]), 1).tolist() == [1, 0.5]

    replay.add(make_step_batch(5))
    assert np.bincount(replay.sample_indices(1400, rng)).tolist() == [200, 400, 300, 100, 400]


def test_buffer_stores_each_frame_once_as_bytes():
    specs = {"image": ArraySpec((48, 64, 3), "uint8")}
    replay = ReplayBuffer(specs, 2, 100, ReplayOptions(frame_stack=4))
    observation, false = {"image": np.ones((2, 48, 64, 3), np.uint8)}, np.zeros(2, bool)
    for _ in range(70):
        replay.add(StepBatch(np.arange(2), observation, false, false, false, false, false, {}))
    _, arrays = serialization.flatten_tree(replay.state_dict())
    stored_bytes = sum(array.nbytes for array in arrays.values())
    assert 1 <= stored_bytes / (100 * 48 * 64 * 3) < 1.01


def test_buffer_rejects_a_capacity_that_exceeds_free_memory():
    with pytest.raises(SettingsError, match=r"needs \d+.* GB.*learner.replay_size"):
        ReplayBuffer({"image": ArraySpec((480, 640, 3), "uint8")}, 16, 10**9, ReplayOptions())
