"""The agent: a collector, a replay buffer, a learner, and the schedule of updates."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.steps import TaskSpec
from rover_dqn.errors import RoverError
from rover_dqn.learning.algorithms.dqn import DQNLearner
from rover_dqn.learning.collectors.base import BaseCollector, ExperienceSource
from rover_dqn.learning.collectors.local import LocalCollector
from rover_dqn.learning.exploration.epsilon import ActorRank, compute_epsilons
from rover_dqn.learning.factory import build_components
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.range_estimation.trainer import RangeEstimatorTrainer
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.learning.torch_utils.devices import select_device

BACKGROUND_SAMPLE_COUNT = 128
MAX_UPDATES_PER_PRIORITY_REFRESH = 8


class Agent:
    """Learns from a vector environment that it steps itself, or from an `ExperienceSource`.

    `env_adapter` exists only in the first case.
    """

    def __init__(
        self,
        source: VectorEnv | ExperienceSource,
        options: LearnerOptions,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self._options, self._rng = options, np.random.default_rng(seed)
        if isinstance(source, VectorEnv):
            self.env_adapter = AutoresetAdapter(source)
        self._task_source = self.env_adapter if isinstance(source, VectorEnv) else source
        torch_device = select_device(device)
        components = build_components(
            self.task_spec, options, options.replay_size, seed, torch_device
        )
        self.preprocessor = components.preprocessor
        self.learner, self.replay = components.learner, components.replay
        self.range_trainer = frame_buffer = None
        if estimator := self.preprocessor.range_estimator:
            self.range_trainer = RangeEstimatorTrainer(
                estimator, self.task_spec.env_count, options, torch_device
            )
            frame_buffer = self.range_trainer.frame_buffer
        self.collector: BaseCollector = (
            LocalCollector(
                self.env_adapter, components, frame_buffer, self._rng, (seed,), ActorRank()
            )
            if isinstance(source, VectorEnv)
            else source.create_collector(components, frame_buffer)
        )
        self._augmenter = None
        if options.augment:
            # Imported here because nothing else in the agent needs OpenCV or pydantic.
            from rover_dqn.learning.processors.augmentation import Augmenter

            self._augmenter = Augmenter.from_task_spec(
                self.task_spec, self.preprocessor.output_specs, options.frame_stack
            )
        self._pending_updates = 0.0

    @property
    def task_spec(self) -> TaskSpec:
        """Read on each access, because an environment's metadata can change when it starts."""
        return self._task_source.task_spec

    @property
    def step_count(self) -> int:
        return self.collector.step_count

    @property
    def epsilon(self) -> float:
        """The current mean over all environments."""
        env_count = self.replay.env_count
        return float(
            compute_epsilons(self._options, self.step_count, env_count, ActorRank()).mean()
        )

    @property
    def buffers(self) -> dict[str, ReplayBuffer]:
        """The replay buffers, by their keys in the replay file."""
        frame_buffers = {"frames": self.range_trainer.frame_buffer} if self.range_trainer else {}
        return {"replay": self.replay} | frame_buffers

    def load_pretrained_weights(self, policy: bytes) -> None:
        """Initialize every network from the contents of an ONNX policy file."""
        # Imported here because ONNX adds half a second to the start-up time.
        from rover_dqn.learning.export import load_onnx_weights

        learner = self.learner
        load_onnx_weights(policy, learner.export_network, self.preprocessor)
        for network in (learner.target, learner.online):
            network.load_state_dict(learner.ema_network.state_dict())
        if self.range_trainer:
            self.range_trainer.copy_ema_to_online()

    def ensure_reset(self) -> None:
        self.collector.ensure_reset()

    def step(self) -> None:
        """Collect one vector step or one rollout fragment, and run the updates that are due."""
        options = self._options
        self.ensure_reset()
        if options.noisy:  # Reseeding lets one saved random state serve every device.
            self.learner.noise_generator.manual_seed(int(self._rng.integers(2**63)))
        with self.collector.collect_concurrently() as new_step_count:
            if len(self.replay) >= max(options.warmup_steps, 3 * self.replay.env_count):
                self._pending_updates += new_step_count / options.steps_per_update
                self._update_range_estimator(new_step_count)
            update_count, self._pending_updates = divmod(self._pending_updates, 1)
            for remaining_count in range(int(update_count), 0, -MAX_UPDATES_PER_PRIORITY_REFRESH):
                self.run_updates(min(remaining_count, MAX_UPDATES_PER_PRIORITY_REFRESH))

    def run_updates(self, update_count: int) -> None:
        """Run `update_count` gradient steps.

        Priorities are read back once, at the end, so that no update waits for the device.
        """
        options, learner = self._options, self.learner
        if options.background and not learner.update_count:
            learner.fit_background(self.sample_batch(BACKGROUND_SAMPLE_COUNT)[1].observation)
        return_range = self.collector.return_range
        if return_range and return_range.low < return_range.high:
            # Only C51 tracks a return range, and C51 is never recurrent.
            cast(DQNLearner, learner).set_support(return_range.low, return_range.high)
        batch_size = options.sequences if options.recurrent else options.batch_size
        sampled_indices, priorities = [], []
        for _ in range(update_count):
            indices, batch = self.sample_batch(batch_size)
            sampled_indices.append(indices)
            priorities.append(learner.update_weights(batch))
        if options.prioritized:
            self.replay.update_priorities(
                np.concatenate(sampled_indices), torch.cat(priorities).cpu().numpy()
            )

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, Any]:
        """Return replay indices and their batch, weighted and augmented as the options specify."""
        options = self._options
        indices = self.replay.sample_indices(batch_size, self._rng)
        batch = self.replay.get_batch(indices)
        if options.prioritized:
            beta = np.interp(
                self.step_count, [0, options.priority_steps], [options.priority_beta, 1]
            )
            weights = self.replay.compute_importance_weights(indices, float(beta))
            batch = batch._replace(weight=weights)
        if self._augmenter:
            batch = self._augmenter(batch, self.step_count, self._rng)
        return indices, batch

    def check_finite(self) -> None:
        """Raise `RoverError` if a loss or an online weight is infinite or NaN."""
        for trainer in (self.learner, self.range_trainer):
            tensors = (trainer.loss, *trainer.online.parameters()) if trainer else ()
            if not all(tensor.isfinite().all() for tensor in tensors):
                raise RoverError(
                    f"The loss or the weights are no longer finite at step {self.step_count:,}; "
                    "the last good checkpoint is kept. Check the rewards and observations, or "
                    f"decrease learner.learning_rate={self._options.learning_rate:g}."
                )

    def state_dict(self) -> dict[str, Any]:
        """Return everything but `buffers`, which are large and are saved separately."""
        return {
            "rng": self._rng.bit_generator.state,
            "updates_owed": self._pending_updates,
            "collector": self.collector.state_dict(),
            "learner": self.learner.state_dict(),
            "range_learner": self.range_trainer and self.range_trainer.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], continue_episodes: bool) -> None:
        """Restore `state`. Set `continue_episodes` only if `buffers` end at the same step."""
        self._rng.bit_generator.state = state["rng"]
        self._pending_updates = state["updates_owed"]
        self.collector.load_state_dict(state["collector"], continue_episodes)
        self.learner.load_state_dict(state["learner"])
        if self.range_trainer:
            self.range_trainer.load_state_dict(state["range_learner"])

    def _update_range_estimator(self, new_step_count: int) -> None:
        if self.range_trainer:
            interval = self._options.range_steps_per_update
            due_count = int((self.step_count + new_step_count) / interval)
            for _ in range(due_count - int(self.step_count / interval)):
                self.range_trainer.update_weights(self._rng)
