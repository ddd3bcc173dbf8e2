"""Greedy action selection, and the state that it keeps for each environment during an episode."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from rover_dqn.core.steps import StepBatch
from rover_dqn.learning.algorithms.dqn import DQNLearner
from rover_dqn.learning.algorithms.r2d2 import R2D2Learner
from rover_dqn.learning.exploration.episodic_memory import EpisodicMemory
from rover_dqn.learning.exploration.intrinsic_reward import EMBEDDING_SIZE
from rover_dqn.learning.exploration.meta_controller import SlidingWindowUCB
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.replay.buffer import FrameStacks
from rover_dqn.learning.torch_utils.devices import copy_to_device


class ActionSelector(Protocol):
    def select_greedy_actions(self, stacks: FrameStacks) -> np.ndarray:
        """Return one action for each environment."""

    def compute_extras(self, batch: StepBatch, returns: np.ndarray) -> dict[str, np.ndarray]:
        """Update the episode state from `batch`, and return the extra replay columns of its rows.

        `batch` is preprocessed. `returns` holds each row's episode return so far.
        """

    def state_dict(self) -> dict[str, Any] | None: ...

    def load_state_dict(self, state: Any) -> None: ...


class FeedforwardActionSelector(ActionSelector):
    """Selects actions from the frame stacks alone, and so has no state."""

    def __init__(self, learner: DQNLearner) -> None:
        self._learner = learner

    def select_greedy_actions(self, stacks: FrameStacks) -> np.ndarray:
        return self._learner.select_greedy_actions(stacks)

    def compute_extras(self, batch: StepBatch, returns: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: None) -> None:
        pass


class RecurrentActionSelector(ActionSelector):
    """Keeps each environment's recurrent state and, for Agent57, its policy and episodic memory."""

    def __init__(
        self,
        learner: R2D2Learner,
        options: LearnerOptions,
        env_count: int,
        rng: np.random.Generator,
    ) -> None:
        self._learner, self._rng = learner, rng
        self._recurrent_states = np.zeros((env_count, learner.online.state_size), np.float32)
        self._policy_indices = np.zeros(env_count, int)
        self._bandit = SlidingWindowUCB(
            options.policies, options.bandit_window, options.bandit_epsilon
        )
        self._episodic_memory = EpisodicMemory(
            env_count if learner.intrinsic_reward_model else 1, EMBEDDING_SIZE
        )

    def select_greedy_actions(self, stacks: FrameStacks) -> np.ndarray:
        actions, self._recurrent_states = self._learner.select_greedy_actions(
            stacks, self._recurrent_states, self._policy_indices
        )
        return actions

    @torch.no_grad()
    def compute_extras(self, batch: StepBatch, returns: np.ndarray) -> dict[str, np.ndarray]:
        self._recurrent_states[batch.env_indices[batch.is_first]] = 0
        episodic_rewards = np.zeros(len(batch.env_indices))
        if model := self._learner.intrinsic_reward_model:
            self._update_policy_indices(batch, returns)
            stacks = {
                key: copy_to_device(array, self._learner.device)[..., None]
                for key, array in batch.observation.items()
            }
            episodic_rewards = self._episodic_memory.add_and_compute_rewards(
                batch.env_indices, model.compute_embeddings(stacks).cpu().numpy(), batch.is_first
            )
        states = self._recurrent_states[batch.env_indices].astype(np.float16)
        return {"state": states, "novelty": episodic_rewards}

    def _update_policy_indices(self, batch: StepBatch, returns: np.ndarray) -> None:
        """Report finished episodes to the bandit, and select a policy for each new episode."""
        for row in np.flatnonzero(batch.is_last):
            policy_index = self._policy_indices[batch.env_indices[row]]
            self._bandit.record_return(int(policy_index), float(returns[row]))
        for env_index in batch.env_indices[batch.is_first]:
            self._policy_indices[env_index] = self._bandit.select_arm(self._rng)

    def state_dict(self) -> dict[str, Any]:
        return {
            "bandit": self._bandit.state_dict(),
            "memory": self._episodic_memory.state_dict(),
            "states": self._recurrent_states,
            "policies": self._policy_indices,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._recurrent_states[:], self._policy_indices[:] = state["states"], state["policies"]
        self._bandit.load_state_dict(state["bandit"])
        self._episodic_memory.load_state_dict(state["memory"])


def create_action_selector(
    learner: DQNLearner | R2D2Learner,
    options: LearnerOptions,
    env_count: int,
    rng: np.random.Generator,
) -> ActionSelector:
    if isinstance(learner, R2D2Learner):
        return RecurrentActionSelector(learner, options, env_count, rng)
    return FeedforwardActionSelector(learner)
