"""Rollouts of a policy in a vector environment."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.spaces import ACTION_MASK, LAST_REWARD, Observation
from rover_dqn.core.steps import EpisodeReturnTracker, StepBatch
from rover_dqn.evaluation.metrics import Episode


class ActionSource(Protocol):
    def act(self, observation: Observation, is_first: np.ndarray, /) -> np.ndarray:
        """Return an action for each row. `is_first` is true where an episode starts."""


class RolloutStep(NamedTuple):
    """A batch, and the episodes that end in it. The arrays are indexed by environment."""

    batch: StepBatch
    episode_numbers: np.ndarray  # 0 for an episode that is not one of the requested ones.
    step_counts: np.ndarray
    ended_episodes: list[Episode]


def evaluate_policy(
    policy: ActionSource,
    env: VectorEnv,
    episode_count: int,
    seed: int | None,
    step_callback: Callable[[StepBatch], None] = lambda _: None,
    epsilon: float = 0,
) -> list[Episode]:
    """Run `episode_count` epsilon-greedy episodes, and return them in the order in which they end.

    `step_callback` receives every batch, including that of the reset.
    """
    episodes = []
    for step in iterate_rollout(policy, env, range(1, episode_count + 1), seed, epsilon):
        step_callback(step.batch)
        episodes += step.ended_episodes
    return episodes


def iterate_rollout(
    policy: ActionSource,
    env: VectorEnv,
    episode_numbers: range,
    seed: int | None,
    epsilon: float = 0,
    first_number: int = 1,
) -> Iterator[RolloutStep]:
    """Yield every batch, from that of the reset, until all of `episode_numbers` have ended.

    Episodes are numbered from `first_number`, in round-robin order over the environments. They are
    assigned in advance, because taking the first ones to end would favor short episodes.
    """
    env_count, remaining_count = env.num_envs, len(episode_numbers)
    numbers = first_number + np.arange(env_count) - env_count
    step_counts, return_tracker = np.zeros(env_count, int), EpisodeReturnTracker(env_count)
    start_poses: dict[int, np.ndarray] = {}
    for batch in _iterate_batches(policy, env, seed, epsilon):
        env_indices, started_indices = batch.env_indices, batch.env_indices[batch.is_first]
        return_tracker.update(batch)
        step_counts[env_indices] += 1
        step_counts[started_indices] = 0
        numbers[started_indices] += env_count
        if isinstance(poses := batch.info.get("pose"), np.ndarray):
            start_poses |= {index: poses[index].copy() for index in started_indices.tolist()}
        requested_mask = (numbers >= episode_numbers.start) & (numbers < episode_numbers.stop)
        episodes = [
            Episode(
                total_reward=float(return_tracker.returns[index]),
                info=_copy_info_row(batch.info, index),
                number=int(numbers[index]),
                step_count=int(step_counts[index]),
                start_pose=start_poses.get(index),
            )
            for index in env_indices[batch.is_last & requested_mask[env_indices]].tolist()
        ]
        yield RolloutStep(batch, numbers * requested_mask, step_counts.copy(), episodes)
        remaining_count -= len(episodes)
        if not remaining_count:
            return


def _iterate_batches(
    policy: ActionSource, env: VectorEnv, seed: int | None, epsilon: float
) -> Iterator[StepBatch]:
    """Reset `env`, and then step it with epsilon-greedy actions indefinitely."""
    adapter, rng, env_count = AutoresetAdapter(env), np.random.default_rng(seed), env.num_envs
    is_first, last_rewards = np.ones(env_count, bool), np.zeros(env_count, np.float32)
    # For the steps in which the environment masks no action.
    default_mask = {ACTION_MASK: np.ones((env_count, adapter.action_count), bool)}
    yield adapter.reset(seed)
    while True:
        observation = default_mask | adapter.observation | {LAST_REWARD: last_rewards}
        actions = adapter.apply_epsilon_greedy(policy.act(observation, is_first), epsilon, rng)
        for batch in adapter.step(actions):
            env_indices = batch.env_indices
            is_first[env_indices], last_rewards[env_indices] = batch.is_first, batch.last_reward
            yield batch


def _copy_info_row(info: dict[str, Any], env_index: int) -> dict[str, Any]:
    """Return one environment's values. A view would keep every environment's in memory."""
    return {
        key: values[env_index : env_index + 1].copy()[0]
        for key, values in info.items()
        if isinstance(values, np.ndarray)
    }
