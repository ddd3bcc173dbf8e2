"""The Gazebo rover, which explores or drives to goals."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rover_dqn import ROVER_IDS
from rover_dqn.envs.factory import find_env_spec
from rover_dqn.envs.gazebo.backend.launch import check_gazebo
from rover_dqn.envs.gazebo.options import BENCHMARK_ROOM_COUNT, BENCHMARK_WORLDS, MAX_ARENAS
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import SettingsError
from rover_dqn.tasks.base import Arguments, TaskDefinition, compute_evaluation_env_count
from rover_dqn.utils.cpu_cores import SIMULATOR_CORE_COUNT

_POLICY_ARGUMENTS = {"image_size", "actions", "reward", "max_linear_speed", "max_angular_speed"}
ESTIMATOR_IMAGE_WIDTH = 128
_EXPLORATION_DEFAULTS: dict[str, Any] = {
    "num_envs": 32,
    "minutes": 4.25,
    "rover": {"world": "varied", "faults": True, "arenas": 160, "servers": SIMULATOR_CORE_COUNT}
    | {"image_size": (ESTIMATOR_IMAGE_WIDTH, 96), "reward": "explore", "fast_rendering": True},
    "learner": {
        "gamma": 0.95,
        "estimator": "shipped",
        "image_rows": (0, 0.8),
        "range_finder": (16, 32, 32, 64),
        "frame_stack": 2,
        "c51": True,
        "atoms": 31,
        "support": (-9, 4),
        "batch_size": 256,
        "steps_per_update": 16,
        "target_every": 25,
        "learning_rate": 2e-3,
        "augment": True,
        "epsilon_steps": 10_000,
        "replay_size": 300_000,
        "new_worlds_every": 250_000,
        "trace": 16,
        "burn_in": 8,
    },
    "validation": {"episodes": 16, "first_steps": 60_000, "longest_gap": 500_000},
}
ROVER_DEFAULTS = {
    "rover": _EXPLORATION_DEFAULTS,
    "rover-goal": _EXPLORATION_DEFAULTS
    | {
        "rover": _EXPLORATION_DEFAULTS["rover"] | {"reward": "reach"},
        "validation": _EXPLORATION_DEFAULTS["validation"] | {"episodes": 32},
    },
}
# These replace the defaults above in a run with no pretrained estimator. The image is the middle
# rows of a 4:3 frame: the others show the ceiling and the hull.
FROM_SCRATCH_DEFAULTS = {
    "rover": {"image_size": (96, 40), "fast_rendering": False},
    "learner": {"steps_per_update": 32},
}


class RoverTask(TaskDefinition):
    settings_section = "rover"
    has_gui = True
    has_outcomes = True
    scales_with_cores = True
    gui_episode_count = 1

    def find_env_spec(self) -> EnvSpec:
        return find_env_spec(ROVER_IDS[self.name])

    def make_env(self, env_count: int, arguments: Arguments) -> VectorEnv:
        """A policy sees the pinhole view into which the deploy node rectifies any lens."""
        return super().make_env(env_count, {"rectified": True, **arguments})

    def check_requirements(self, arguments: Arguments, needs_local_simulator: bool) -> None:
        if needs_local_simulator:
            check_gazebo(arguments.get("gui", False))

    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        if arguments.get("real_time") and episode_count > 1:
            raise SettingsError(
                f"--gui shows one episode of the rover, not {episode_count}. Select it with "
                "--replay, or remove --episodes."
            )
        return self.make_env(*_plan_evaluation_fleet(episode_count, arguments))

    def make_replay_env(
        self, episode_count: int, episode_index: int, arguments: Arguments
    ) -> VectorEnv | None:
        rover_count, arguments = _plan_evaluation_fleet(episode_count, arguments)
        if arguments.get("faults"):  # All rovers draw them from one generator.
            return None
        return self.make_env(1, {**arguments, "replay": (episode_index, rover_count)})

    def build_evaluation_arguments(
        self, arguments: Arguments, flags: Arguments, overrides: Arguments, run_robot: Path | None
    ) -> dict[str, Any]:
        defaults = {"robot": run_robot, **arguments} if run_robot else dict(arguments)
        if {**flags, **overrides}.get("world") in BENCHMARK_WORLDS:
            defaults.pop("image_size", None)  # A benchmark world sets its own image size.
        return {**defaults, **flags, **overrides}

    def select_shipped_policy(self, name: str) -> str:
        return "shipped-goal" if self.find_env_spec().kwargs.get("goals") else name

    def compute_floor_plan(
        self, env: VectorEnv, info: Mapping[str, Any], size: int
    ) -> dict[str, np.ndarray]:
        return env.unwrapped.fleet.compute_floor_plan(info["arena"], size)  # type: ignore[attr-defined]

    def get_gui_arguments(self) -> dict[str, Any]:
        return {"gui": True}

    def get_real_time_arguments(self) -> dict[str, Any]:
        return self.get_gui_arguments() | {"real_time": True}

    def filter_exportable_arguments(self, arguments: Arguments) -> dict[str, Any]:
        """Keep those without which an environment would not fit the policy."""
        return {key: value for key, value in arguments.items() if key in _POLICY_ARGUMENTS}


def _plan_evaluation_fleet(episode_count: int, arguments: Arguments) -> tuple[int, Arguments]:
    """Return the rover count, and `arguments` with a generated scene for each episode."""
    if arguments.get("world") in BENCHMARK_WORLDS:
        return min(episode_count, BENCHMARK_ROOM_COUNT), arguments
    scene_count = min(episode_count, MAX_ARENAS)
    return compute_evaluation_env_count(episode_count), {**arguments, "arenas": scene_count}


def compute_camera_defaults(robot: Robot, has_pretrained_estimator: bool) -> dict[str, Any]:
    """Return the image size and the crop for `robot`'s camera, as training settings.

    A pretrained estimator takes the whole frame. Otherwise the image has the reference rover's
    angular resolution, and the crop has up to 32 rows, from 8 above the horizon.
    """
    if has_pretrained_estimator:
        height = 2 * round(ESTIMATOR_IMAGE_WIDTH * robot.inverse_aspect_ratio / 2)
        return {"rover": {"image_size": (ESTIMATOR_IMAGE_WIDTH, height)}}
    half_fov_tangent = math.tan(robot.camera.horizontal_fov / 2)
    width = min(max(4 * round(20 * half_fov_tangent), 64), 128)
    # Rows count downward from the image's center.
    last_row = int(width * robot.inverse_aspect_ratio / 2)
    horizon_row = -width / 2 / half_fov_tangent * math.tan(robot.camera.pitch)
    top_row = min(max(round(horizon_row) - 8, -last_row), last_row - 16)
    bottom_row = min(top_row + 32, last_row)
    half_height = max(-top_row, bottom_row)
    image_rows = tuple((half_height + row) / (2 * half_height) for row in (top_row, bottom_row))
    return {
        "rover": {"image_size": (width, 2 * half_height)},
        "learner": {"image_rows": image_rows},
    }
