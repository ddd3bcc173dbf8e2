"""The interface between a family of tasks and the code that trains and evaluates on them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rover_dqn.core.steps import TaskSpec
from rover_dqn.envs.factory import find_env_spec, make_vector_env
from rover_dqn.errors import SettingsError

MAX_EVALUATION_ENV_COUNT = 32
DEFAULT_EVALUATION_STEP_LIMIT = 10_000  # For a task with no time limit of its own.
Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class TaskDefinition:
    """A Gymnasium task. The other families override what differs.

    `name` is the value of `--env`, and `defaults` are the task's default training settings.
    """

    name: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The section of the training settings that holds the environment's arguments.
    settings_section: ClassVar[str] = "env_args"
    # Settings that have an effect only with --env rover or rover-goal.
    unused_settings: ClassVar[tuple[str, ...]] = ()
    has_gui: ClassVar[bool] = False
    has_outcomes: ClassVar[bool] = False  # Whether an episode can succeed or fail.
    scales_with_cores: ClassVar[bool] = False  # Whether its environments step in parallel.
    gui_episode_count: ClassVar[int] = 3  # The default of `evaluate --gui`.

    @property
    def run_name(self) -> str:
        """The prefix of a new run directory's name."""
        return re.sub(r"[^A-Za-z0-9]+", "-", self.name)

    def find_env_spec(self) -> EnvSpec:
        return find_env_spec(self.name)

    def check_requirements(self, arguments: Arguments, needs_local_simulator: bool) -> None:
        """Raise if `make_env` is certain to fail, without starting anything."""
        self.find_env_spec()

    def make_env(self, env_count: int, arguments: Arguments) -> VectorEnv:
        return make_vector_env(self.find_env_spec(), env_count, arguments)

    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        """Return an environment whose episodes always end, sized to share them evenly."""
        spec = self.find_env_spec()
        if not (spec.max_episode_steps or spec.vector_entry_point):
            arguments = {"max_episode_steps": DEFAULT_EVALUATION_STEP_LIMIT, **arguments}
        return self.make_env(compute_evaluation_env_count(episode_count), arguments)

    def make_replay_env(
        self, episode_count: int, episode_index: int, arguments: Arguments
    ) -> VectorEnv | None:
        """Return one environment that repeats an episode of `make_evaluation_env`, given its seed.

        Return None if the episode cannot be simulated without the others.
        """
        return None

    def build_evaluation_arguments(
        self, arguments: Arguments, flags: Arguments, overrides: Arguments, run_robot: Path | None
    ) -> dict[str, Any]:
        """Merge, in rising precedence, `arguments`, the rover's `flags` and `overrides`.

        `run_robot` is the robot file of the run that trained the policy.
        """
        if flags:
            raise SettingsError(
                f"--world, --robot, --start and --goal are for the rover, not {self.name}. "
                f"Remove --{next(iter(flags))}."
            )
        return {**arguments, **overrides}

    def select_shipped_policy(self, name: str) -> str:
        """Return the shipped policy that `name` stands for when --env names this task."""
        return name

    def has_camera(self, task_spec: TaskSpec) -> bool:
        """Return whether a video can show camera frames of an environment with `task_spec`."""
        return any(spec.is_image for spec in task_spec.observation_specs.values())

    def compute_floor_plan(
        self, env: VectorEnv, info: Mapping[str, Any], size: int
    ) -> dict[str, np.ndarray]:
        """Return the `map`, of `size` cells per side, and `map_bounds` of an episode, or nothing.

        `info` is one environment's, from any step of that episode.
        """
        return {}

    def get_gui_arguments(self) -> dict[str, Any]:
        """Return the arguments that show a training environment, if `has_gui`."""
        raise NotImplementedError

    def get_real_time_arguments(self) -> dict[str, Any]:
        """Return the arguments with which `evaluate --gui` plays one environment in real time."""
        raise SettingsError(
            f"--gui is for the rover and Unity builds, not {self.name}. Use --video."
        )

    def pin_arguments(self, arguments: Arguments) -> dict[str, Any]:
        """Return `arguments` with every choice that depends on this machine made, for a new run."""
        return dict(arguments)

    def filter_exportable_arguments(self, arguments: Arguments) -> dict[str, Any]:
        """Return the arguments that a policy file may carry to another machine."""
        return dict(arguments)


def compute_evaluation_env_count(episode_count: int) -> int:
    """Return the fewest environments that finish `episode_count` in the fewest rounds."""
    return math.ceil(episode_count / math.ceil(episode_count / MAX_EVALUATION_ENV_COUNT))
