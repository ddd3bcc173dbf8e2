"""Replay for recurrent networks: overlapping sequences, with their stored recurrent states."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.learning.replay import indexing
from rover_dqn.learning.replay.buffer import FrameStacks, ReplayBuffer
from rover_dqn.learning.replay.options import ReplayOptions


class SequenceBatch(NamedTuple):
    """Per-step arrays have shape (step, sequence). Frame stacks have those two axes flattened.

    `observation` has one row more than there are steps. `state` is the recurrent state before
    `burn_in`. Where `episode_start_mask` is true, the sequence starts its episode and its burn-in
    is ignored. `novelty` is the episodic intrinsic reward. `intrinsic_loss_indices` selects the
    flattened steps on which the intrinsic reward model is trained.
    """

    state: np.ndarray
    burn_in: FrameStacks | None
    episode_start_mask: np.ndarray
    observation: FrameStacks
    action: np.ndarray
    reward: np.ndarray
    novelty: np.ndarray
    terminated: np.ndarray
    valid_mask: np.ndarray
    weight: np.ndarray | None = None
    intrinsic_loss_indices: np.ndarray | None = None


class SequenceReplayBuffer(ReplayBuffer):
    """`add` needs the extras "novelty" and "state", the recurrent state before the observation."""

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        env_count: int,
        capacity: int,
        options: ReplayOptions,
        device: torch.device,
        state_size: int,
    ) -> None:
        extra_specs = {
            "state": ArraySpec((state_size,), "float16"),
            "novelty": ArraySpec((), "float32"),
            "age": ArraySpec((), "int32"),  # Steps since the start of the episode.
        }
        super().__init__(observation_specs, env_count, capacity, options, device, extra_specs)
        # With this stride, every sequence but the first of an episode has a complete burn-in.
        self._stride = max(options.burn_in, options.sequence_length // 2, 1)

    def add(self, batch: StepBatch, extras: Mapping[str, np.ndarray] = {}) -> None:
        previous_ages = self._columns["age"][self.get_latest_indices(batch.env_indices)]
        super().add(batch, {**extras, "age": np.where(batch.is_first, 0, previous_ages + 1)})

    def get_batch(self, indices: np.ndarray) -> SequenceBatch:
        """Return the sequences that start at `indices`, padded to the length of the longest."""
        options, columns, is_first = self._options, self._columns, self._columns["first"]
        history_indices = indexing.get_history_indices(
            indices, self.env_count, is_first, options.burn_in + 1
        ).T
        row_indices = indexing.get_successor_indices(
            indices, self._write_counts, is_first, options.lookahead_length
        )
        valid_mask = row_indices[1:] != row_indices[:-1]
        step_count = valid_mask.any(axis=1).sum()
        row_indices = row_indices[: step_count + 1]
        has_burn_in = options.burn_in and not is_first[indices].all()
        return SequenceBatch(
            state=columns["state"][history_indices[0]].astype(np.float32),
            burn_in=self.get_frame_stacks(history_indices[:-1].ravel()) if has_burn_in else None,
            episode_start_mask=is_first[indices],
            observation=self.get_frame_stacks(row_indices.ravel()),
            valid_mask=valid_mask[:step_count],
            **{
                name: columns[name][row_indices[1:]]
                for name in ("action", "reward", "novelty", "terminated")
            },
        )

    def _can_start_sample(self, indices: np.ndarray) -> np.ndarray | bool:
        return self._columns["age"][indices] % self._stride == 0
