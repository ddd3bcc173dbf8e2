"""Unity ML-Agents builds, by their Gymnasium id or by a world file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from rover_dqn import UNITY_ID
from rover_dqn.core.steps import TaskSpec
from rover_dqn.envs.unity import registry
from rover_dqn.tasks.base import DEFAULT_EVALUATION_STEP_LIMIT, Arguments, TaskDefinition

# The editor plays one scene, so it cannot validate while it trains.
EDITOR_DEFAULTS: dict[str, Any] = {"validation": {"episodes": 0}}


class UnityTask(TaskDefinition):
    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        step_limit = arguments.get("max_episode_steps") or DEFAULT_EVALUATION_STEP_LIMIT
        return super().make_evaluation_env(
            episode_count, {**arguments, "max_episode_steps": step_limit}
        )

    def filter_exportable_arguments(self, arguments: Arguments) -> dict[str, Any]:
        """A policy file must not choose a program to run."""
        return {key: value for key, value in arguments.items() if key == "behaviour"}


@dataclass(frozen=True)
class UnityWorldTask(UnityTask):
    """The world file at `path`, which names a build and possibly a built-in substitute."""

    path: Path = field(kw_only=True)
    has_gui = True

    @property
    def run_name(self) -> str:
        return TaskDefinition(self.path.stem).run_name

    def check_requirements(self, arguments: Arguments, needs_local_simulator: bool) -> None:
        task, arguments = self._resolve_build(arguments)
        task.check_requirements(arguments, needs_local_simulator)

    def make_env(self, env_count: int, arguments: Arguments) -> VectorEnv:
        task, arguments = self._resolve_build(arguments)
        return task.make_env(env_count, arguments)

    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        task, arguments = self._resolve_build(arguments)
        return task.make_evaluation_env(episode_count, arguments)

    def has_camera(self, task_spec: TaskSpec) -> bool:
        is_built_in = task_spec.metadata.get("world") == registry.BUILT_IN_BANANA
        return is_built_in or super().has_camera(task_spec)

    def get_gui_arguments(self) -> dict[str, Any]:
        return registry.get_window_arguments()

    def get_real_time_arguments(self) -> dict[str, Any]:
        return self.get_gui_arguments() | {"real_time": True, "players": 1}

    def pin_arguments(self, arguments: Arguments) -> dict[str, Any]:
        return registry.pin_build(self.path, arguments)

    def _resolve_build(self, arguments: Arguments) -> tuple[TaskDefinition, Arguments]:
        """Return the task of the build or of the built-in world, and its arguments."""
        env_id, arguments = registry.resolve_gymnasium_env(self.path, arguments)
        return (UnityTask if env_id == UNITY_ID else TaskDefinition)(env_id), arguments
