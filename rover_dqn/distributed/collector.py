"""The interface of an actor pool, and the collector that reads from one. Neither imports Ray."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event
from typing import Any

from rover_dqn.core.steps import TaskSpec
from rover_dqn.distributed.actor import RolloutFragment
from rover_dqn.errors import ShutdownRequestedError
from rover_dqn.learning.collectors.base import BaseCollector
from rover_dqn.learning.factory import AgentComponents
from rover_dqn.learning.replay.buffer import ReplayBuffer
from rover_dqn.learning.torch_utils.weights import get_state_arrays

POLL_INTERVAL_SECONDS = 0.2
CLOSE_TIMEOUT_SECONDS = 5

# Fragments are read-only views of Ray's shared memory, and the replay buffer only reads them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module="rover_dqn")


class BaseActorPool(ABC):
    """An `ExperienceSource`. Once `stop_event` is set, waiting raises `ShutdownRequestedError`."""

    task_spec: TaskSpec  # Its env_count is the total of all actors.

    def __init__(self, actor_count: int, stop_event: Event) -> None:
        self.actor_count, self._stop_event = actor_count, stop_event

    def create_collector(
        self, components: AgentComponents, frame_buffer: ReplayBuffer | None
    ) -> BaseCollector:
        return DistributedCollector(self, components, frame_buffer)

    @abstractmethod
    def request_fragments(self, weights: Mapping[str, Any] | None, run_step_count: int) -> None:
        """Fill every actor's request queue. If `weights` is None, reuse the previous weights."""

    @abstractmethod
    def receive_fragment(self) -> tuple[int, RolloutFragment]:
        """Wait for an actor. Return the index of its first environment, and its next fragment.

        The fragment is empty if the actor has failed.
        """

    @abstractmethod
    def close(self) -> None: ...

    def _check_shutdown(self) -> None:
        if self._stop_event.is_set():
            raise ShutdownRequestedError


class DistributedCollector(BaseCollector):
    """Sends weights to the actors of `pool`, and stores their fragments."""

    def __init__(
        self, pool: BaseActorPool, components: AgentComponents, frame_buffer: ReplayBuffer | None
    ) -> None:
        super().__init__(components, frame_buffer)
        self._pool, self._request_count = pool, 0

    def ensure_reset(self) -> None:
        """Keep every actor collecting. The actors reset their own environments."""
        weights = None
        # Copying the weights is expensive, so it is done once for every actor_count requests.
        if self._request_count % self._pool.actor_count == 0:
            weights = get_state_arrays(self._components.get_inference_modules())
        self._request_count += 1
        self._pool.request_fragments(weights, self.step_count)

    @contextmanager
    def collect_concurrently(self) -> Iterator[int]:
        env_offset, fragment = self._pool.receive_fragment()
        for item in fragment.items:
            self._store_item(item.shift_env_indices(env_offset))
        yield fragment.step_count
        self.step_count += fragment.step_count
