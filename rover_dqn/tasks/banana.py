"""The banana tasks. Their default settings are for a Unity build and the built-in world alike."""

from typing import Any

from rover_dqn.core.steps import TaskSpec
from rover_dqn.tasks.base import TaskDefinition

_BANANA = {
    "c51": True,
    "atoms": 21,
    "gamma": 0.98,
    # Without this input, a greedy agent can alternate left and right turns for a whole episode.
    "past_actions": True,
    "batch_size": 256,
    "steps_per_update": 64,
    "replay_size": 300_000,
    "epsilon_steps": 6000,
    "epsilon_end": 0.01,
}
BANANA_DEFAULTS: dict[str, Any] = {
    "num_envs": 32,
    "steps": 500_000,
    "solved_at": 13,
    "learner": _BANANA
    | {"frame_stack": 3, "n_step": 4, "learning_rate": 2e-3}
    | {"target_every": 20, "epsilon_steps": 3000},
    "validation": {"first_steps": 100_000},
}
VISUAL_BANANA_DEFAULTS: dict[str, Any] = {
    "steps": 250_000,
    "solved_at": 13,
    "learner": _BANANA
    # Bananas and the feet of the walls are below the horizon.
    | {"image_rows": (0.5, 1), "patches": (7, 21)}
    | {"frame_stack": 6, "hidden": (256, 256), "target_every": 15}
    | {"weight_decay": 0.4, "act_on_average": True},
    "validation": {"first_steps": 50_000},
}


class BananaTask(TaskDefinition):
    """The built-in banana world, by its Gymnasium id."""

    def has_camera(self, task_spec: TaskSpec) -> bool:
        """With vector observations, the frames are rendered from the recorded poses."""
        return True
