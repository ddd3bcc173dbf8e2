"""Default settings of the classic control tasks."""

from typing import Any

# The update of a small network is mostly overhead, so few large batches are cheapest.
_SMALL_TASK = {
    "hidden": (64, 64),
    "c51": True,
    "atoms": 21,
    "noise_sigma": 0.1,
    "learning_rate": 3e-3,
    "batch_size": 256,
    "steps_per_update": 32,
    "target_every": 10,
    "average_over": 100,
}
GYMNASIUM_DEFAULTS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "num_envs": 32,
        "minutes": 0.25,
        "learner": _SMALL_TASK | {"n_step": 10, "epsilon_end": 0.1, "epsilon_steps": 5000},
    },
    "LunarLander-v3": {
        "num_envs": 32,
        "minutes": 1,
        "learner": _SMALL_TASK
        # At this scale of rewards, the Huber loss would ignore the rare one for coming to rest.
        | {"atoms": 31, "double": False, "n_step": 5}
        | {"vector_scale": 5}  # Near the ground, the observations are far below 1.
        # Many random actions bring a hovering lander down, and few let it come to rest.
        | {"epsilon_ladder": True, "epsilon_end": 0.02, "epsilon_steps": 10_000},
        "validation": {"episodes": 32, "first_steps": 100_000},
    },
}
