"""Open-loop baseline policies, which ignore their observations."""

import numpy as np

from rover_dqn.core.robot_spec import DriveSpec
from rover_dqn.core.spaces import Observation
from rover_dqn.core.steps import TaskSpec
from rover_dqn.errors import SettingsError

BASELINE_NAMES = ("random", "circle")


class RandomPolicy:
    """Samples uniformly from `actions`."""

    def __init__(self, actions: list[int], seed: int) -> None:
        self._actions, self._rng = actions, np.random.default_rng(seed)

    def act(self, observation: Observation, is_first: np.ndarray) -> np.ndarray:
        return self._rng.choice(self._actions, len(is_first))


def create_baseline(name: str, task_spec: TaskSpec, seed: int) -> RandomPolicy:
    """`random` samples every action. `circle` repeats the one with the smallest turning radius."""
    if name == "random":
        return RandomPolicy(list(range(task_spec.action_count)), seed)
    drive = DriveSpec.from_metadata(task_spec)
    actions_by_radius = {
        abs(linear_speed / angular_speed): action
        for action, (linear_speed, angular_speed) in enumerate(drive.actions if drive else ())
        if linear_speed and angular_speed
    }
    if not actions_by_radius:
        raise SettingsError(
            "The 'circle' policy needs a robot with an action whose linear and angular speeds are "
            "both nonzero. Use 'random'."
        )
    return RandomPolicy([actions_by_radius[min(actions_by_radius)]], seed)
