"""A pool of Ray actors, which replaces those that fail."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from threading import Event
from typing import Any

import ray
from gymnasium.vector import VectorEnv

from rover_dqn.core.steps import TaskSpec
from rover_dqn.distributed.actor import Actor, RolloutFragment
from rover_dqn.distributed.collector import (
    CLOSE_TIMEOUT_SECONDS,
    POLL_INTERVAL_SECONDS,
    BaseActorPool,
)
from rover_dqn.errors import RoverError
from rover_dqn.learning.exploration.epsilon import ActorRank
from rover_dqn.learning.options import LearnerOptions

# Two pending requests per actor overlap collection with learning. A request is renewed only after
# the learner has trained on its fragment, which bounds the policy lag and the steps per update.
MAX_PENDING_REQUESTS = 2
MAX_CONSECUTIVE_FAILURES = 5
WARNING_POLL_COUNT = 300  # One minute.

logger = logging.getLogger(__name__)


class ActorPool(BaseActorPool):
    """Runs `actor_count` actors on the Ray cluster to which this process is connected."""

    def __init__(
        self,
        make_env: Callable[[], VectorEnv],
        actor_count: int,
        options: LearnerOptions,
        seed: int,
        stop_event: Event,
    ) -> None:
        super().__init__(actor_count, stop_event)
        self._make_env, self._options, self._seed = make_env, options, seed
        self._actor_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Actor)
        self._weights_reference: Any = None
        self._started_actor_count = 0
        self._failure_counts = [0] * actor_count
        # The actor index of each request's object reference, oldest request first.
        self._pending_requests: dict[Any, int] = {}
        self._actors = {index: self._start_actor(index) for index in range(actor_count)}
        if (cpu_count := ray.cluster_resources().get("CPU", 0)) < actor_count:
            logger.warning(
                "Ray has %g CPUs for %d actors. The other actors start when more CPUs are added.",
                cpu_count,
                actor_count,
            )
        actor_task_spec = self._fetch_task_spec()
        self._envs_per_actor = actor_task_spec.env_count
        self.task_spec = actor_task_spec._replace(env_count=actor_count * self._envs_per_actor)

    def request_fragments(self, weights: Mapping[str, Any] | None, run_step_count: int) -> None:
        if weights is not None:
            self._weights_reference = ray.put(weights)
        pending_counts = Counter(self._pending_requests.values())
        for actor_index in range(self.actor_count):
            if actor_index not in self._actors:
                self._actors[actor_index] = self._start_actor(actor_index)
            actor = self._actors[actor_index]
            for _ in range(MAX_PENDING_REQUESTS - pending_counts[actor_index]):
                request = actor.collect_fragment.remote(self._weights_reference, run_step_count)
                self._pending_requests[request] = actor_index

    def receive_fragment(self) -> tuple[int, RolloutFragment]:
        ready_request = self._wait_for_any(
            list(self._pending_requests), "No actor has sent a fragment for a minute."
        )
        actor_index = self._pending_requests[ready_request]
        # An actor's fragments must be stored in order, whichever one Ray reports first.
        oldest_request = self._list_pending_requests(actor_index)[0]
        del self._pending_requests[oldest_request]
        try:
            fragment = ray.get(oldest_request)
        except ray.exceptions.RayError as error:
            self._handle_actor_failure(actor_index, _format_cause(error))
            fragment = RolloutFragment(0, [])
        else:
            self._failure_counts[actor_index] = 0
        return actor_index * self._envs_per_actor, fragment

    def close(self) -> None:
        requests = [actor.close.remote() for actor in self._actors.values()]
        ray.wait(requests, num_returns=len(requests), timeout=CLOSE_TIMEOUT_SECONDS)
        for actor in self._actors.values():
            ray.kill(actor)

    def _start_actor(self, actor_index: int) -> Any:
        self._started_actor_count += 1
        seed_entropy = (self._seed, self._started_actor_count)
        rank = ActorRank(actor_index, self.actor_count)
        return self._actor_class.remote(self._make_env, self._options, seed_entropy, rank)

    def _fetch_task_spec(self) -> TaskSpec:
        """Return the task spec of the first actor that starts."""
        ready_request = self._wait_for_any(
            [actor.get_task_spec.remote() for actor in self._actors.values()],
            "No actor has started for a minute. Check whether all of Ray's CPUs are in use.",
        )
        try:
            return ray.get(ready_request)
        except ray.exceptions.RayError as error:
            raise RoverError(f"An actor could not start: {_format_cause(error)}") from error

    def _list_pending_requests(self, actor_index: int) -> list[Any]:
        return [key for key, index in self._pending_requests.items() if index == actor_index]

    def _handle_actor_failure(self, actor_index: int, cause: str) -> None:
        """Remove the actor. The next call of `request_fragments` starts its replacement."""
        ray.kill(self._actors.pop(actor_index))
        for request in self._list_pending_requests(actor_index):
            del self._pending_requests[request]
        self._failure_counts[actor_index] += 1
        if self._failure_counts[actor_index] >= MAX_CONSECUTIVE_FAILURES:
            raise RoverError(
                f"Actor {actor_index} died {MAX_CONSECUTIVE_FAILURES} consecutive times without "
                f"sending a fragment. Fix the cause, and continue with --resume: {cause}"
            )
        logger.warning("Actor %d died, and is being replaced: %s", actor_index, cause)

    def _wait_for_any(self, requests: list[Any], warning_message: str) -> Any:
        """Return one finished request. Log `warning_message` after `WARNING_POLL_COUNT` polls."""
        poll_count = 0
        while not (ready_requests := ray.wait(requests, timeout=POLL_INTERVAL_SECONDS)[0]):
            self._check_shutdown()
            if (poll_count := poll_count + 1) == WARNING_POLL_COUNT:
                logger.warning(warning_message)
        return ready_requests[0]


def _format_cause(error: Exception) -> str:
    """Return the last line of the exception that a Ray error wraps."""
    return str(getattr(error, "cause", None) or error).strip().splitlines()[-1]
