"""Storing and counting of experience, whether it was collected in this process or by actors."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from rover_dqn.core.spaces import ACTION_MASK
from rover_dqn.core.steps import StepBatch, TaskSpec
from rover_dqn.learning.algorithms.value_support import ReturnRange
from rover_dqn.learning.factory import AgentComponents
from rover_dqn.learning.replay.buffer import InitialPriorities, ReplayBuffer

SUCCESS_WINDOW_SIZE = 100


class Experience(NamedTuple):
    """One preprocessed `StepBatch`, and the data that is stored with it."""

    batch: StepBatch
    extras: dict[str, np.ndarray]  # Extra replay columns.
    range_samples: dict[str, np.ndarray] | None  # Training data for the range estimator.
    episode_returns: np.ndarray  # Of the episodes that end in `batch`.
    episode_successes: list[bool]  # Of the same, or empty if the task has no such outcome.

    def shift_env_indices(self, offset: int) -> "Experience":
        return self._replace(batch=self.batch._replace(env_indices=self.batch.env_indices + offset))


CollectedItem = Experience | InitialPriorities


class BaseCollector(ABC):
    """Fills `components.replay` and, if there is one, the range estimator's `frame_buffer`."""

    def __init__(self, components: AgentComponents, frame_buffer: ReplayBuffer | None) -> None:
        self._components, self._frame_buffer = components, frame_buffer
        self.step_count = self.episode_count = 0
        self.episode_returns: list[float] = []
        self.recent_successes: deque[bool] = deque(maxlen=SUCCESS_WINDOW_SIZE)
        self.has_action_masks = False  # Whether the environment has ever masked an action.
        self.return_range = None
        options = components.options
        if options.c51 and not options.support:
            self.return_range = ReturnRange(components.replay.env_count, options.gamma)

    @abstractmethod
    def ensure_reset(self) -> None:
        """Make sure that every environment has an episode in progress."""

    @abstractmethod
    def collect_concurrently(self) -> AbstractContextManager[int]:
        """Collect while the `with` body runs. Yield the amount by which `step_count` will grow."""

    def _store_item(self, item: CollectedItem) -> None:
        replay = self._components.replay
        if isinstance(item, InitialPriorities):
            replay.apply_initial_priorities(item)
            return
        self.episode_returns.extend(item.episode_returns.tolist())
        self.recent_successes.extend(item.episode_successes)
        self.episode_count += len(item.episode_returns)
        self.has_action_masks |= ACTION_MASK in item.batch.observation
        replay.add(item.batch, item.extras)
        if self._frame_buffer is not None and item.range_samples:
            self._frame_buffer.add(item.batch._replace(observation=item.range_samples))
        if self.return_range:
            self.return_range.add_steps(item.batch)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.step_count,
            "episodes": self.episode_count,
            "scores": np.array(self.episode_returns),
            "has_action_masks": self.has_action_masks,
            "return_range": self.return_range and self.return_range.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], continue_episodes: bool) -> None:
        self.step_count, self.episode_count = state["steps"], state["episodes"]
        self.episode_returns = state["scores"].tolist()
        self.has_action_masks = state["has_action_masks"]
        if self.return_range:
            self.return_range.load_state_dict(state["return_range"])


SUCCESS_WINDOW_SIZE = 100


class ExperienceSource(Protocol):
    """Environments that run outside the agent's process, such as those of an actor pool."""

    task_spec: TaskSpec

    def create_collector(
        self, components: AgentComponents, frame_buffer: ReplayBuffer | None
    ) -> BaseCollector: ...
