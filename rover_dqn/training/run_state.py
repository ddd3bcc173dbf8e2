"""The state of a training run, which the callbacks share and a checkpoint stores."""

import logging
import math
import zlib
from dataclasses import replace

import numpy as np

from rover_dqn.config.schema import TrainConfig
from rover_dqn.core.robot_spec import DriveSpec
from rover_dqn.errors import RoverError
from rover_dqn.learning.agent import Agent
from rover_dqn.learning.options import LearnerOptions
from rover_dqn.policy.estimator_file import read_estimator_file
from rover_dqn.policy.frozen import Policy
from rover_dqn.policy.spec import PolicySpec
from rover_dqn.tasks.fingerprint import (
    Fingerprint,
    check_fingerprint,
    compute_fingerprint,
    describe_camera,
)
from rover_dqn.training import checkpoint
from rover_dqn.training.episode_returns import WINDOW_SIZE, EpisodeReturns
from rover_dqn.training.logger import MetricRow
from rover_dqn.training.run_directory import RunDirectory
from rover_dqn.training.validation import ValidationResult

logger = logging.getLogger(__name__)


def load_learner_options(config: TrainConfig) -> LearnerOptions:
    """Return the options with their estimator's contents. A resumed run reads its own copy."""
    options = config.learner_options
    if not options.has_pretrained_estimator:
        return options
    if not config.resume:
        return replace(options, estimator_model=read_estimator_file(options.estimator))
    if not (path := RunDirectory(config.out).estimator).is_file():
        raise RoverError(f"{path} is missing. Restore it from a backup.")
    return replace(options, estimator_model=read_estimator_file(str(path)))


class RunState:
    """An agent and the progress of its run. Counters include the sessions before a resume."""

    def __init__(self, config: TrainConfig, agent: Agent) -> None:
        self.config, self.agent = config, agent
        self.directory = RunDirectory(config.out)
        self.world_name: str | None = agent.task_spec.metadata.get("world")
        self.elapsed_seconds = 0.0
        self.validated_step_count = 0
        self.selected_validation: ValidationResult | None = None  # That of policy.onnx.
        self.metric_rows: list[MetricRow] = []
        self._fingerprint: Fingerprint = {}
        self._estimator_crc = zlib.crc32(agent.preprocessor.estimator_model)  # 0 with none.

    @property
    def progress_fraction(self) -> float:
        """The used fraction of `config.minutes` or of `config.steps`, whichever is larger."""
        max_minutes, max_steps = self.config.minutes or math.inf, self.config.steps or math.inf
        return max(self.elapsed_seconds / 60 / max_minutes, self.agent.step_count / max_steps)

    def compute_mean_return(self) -> float | None:
        """Return the mean of the last `WINDOW_SIZE` returns, or None if no episode has ended."""
        returns = self.agent.collector.episode_returns[-WINDOW_SIZE:]
        return float(np.mean(returns)) if returns else None

    def compute_episode_returns(self) -> EpisodeReturns:
        collector = self.agent.collector
        return EpisodeReturns.from_returns(collector.episode_returns, collector.episode_count)

    def initialize(self) -> None:
        """Load the checkpoint if `config.resume`, or else the weights of `config.init`, if any."""
        config = self.config
        self._fingerprint = compute_fingerprint(config.rover, config.needs_local_simulator)
        if config.resume:
            self.restore()
        elif config.init:
            self.agent.load_pretrained_weights(config.init.read_bytes())

    def restore(self) -> None:
        """Load the checkpoint and, if it exists, the replay file."""
        state = checkpoint.load_state(self.directory.checkpoint)
        if state.get("estimator_crc", 0) != self._estimator_crc:
            raise RoverError(
                "The estimator differs from the one that this run was trained with. Restore "
                f"{self.directory.estimator}, and undo any edit of learner.estimator."
            )
        try:
            self._check_fingerprint(state["fingerprint"] or self._read_policy_fingerprint())
            continue_episodes = self._restore_replay() == state["agent"]["collector"]["steps"]
            self.agent.load_state_dict(state["agent"], continue_episodes)
            self.elapsed_seconds = state["seconds"]
            self.validated_step_count = state["validated_steps"]
            selected = state["best"]
            self.selected_validation = selected and ValidationResult.from_state_dict(selected)
            self.metric_rows = state["metrics"]
        except RoverError:  # SettingsError is also a ValueError.
            raise
        except (LookupError, ValueError, TypeError, RuntimeError) as error:
            raise RoverError(
                f"The checkpoint does not match {self.directory.config}. "
                f"Undo any edits to that file: {error}"
            ) from None

    def save_checkpoint(self) -> None:
        self.agent.check_finite()
        state = {
            "agent": self.agent.state_dict(),
            "seconds": self.elapsed_seconds,
            "validated_steps": self.validated_step_count,
            "best": self.selected_validation and self.selected_validation.state_dict(),
            "metrics": self.metric_rows,
            "fingerprint": self._fingerprint,
            "estimator_crc": self._estimator_crc,
        }
        checkpoint.save_state(self.directory.checkpoint, state)

    def save_replay(self) -> None:
        buffers = {name: buffer.state_dict() for name, buffer in self.agent.buffers.items()}
        checkpoint.save_state(self.directory.replay, {"steps": self.agent.step_count} | buffers)

    def export_policy(self) -> bytes:
        """Return the agent's current policy as the contents of a policy file."""
        from rover_dqn.learning import export  # Deferred import: ONNX takes 0.5 s to load.

        agent, config, task_spec = self.agent, self.config, self.agent.task_spec
        agent.check_finite()
        spec = PolicySpec(
            env=config.env,
            env_args=config.task.filter_exportable_arguments(config.env_arguments),
            observations=task_spec.observation_specs,
            action_count=task_spec.action_count,
            drive=DriveSpec.from_metadata(task_spec),
            geometry=task_spec.metadata["geometry"] if agent.preprocessor.estimator_model else None,
            navigation=task_spec.metadata.get("navigation"),
            world=self.world_name,
            learner=config.learner_options.get_model_settings(),
            steps=agent.step_count,
        )
        return export.export_policy(
            agent.learner.export_network, agent.preprocessor, spec, agent.collector.has_action_masks
        )

    def _check_fingerprint(self, expected: Fingerprint) -> None:
        check_fingerprint(expected, self._fingerprint, self.config.rover, self.config.out)
        self._fingerprint = expected | self._fingerprint

    def _read_policy_fingerprint(self) -> Fingerprint:
        """Return the robot's camera from policy.onnx, in place of an empty fingerprint."""
        if not (self.config.rover.robot and self.directory.policy.exists()):
            return {}
        drive = Policy.load(self.directory.policy).spec.drive
        return {"robot": describe_camera(drive.camera)} if drive else {}

    def _restore_replay(self) -> int | None:
        """Load the replay file and return its step count, or None if there is no such file."""
        if not self.directory.replay.exists():
            logger.info("This run saved no replay, so learning waits until it has filled a little.")
            return None
        state = checkpoint.load_state(self.directory.replay)
        for name, buffer in self.agent.buffers.items():
            buffer.load_state_dict(state[name])
        return state["steps"]
