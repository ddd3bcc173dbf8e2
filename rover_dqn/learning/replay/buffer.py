"""A prioritized ring buffer of named arrays, in which the environments' rows are interleaved.

An environment's row at time t has the index `t % capacity_per_env * env_count + env_index`.
Observations may be stored on a GPU. The other columns are small and stay on the host, so computing
indices never waits for the device.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rover_dqn.core.spaces import ACTION_MASK, ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.errors import SettingsError
from rover_dqn.learning.replay import indexing, storage
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.learning.replay.sum_tree import SumTree
from rover_dqn.learning.torch_utils.devices import CPU, copy_to_device

MIN_PRIORITY = 1e-6
PRIORITY_BATCH_SIZE = 16  # Rows per environment whose initial priorities are computed together.
_STEP_COLUMN_SPECS = {
    "action": ArraySpec((), "int64"),
    "reward": ArraySpec((), "float32"),
    "terminated": ArraySpec((), "bool"),
    "first": ArraySpec((), "bool"),
}

# Each tensor has shape (batch, *observation shape, frame_stack), oldest frame first. `ACTION_MASK`,
# if present, is that of the newest frame and has no stack axis.
FrameStacks = dict[str, Tensor]


class TransitionBatch(NamedTuple):
    """N-step transitions.

    `discount` multiplies the value of `next_observation`, and is 0 after a termination. `weight`
    holds the importance weights of prioritized sampling.
    """

    observation: FrameStacks
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: FrameStacks
    weight: np.ndarray | None = None


class InitialPriorities(NamedTuple):
    """Priorities of rows that have not been sampled yet.

    `ages` count back from an environment's newest row, so they are valid at any buffer capacity.
    """

    env_indices: np.ndarray
    ages: np.ndarray
    priorities: np.ndarray

    def shift_env_indices(self, offset: int) -> "InitialPriorities":
        return self._replace(env_indices=self.env_indices + offset)


def compute_min_capacity(options: ReplayOptions, env_count: int) -> int:
    """Return the smallest capacity that can stack frames and compute initial priorities."""
    pending_length = options.actor_priorities * (options.lookahead_length + PRIORITY_BATCH_SIZE)
    return (options.history_length + pending_length + 4) * env_count


class ReplayBuffer:
    """Stores each observation once, in its own dtype. Rows that start no step are never sampled.

    `capacity` is in rows, and is rounded up to a multiple of `env_count`. Observations are stored
    on `device` if they fit. `extra_specs` declares more columns, which `add` fills from `extras`.
    The `ACTION_MASK` column is allocated when the first mask arrives. It is all false, which means
    unrestricted, for rows without a mask.
    """

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        env_count: int,
        capacity: int,
        options: ReplayOptions,
        device: torch.device = CPU,
        extra_specs: Mapping[str, ArraySpec] = {},
    ) -> None:
        self.env_count, self._options = env_count, options
        self._capacity_per_env = math.ceil(capacity / env_count)
        self._capacity = self._capacity_per_env * env_count
        if self._capacity < (min_capacity := compute_min_capacity(options, env_count)):
            raise SettingsError(
                f"A replay buffer of {capacity} steps is too small for {env_count} environments: "
                f"learner.replay_size must be at least {min_capacity}."
            )
        self.device = storage.select_storage_device(
            [*observation_specs.values(), *extra_specs.values()], self._capacity, device
        )
        self._observations = {
            key: storage.allocate_storage(spec, self._capacity, self.device)
            for key, spec in observation_specs.items()
        }
        self._columns = {
            name: np.zeros((self._capacity, *spec.shape), spec.dtype)
            for name, spec in {**_STEP_COLUMN_SPECS, **extra_specs}.items()
        }
        # For each environment: the rows written, and those taken for initial priorities.
        self._write_counts, self._prioritized_counts = np.zeros((2, env_count), np.int64)
        self._sum_tree, self._max_weight = SumTree(self._capacity), 1.0

    def __len__(self) -> int:
        return int(np.minimum(self._write_counts, self._capacity_per_env).sum())

    def add(self, batch: StepBatch, extras: Mapping[str, np.ndarray] = {}) -> None:
        """Append one row for each of `batch.env_indices`."""
        times = self._write_counts[batch.env_indices]
        indices = self._compute_indices(times, batch.env_indices)
        device_indices = copy_to_device(indices, self.device)
        for key, array in self._observations.items():
            rows = copy_to_device(batch.observation[key], self.device)
            array.index_copy_(0, device_indices, rows)
        self._allocate_action_masks(batch.observation)
        values = {
            "action": batch.action,
            "reward": batch.reward,
            "terminated": batch.terminated,
            "first": batch.is_first,
            ACTION_MASK: batch.observation.get(ACTION_MASK, False),
            **extras,
        }
        for name, column in self._columns.items():
            column[indices] = values[name]
        self._write_counts[batch.env_indices] += 1
        self._update_sampling_weights(times, batch.env_indices)

    def sample_indices(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample in proportion to priority, which is uniformly until a priority is updated."""
        return self._sum_tree.sample_indices(count, rng)

    def get_batch(self, indices: np.ndarray) -> Any:
        """Return the `TransitionBatch` of the transitions that start at `indices`."""
        columns = self._columns
        final_indices, reward, discount = indexing.compute_n_step_returns(
            indices,
            self._write_counts,
            columns["reward"],
            columns["terminated"],
            columns["first"],
            self._options.n_step,
            float(self._options.gamma),
        )
        return TransitionBatch(
            observation=self.get_frame_stacks(indices),
            action=columns["action"].take(indices + self.env_count, mode="wrap"),
            reward=reward,
            discount=discount,
            next_observation=self.get_frame_stacks(final_indices),
        )

    def get_frame_stacks(self, indices: np.ndarray) -> FrameStacks:
        """Return the stacks whose newest frames are at `indices`."""
        windows = indexing.get_history_indices(
            indices, self.env_count, self._columns["first"], self._options.frame_stack
        )
        stacks = {
            key: storage.gather_stacks(array, windows) for key, array in self._observations.items()
        }
        if ACTION_MASK in self._columns:
            stacks[ACTION_MASK] = torch.from_numpy(self._columns[ACTION_MASK][indices])
        return stacks

    def get_latest_indices(self, env_indices: np.ndarray) -> np.ndarray:
        return self._compute_indices(self._write_counts[env_indices] - 1, env_indices)

    def get_latest_observations(self) -> FrameStacks:
        """Return the current frame stack of every environment."""
        return self.get_frame_stacks(self.get_latest_indices(np.arange(self.env_count)))

    def update_priorities(self, indices: np.ndarray, priorities: np.ndarray) -> None:
        """Set the priorities of `indices`, which must have been sampled since the last `add`."""
        weights = np.fmax(priorities, MIN_PRIORITY) ** self._options.priority_alpha
        self._max_weight = max(self._max_weight, float(weights.max()))
        self._sum_tree.set_weights(indices, weights)

    def compute_importance_weights(self, indices: np.ndarray, beta: float) -> np.ndarray:
        """Return (N * P) ** -beta over its batch maximum, in which N and the total cancel."""
        weights = self._sum_tree.weights[indices]
        return ((weights.min() / weights) ** beta).astype(np.float32)

    def take_unprioritized_indices(self) -> np.ndarray:
        """Return, once each, the indices that need an initial priority and have a full lookahead.

        The result is empty until some environment has `PRIORITY_BATCH_SIZE` such rows.
        """
        ready_counts = (
            self._write_counts - self._options.lookahead_length - self._prioritized_counts
        )
        if ready_counts.max() < PRIORITY_BATCH_SIZE:
            return np.zeros(0, int)
        env_indices, offsets = np.nonzero(np.arange(ready_counts.max()) < ready_counts[:, None])
        times = self._prioritized_counts[env_indices] + offsets
        indices = self._compute_indices(times, env_indices)
        self._prioritized_counts += ready_counts.clip(0)
        return indices[self._sum_tree.weights[indices] > 0]

    def build_initial_priorities(
        self, indices: np.ndarray, priorities: np.ndarray
    ) -> InitialPriorities:
        positions, env_indices = np.divmod(indices, self.env_count)
        ages = (self._write_counts[env_indices] - 1 - positions) % self._capacity_per_env
        return InitialPriorities(env_indices, ages, priorities)

    def apply_initial_priorities(self, initial_priorities: InitialPriorities) -> None:
        env_indices, ages, priorities = initial_priorities
        times = self._write_counts[env_indices] - 1 - ages
        self.update_priorities(self._compute_indices(times, env_indices), priorities)

    def state_dict(self) -> dict[str, Any]:
        """Return the used rows. Observations and columns have shape (time, env_count, ...)."""
        row_count = self._write_counts.max() * self.env_count

        def reshape_by_time(array: np.ndarray) -> np.ndarray:
            return array[:row_count].reshape(-1, self.env_count, *array.shape[1:])

        return {
            "written": self._write_counts,
            "rated": self._prioritized_counts,
            "observations": {
                key: reshape_by_time(array[:row_count].cpu().numpy())
                for key, array in self._observations.items()
            },
            "columns": {name: reshape_by_time(column) for name, column in self._columns.items()},
            "weights": self._sum_tree.weights[:row_count],
            "highest_weight": self._max_weight,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._write_counts[:], self._prioritized_counts[:] = state["written"], state["rated"]
        for key, array in self._observations.items():
            rows = torch.from_numpy(state["observations"][key]).flatten(0, 1)
            array[: len(rows)] = rows
        self._columns.pop(ACTION_MASK, None)
        self._allocate_action_masks(state["columns"])
        for name, column in self._columns.items():
            values = state["columns"][name].reshape(-1, *column.shape[1:])
            column[: len(values)] = values
        self._sum_tree.set_weights(np.arange(len(state["weights"])), state["weights"])
        self._max_weight = state["highest_weight"]

    def _compute_indices(self, times: np.ndarray, env_indices: np.ndarray) -> np.ndarray:
        return times % self._capacity_per_env * self.env_count + env_indices

    def _allocate_action_masks(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add the `ACTION_MASK` column if `arrays` has that key and the column does not exist."""
        if ACTION_MASK in arrays and ACTION_MASK not in self._columns:
            spec = ArraySpec(arrays[ACTION_MASK].shape[-1:], "bool")
            storage.check_host_memory([spec], self._capacity)
            self._columns[ACTION_MASK] = np.zeros((self._capacity, *spec.shape), spec.dtype)

    def _update_sampling_weights(self, times: np.ndarray, env_indices: np.ndarray) -> None:
        """Enable the step that each new row completes, and disable the stack that it overwrites."""
        completed_mask = ~self._columns["first"][self._compute_indices(times, env_indices)]
        previous_indices = self._compute_indices(times - 1, env_indices)
        enabled_mask = completed_mask & self._can_start_sample(previous_indices)
        weight = MIN_PRIORITY if self._options.actor_priorities else self._max_weight
        self._sum_tree.set_weights(previous_indices, enabled_mask * weight)
        oldest_indices = self._compute_indices(times + self._options.history_length, env_indices)
        self._sum_tree.set_weights(oldest_indices, np.zeros(len(times)))

    def _can_start_sample(self, indices: np.ndarray) -> np.ndarray | bool:
        return True
