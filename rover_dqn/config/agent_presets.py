"""The learner settings that define each named agent."""

from typing import Any

_DQN = {
    **{"double": False, "dueling": False, "n_step": 1},
    **{"prioritized": False, "c51": False, "noisy": False},
}
_APEX = _DQN | {
    **{"double": True, "dueling": True, "n_step": 3, "prioritized": True},
    **{"actor_priorities": True, "epsilon_ladder": True, "epsilon_end": 0},
}
_R2D2 = _APEX | {
    **{"recurrent": True, "n_step": 5, "past_actions": True, "past_rewards": True},
    **{"priority_alpha": 0.9, "priority_beta": 0.6, "augment": False},
}
AGENT_PRESETS: dict[str, dict[str, Any]] = {
    "dqn": _DQN,
    "double": _DQN | {"double": True},
    "dueling": _DQN | {"dueling": True},
    "prioritized": _DQN | {"prioritized": True},
    "multistep": _DQN | {"n_step": 3},
    "c51": _DQN | {"c51": True},
    "noisy": _DQN | {"noisy": True, "epsilon_start": 0, "epsilon_end": 0, "epsilon_ladder": False},
    # It keeps the task's random actions. With weight noise alone, a lunar lander learns to hover.
    "rainbow": {"double": True, "dueling": True, "n_step": 3, "noisy": True}
    | {"prioritized": True, "priority_alpha": 0.5, "c51": True},
    "apex": _APEX,
    "r2d2": _R2D2,
    "agent57": _R2D2 | {"retrace": 0.95, "policies": 8},
    "nature": _DQN
    | {
        "gamma": 0.99,
        "clip_rewards": True,
        "frame_stack": 4,
        "past_actions": False,
        "patches": (),
        "estimator": "none",
        "range_finder": (),
        "act_on_average": False,
        "convolutions": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
        "padding": False,
        "image_rows": (0, 1),
        "edges": False,
        "background": False,
        "hidden": (512,),
        "layer_norm": False,
        "optimiser": "rmsprop",
        "learning_rate": 2.5e-4,
        # The paper adds 0.01 under the square root, and sums gradients over a batch of 32.
        "optimiser_epsilon": 0.01**0.5 / 32,
        "batch_size": 32,
        "steps_per_update": 4,
        "target_every": 2500,
        "average_over": 1,
        "augment": False,
        "replay_size": 1_000_000,
        "warmup_steps": 50_000,
        "epsilon_ladder": False,
        "epsilon_end": 0.1,
        "epsilon_steps": 1_000_000,
    },
}
