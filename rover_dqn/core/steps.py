"""The steps that environments produce, and the description of their task."""

from typing import Any, NamedTuple

import numpy as np

from rover_dqn.core.spaces import ArraySpec, Observation

# The keys of `info`, one for each rover task, that are true after a successful episode.
SUCCESS_KEYS = ("clean", "arrived")


class StepBatch(NamedTuple):
    """The next observation of some environments, with the action and reward that led to it.

    Each array has one row for each element of `env_indices`. An episode's final observation has a
    row, and so has the next episode's first, in which `action` and `reward` are meaningless. A time
    limit is thus a row that is not `terminated`, followed by one that `is_first`.

    `terminated` zeroes the discount. It is also set where `info["life_lost"]` is, although that
    episode continues. `observation` has the key `ACTION_MASK` if `info["action_mask"]` masks an
    action of any environment in this step.
    """

    env_indices: np.ndarray
    observation: Observation
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    is_first: np.ndarray
    is_last: np.ndarray
    info: dict[str, Any]

    @property
    def last_reward(self) -> np.ndarray:
        """`reward` as float32, with 0 in the first row of an episode."""
        return np.where(self.is_first, 0, self.reward).astype(np.float32)

    @property
    def episode_successes(self) -> list[bool]:
        """Whether each episode that ends here succeeded, or nothing if `info` does not say."""
        for key in SUCCESS_KEYS:
            if key in self.info:
                return np.asarray(self.info[key], bool)[self.env_indices[self.is_last]].tolist()
        return []


class TaskSpec(NamedTuple):
    """Everything that a learner needs to know about its environments."""

    observation_specs: dict[str, ArraySpec]
    action_count: int
    env_count: int
    metadata: dict[str, Any]


class EpisodeReturnTracker:
    """The undiscounted return so far of each environment's current episode."""

    def __init__(self, env_count: int) -> None:
        self.returns = np.zeros(env_count)

    def update(self, batch: StepBatch) -> np.ndarray:
        """Add the rewards of `batch`, and return the resulting return for each of its rows."""
        returns = np.where(batch.is_first, 0, self.returns[batch.env_indices] + batch.reward)
        self.returns[batch.env_indices] = returns
        return returns
