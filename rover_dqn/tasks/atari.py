"""Atari games, in ale-py's vector environment."""

import importlib
import re
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rover_dqn.envs.wrappers import AtariFrameWrapper, add_vector_entry_point
from rover_dqn.errors import SettingsError
from rover_dqn.tasks.base import Arguments, TaskDefinition
from rover_dqn.utils.cpu_cores import CORE_COUNT, SIMULATOR_CORE_COUNT

ATARI_ID_PATTERN = re.compile(r"(ale_py:)?(ALE/.*|\w+NoFrameskip(-v\d+)?)", re.IGNORECASE)
# The Nature paper's five minutes, for games without sticky actions.
NATURE_EVALUATION_FRAME_LIMIT = 18_000
ATARI_DEFAULTS: dict[str, Any] = {
    "num_envs": 32,
    "minutes": 20,
    # Preprocessing only: the id defines sticky actions, the action set and the frame limit.
    "env_args": {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False},
    "learner": {
        "double": False,
        "n_step": 3,
        "clip_rewards": True,
        "frame_stack": 4,
        "convolutions": ((32, 4, 4), (32, 3, 2), (32, 3, 2)),
        # Subtracting the static background makes a ball of a few pixels stand out.
        "background": True,
        "hidden": (256,),
        "learning_rate": 6e-4,
        "optimiser_epsilon": 1e-4,
        "batch_size": 48,
        "steps_per_update": 16,
        "target_every": 20,
        "average_over": 2000,
        "replay_size": 200_000,
        "warmup_steps": 5000,
        "priority_alpha": 0.5,  # For the agents with prioritized replay.
        "priority_steps": 2_000_000,
        "epsilon_end": 0.02,
        "epsilon_steps": 50_000,
    },
    "validation": {
        "episodes": 12,
        "epsilon": 0.05,
        "first_steps": 600_000,
        "longest_gap": 1_000_000,
    },
}


class AtariTask(TaskDefinition):
    scales_with_cores = True

    def find_env_spec(self) -> EnvSpec:
        try:
            importlib.import_module("ale_py")  # Registers the games.
        except ImportError as error:
            raise SettingsError(
                f"Cannot import ale_py for '{self.name}': {error}. Run: pip install ale-py"
            ) from error
        return add_vector_entry_point(super().find_env_spec())

    def make_env(self, env_count: int, arguments: Arguments) -> VectorEnv:
        env = super().make_env(env_count, {"num_threads": SIMULATOR_CORE_COUNT, **arguments})
        return AtariFrameWrapper(env) if arguments.get("stack_num") == 1 else env

    def make_evaluation_env(self, episode_count: int, arguments: Arguments) -> VectorEnv:
        if not {**self.find_env_spec().kwargs, **arguments}.get("repeat_action_probability"):
            arguments = {"max_num_frames_per_episode": NATURE_EVALUATION_FRAME_LIMIT, **arguments}
        return super().make_evaluation_env(episode_count, {"num_threads": CORE_COUNT, **arguments})
