"""Collection of experience from a vector environment in this process."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from rover_dqn.core.autoreset import AutoresetAdapter
from rover_dqn.core.steps import EpisodeReturnTracker, StepBatch
from rover_dqn.learning.collectors.action_selectors import create_action_selector
from rover_dqn.learning.collectors.base import BaseCollector, CollectedItem, Experience
from rover_dqn.learning.exploration.epsilon import ActorRank, compute_epsilons
from rover_dqn.learning.factory import AgentComponents
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.utils.restart_policy import RestartPolicy
from rover_dqn.utils.seeding import derive_env_seed


class LocalCollector(BaseCollector):
    """Acts epsilon-greedily in `env_adapter`.

    The seed of each reset is derived from `seed_entropy` and the step count. `item_callback`
    receives each item that is stored.
    """

    def __init__(
        self,
        env_adapter: AutoresetAdapter,
        components: AgentComponents,
        frame_buffer: ReplayBuffer | None,
        rng: np.random.Generator,
        seed_entropy: tuple[int, ...],
        rank: ActorRank,
        item_callback: Callable[[CollectedItem], None] | None = None,
    ) -> None:
        super().__init__(components, frame_buffer)
        self._env_adapter, self._env_count = env_adapter, env_adapter.env.num_envs
        self._rng, self._rank, self._item_callback = rng, rank, item_callback
        self.seed_entropy = seed_entropy
        self.action_selector = create_action_selector(
            components.learner, components.options, self._env_count, rng
        )
        self._step_executor = ThreadPoolExecutor(1)
        self._restart_policy = RestartPolicy()
        self._return_tracker = EpisodeReturnTracker(self._env_count)

    def ensure_reset(self) -> None:
        """Reset at the start, after a simulator crash, and every `new_worlds_every` steps."""
        interval = self._components.options.new_worlds_every
        is_due = interval and self.step_count and self.step_count % interval < self._env_count
        self._restart_policy.reset_required |= bool(is_due or not self._env_adapter.observation)
        while self._restart_policy.reset_required:
            with self._restart_policy.catch_simulator_crash():
                seed = derive_env_seed("training", *self.seed_entropy, self.step_count)
                self._record_batch(self._env_adapter.reset(seed))

    @contextmanager
    def collect_concurrently(self) -> Iterator[int]:
        """Step every environment once, in another thread, while the `with` body runs.

        The actions are selected before the body and the results are stored after it, so acting
        lags learning by exactly one step, and thread timing cannot change a run.
        """
        actions = self._select_actions(self.step_count)
        step_future = self._step_executor.submit(self._env_adapter.step, actions)
        yield len(actions)
        with self._restart_policy.catch_simulator_crash():
            self._record_step(step_future.result())

    def collect_step(self, run_step_count: int) -> None:
        """Step every environment once, in this thread, with the epsilons of `run_step_count`."""
        self._record_step(self._env_adapter.step(self._select_actions(run_step_count)))

    def _select_actions(self, run_step_count: int) -> np.ndarray:
        options, replay = self._components.options, self._components.replay
        epsilons = compute_epsilons(options, run_step_count, self._env_count, self._rank)
        actions = self.action_selector.select_greedy_actions(replay.get_latest_observations())
        return self._env_adapter.apply_epsilon_greedy(actions, epsilons, self._rng)

    def _record_step(self, batches: list[StepBatch]) -> None:
        for batch in batches:
            self._record_batch(batch)
        self.step_count += self._env_count
        if self._components.options.actor_priorities:
            self._record_initial_priorities()

    def _record_batch(self, batch: StepBatch) -> None:
        returns, successes = self._return_tracker.update(batch), batch.episode_successes
        if self._components.options.clip_rewards:
            batch = batch._replace(reward=batch.reward.clip(-1, 1))
        preprocessor = self._components.preprocessor
        estimator = preprocessor.range_estimator
        range_samples = estimator.extract_training_samples(batch) if estimator else None
        # `info` is not stored, and can be large to send from an actor.
        batch = preprocessor.process_steps(batch)._replace(info={})
        extras = self.action_selector.compute_extras(batch, returns)
        self._store_item(
            Experience(batch, extras, range_samples, returns[batch.is_last], successes)
        )

    def _record_initial_priorities(self) -> None:
        learner, replay = self._components.learner, self._components.replay
        if len(indices := replay.take_unprioritized_indices()):
            priorities = learner.compute_priorities(replay.get_batch(indices))
            self._store_item(replay.build_initial_priorities(indices, priorities))

    def _store_item(self, item: CollectedItem) -> None:
        super()._store_item(item)
        if self._item_callback:
            self._item_callback(item)

    def state_dict(self) -> dict[str, Any]:
        env = self._env_adapter.env
        return super().state_dict() | {
            "returns": self._return_tracker.returns,
            "observation": self._env_adapter.observation,
            "ended": self._env_adapter.autoreset_mask,
            "env": env.state_dict() if hasattr(env, "state_dict") else None,
            "recall": self.action_selector.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], continue_episodes: bool) -> None:
        super().load_state_dict(state, continue_episodes)
        self.action_selector.load_state_dict(state["recall"])
        env = self._env_adapter.env
        if continue_episodes and state["env"] is not None and hasattr(env, "load_state_dict"):
            env.load_state_dict(state["env"])
            self._return_tracker.returns[:] = state["returns"]
            self._env_adapter.observation = state["observation"]
            self._env_adapter.autoreset_mask = state["ended"]
