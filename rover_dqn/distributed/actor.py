"""An actor, which collects rollout fragments for the learner. It does not depend on Ray."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.steps import TaskSpec
from rover_dqn.learning.collectors.base import CollectedItem
from rover_dqn.learning.collectors.local import LocalCollector
from rover_dqn.learning.exploration.epsilon import ActorRank
from rover_dqn.learning.factory import build_components
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.learning.replay.buffer import compute_min_capacity
from rover_dqn.learning.replay.options import ReplayOptions
from rover_dqn.learning.torch_utils.devices import CPU
from rover_dqn.learning.torch_utils.weights import load_state_arrays
from rover_dqn.utils.allocator import tune_allocator

ROLLOUT_FRAGMENT_LENGTH = 16  # Steps of each environment.


class RolloutFragment(NamedTuple):
    """Is delivered atomically, so an actor that fails leaves no partial step in the replay."""

    step_count: int
    items: list[CollectedItem]


class Actor:
    """Its replay buffer is just large enough to stack frames and compute initial priorities."""

    def __init__(
        self,
        make_env: Callable[[], VectorEnv],
        options: LearnerOptions,
        seed_entropy: tuple[int, ...],
        rank: ActorRank,
    ) -> None:
        tune_allocator()
        torch.set_num_threads(1)
        self._env_adapter = AutoresetAdapter(make_env())
        task_spec, rng = self._env_adapter.task_spec, np.random.default_rng(seed_entropy)
        replay_options = ReplayOptions.from_learner_options(options)
        capacity = compute_min_capacity(replay_options, task_spec.env_count)
        self._components = build_components(task_spec, options, capacity, seed=0, device=CPU)
        self._components.learner.share_online_network()
        self._components.learner.noise_generator.manual_seed(int(rng.integers(2**63)))
        self._pending_items: list[CollectedItem] = []
        self._collector = LocalCollector(
            self._env_adapter,
            self._components,
            frame_buffer=None,
            rng=rng,
            seed_entropy=seed_entropy,
            rank=rank,
            item_callback=self._pending_items.append,
        )

    def get_task_spec(self) -> TaskSpec:
        return self._env_adapter.task_spec

    def collect_fragment(self, weights: Mapping[str, Any], run_step_count: int) -> RolloutFragment:
        """Load `weights` and collect one fragment. `run_step_count` is the learner's step count."""
        load_state_arrays(self._components.get_inference_modules(), weights)
        collector = self._collector
        initial_step_count = collector.step_count
        if not initial_step_count:  # A resumed run must not repeat the seeds of its first part.
            collector.seed_entropy += (run_step_count,)
        for _ in range(ROLLOUT_FRAGMENT_LENGTH):
            collector.ensure_reset()
            collector.collect_step(run_step_count)
        items = self._pending_items.copy()
        self._pending_items.clear()
        collector.episode_returns.clear()  # The learner keeps them.
        return RolloutFragment(collector.step_count - initial_step_count, items)

    def close(self) -> None:
        self._env_adapter.env.close()
