"""The training loop. Logging, validation and saving are in its callbacks."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import torch
from gymnasium.vector import VectorEnv

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import TrainConfig
from rover_dqn.distributed.cluster import check_ray_installed, is_ray_initialized
from rover_dqn.distributed.collector import BaseActorPool
from rover_dqn.errors import ShutdownRequestedError
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.collectors.base import ExperienceSource
from rover_dqn.training.callbacks import (
    ArtifactCallback,
    Callback,
    CheckpointCallback,
    MetricsCallback,
    ProgressCallback,
    SolvedCallback,
    ValidationCallback,
)
from rover_dqn.training.logger import MetricRow, MetricsLogger
from rover_dqn.training.progress import log_to_stderr
from rover_dqn.training.run_state import RunState, load_learner_options
from rover_dqn.training.validation import Validator
from rover_dqn.utils.cpu_cores import LEARNER_CORE_COUNT

logger = logging.getLogger(__name__)


def train(**settings: Any) -> Path:
    """Train in this process, without ROS, and return the run directory."""
    config = resolve_config(settings)
    train_in_process(config)
    return config.out


def train_in_process(
    config: TrainConfig,
    stop: Event | None = None,
    publish: Callable[[MetricRow], None] = lambda _: None,
) -> bool:
    """Create the environments or actors of `config`, and return `Runner.run_training()`."""
    stop = stop or Event()
    with ExitStack() as stack:
        source = stack.enter_context(closing(_create_source(config, stop)))
        validation_env = None
        if config.validation.episodes:
            validation_env = stack.enter_context(closing(config.make_validation_env()))
        return Runner(config, source, validation_env, stop, publish).run_training()


class Runner:
    """Steps an agent until the budget, `config.minutes` or `config.steps`, is used.

    Setting `stop` ends the run early, with every file saved; the runner sets it when the run ends.
    `publish` is called with each row of metrics.
    """

    def __init__(
        self,
        config: TrainConfig,
        source: VectorEnv | ExperienceSource,
        validation_env: VectorEnv | None,
        stop: Event | None = None,
        publish: Callable[[MetricRow], None] = lambda _: None,
    ) -> None:
        self.agent = Agent(source, load_learner_options(config), config.seed, config.device)
        self.state = RunState(config, self.agent)
        self._validation_env = validation_env
        self._stop_event, self._publish = stop or Event(), publish
        self._callbacks: list[Callback] = []

    def run_training(self) -> bool:
        """Return True if the run used its budget, and False if it was stopped."""
        config = self.state.config
        with (
            log_to_stderr(),
            self.state.directory.acquire_lock(config.resume),
            _use_torch_threads(config.threads or LEARNER_CORE_COUNT),
        ):
            self._start_training()
            try:
                self._run_loop()
            except ShutdownRequestedError:
                return False
            finally:
                self._stop_event.set()
                self.save_artifacts()
        return True

    def save_artifacts(self) -> None:
        """Call each callback's `on_training_end`, which together save the run directory."""
        for callback in self._callbacks:
            callback.on_training_end()

    def _start_training(self) -> None:
        state, directory = self.state, self.state.directory
        state.initialize()
        validator = Validator(
            self._validation_env, state.config, directory.policy, self._stop_event
        )
        logger.info("Training on %s into %s", self.agent.learner.device, directory.path)
        # Before any file is written, so that a simulator that fails to start leaves no run.
        self.agent.ensure_reset()
        if state.world_name:
            logger.info("This is %s.", state.world_name)
        if renderer := self.agent.task_spec.metadata.get("renderer"):
            logger.info("Rendering with %s", renderer)

        metrics = MetricsLogger(directory, state.metric_rows, self.agent.step_count, self._publish)
        # Every hook runs in this order, so a checkpoint includes the rows logged before it.
        self._callbacks = [
            SolvedCallback(state),
            ProgressCallback(state),
            ValidationCallback(state, validator, metrics),
            MetricsCallback(state, metrics),
            CheckpointCallback(state),
            ArtifactCallback(state, validator),
        ]
        for callback in self._callbacks:
            callback.on_training_start()

    def _run_loop(self) -> None:
        state = self.state
        if state.progress_fraction >= 1:
            logger.info(
                "This run has used its budget. Give a larger --minutes or --steps to extend it."
            )
        start_time = time.monotonic() - state.elapsed_seconds
        while state.progress_fraction < 1:
            if self._stop_event.is_set():
                raise ShutdownRequestedError
            self.agent.step()
            state.elapsed_seconds = time.monotonic() - start_time
            for callback in self._callbacks:
                callback.on_step()
        for callback in self._callbacks:
            callback.on_budget_reached()


def _create_source(config: TrainConfig, stop_event: Event) -> VectorEnv | BaseActorPool:
    if not config.actors:
        return config.make_training_env()
    check_ray_installed()
    # Deferred imports: Ray is optional.
    from rover_dqn.distributed.actor_pool import ActorPool
    from rover_dqn.distributed.proxy import ActorPoolProxy

    # A program that has called `ray.init` is already a Ray driver, and keeps its connection.
    create_pool = ActorPool if is_ray_initialized() else partial(ActorPoolProxy, config.ray_address)
    options = load_learner_options(config)
    return create_pool(config.make_training_env, config.actors, options, config.seed, stop_event)


@contextmanager
def _use_torch_threads(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
