"""The tasks of a navigation policy, which sees the costmap and the plan and suits any robot."""

from typing import TYPE_CHECKING, Any, cast

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rover_dqn import ROVER_IDS
from rover_dqn.core.steps import TaskSpec
from rover_dqn.envs.factory import find_env_spec, make_vector_env
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.tasks.base import Arguments, TaskDefinition
from rover_dqn.tasks.rover import ESTIMATOR_IMAGE_WIDTH, RoverTask

if TYPE_CHECKING:
    from rover_dqn.envs.gazebo.rover_env import RoverVectorEnv

# For each navigation task in Gazebo, the task that has the same episodes and the raw frames.
BASE_TASK_NAMES = {"explore": "rover", "navigate": "rover-goal"}
PLANAR_TASK_NAME = "navigate-planar"
_PLANAR_SPEC = EnvSpec(
    "rover_dqn/Planar-v0", vector_entry_point="rover_dqn.envs.planar.planar_env:make_planar_env"
)
_LEARNER_DEFAULTS = {
    "gamma": 0.95,
    "hidden": (256, 256),
    "batch_size": 256,
    "target_every": 100,
    "epsilon_end": 0.03,
    "trace": 16,
    "burn_in": 8,
}
NAVIGATION_DEFAULTS: dict[str, Any] = {
    "num_envs": 16,
    "minutes": 1.1,
    "rover": {"world": "varied", "faults": True, "arenas": 48, "fast_rendering": True}
    | {"image_size": (ESTIMATOR_IMAGE_WIDTH, 96)},
    "learner": _LEARNER_DEFAULTS
    # A run has about 8,000 steps. Random actions would dominate the noise of multi-step returns.
    | {"n_step": 1, "epsilon_steps": 1500, "epsilon_end": 0.15, "weight_decay": 0.3}
    | {"batch_size": 128, "steps_per_update": 2, "target_every": 30, "average_over": 500}
    | {"new_worlds_every": 100_000},
    "validation": {"episodes": 8, "first_steps": 60_000, "longest_gap": 200_000},
}
PLANAR_DEFAULTS: dict[str, Any] = {
    "num_envs": 32,
    "steps": 300_000,
    "learner": _LEARNER_DEFAULTS
    | {"steps_per_update": 8, "learning_rate": 4e-4, "replay_size": 300_000}
    | {"average_over": 3000, "epsilon_steps": 20_000},
    "validation": {"episodes": 0},
}


class NavigationTask(RoverTask):
    """Gazebo's camera frames, through the range estimator."""

    unused_settings = (
        *("rover.actions", "rover.reward", "learner.estimator", "learner.range_finder"),
        *("learner.augment", "learner.image_rows", "learner.edges", "learner.background"),
    )

    def find_env_spec(self) -> EnvSpec:
        return find_env_spec(ROVER_IDS[BASE_TASK_NAMES[self.name]])

    def make_env(self, env_count: int, arguments: Arguments) -> VectorEnv:
        # Imported here because OpenCV, ONNX Runtime and Numba are slow to load.
        from rover_dqn.tasks.camera_sensor import wrap_rover_env

        arguments = dict(arguments)
        includes_frames = arguments.pop("includes_frames", False)
        if "image_size" not in arguments:
            robot = RoverOptions.parse_known_values(arguments).make_robot()
            arguments["image_size"] = robot.get_intrinsics()[:2]
        env = make_vector_env(self.find_env_spec(), env_count, arguments | {"continuous": True})
        options = RoverOptions.parse_known_values(arguments)
        return wrap_rover_env(cast("RoverVectorEnv", env), options, includes_frames)

    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        return super().make_evaluation_env(episode_count, {**arguments, "includes_frames": True})

    def make_replay_env(
        self, episode_count: int, episode_index: int, arguments: Arguments
    ) -> VectorEnv | None:
        arguments = {**arguments, "includes_frames": True}
        return super().make_replay_env(episode_count, episode_index, arguments)

    def has_camera(self, task_spec: TaskSpec) -> bool:
        return True

    def filter_exportable_arguments(self, arguments: Arguments) -> dict[str, Any]:
        return {}


class PlanarTask(TaskDefinition):
    """Random robots and floor plans, with modeled scans and no rendering."""

    has_outcomes = True

    def find_env_spec(self) -> EnvSpec:
        return _PLANAR_SPEC


def select_navigation_task(task_name: str) -> str:
    """Return the task in which a navigation policy runs the episodes of `task_name`."""
    return {base: name for name, base in BASE_TASK_NAMES.items()}.get(task_name, task_name)
