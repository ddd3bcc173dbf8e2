"""The built-in reward functions. Each maps a step's `info` to one reward per rover."""

from collections.abc import Callable, Mapping

import numpy as np

RewardFunction = Callable[[Mapping[str, np.ndarray]], np.ndarray]


def compute_keep_moving_reward(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Reward forward speed. Penalize steering, proximity to obstacles and contacts."""
    proximity_penalty = 0.4 * _compute_proximity(info, safe_clearance=0.4)
    reward = 0.2 * _compute_scaled_speed(info) - _compute_steering_penalty(info) - proximity_penalty
    return np.where(info["contact"], -4.0, reward)


def compute_explore_reward(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Reward forward speed, mostly in unvisited areas."""
    progress = _compute_scaled_speed(info) * (0.05 + 0.3 * info["novelty"])
    reward = progress - _compute_steering_penalty(info) - _compute_proximity_penalty(info)
    return np.where(info["contact"], -8.0, reward)


def compute_reach_reward(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Reward each decrease in the geodesic distance to the goal, and the arrival."""
    progress = (1.5 * info["progress"] / info["pace"]).clip(-0.2, 0.2)
    reward = progress - _compute_steering_penalty(info) - _compute_proximity_penalty(info)
    return np.where(info["contact"], -8.0, reward + 3 * info["arrived"])


REWARD_FUNCTIONS: dict[str, RewardFunction] = {
    "keep_moving": compute_keep_moving_reward,
    "explore": compute_explore_reward,
    "reach": compute_reach_reward,
}


def _compute_scaled_speed(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the forward speed, scaled so that a slower robot's maximum has the same reward."""
    return info["velocity"][:, 0] / info["pace"]


def _compute_steering_penalty(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Penalize the yaw rate, and consecutive angular commands of opposite sign."""
    current, previous = info["commands"][:, 0, 1], info["commands"][:, 1, 1]
    return 0.03 * np.abs(info["velocity"][:, 1]) + 0.08 * (-current * previous).clip(0)


def _compute_proximity_penalty(info: Mapping[str, np.ndarray]) -> np.ndarray:
    """Penalize proximity quadratically, so that passing through a narrow gap costs little."""
    return 0.8 * _compute_proximity(info, safe_clearance=0.28) ** 2


def _compute_proximity(info: Mapping[str, np.ndarray], safe_clearance: float) -> np.ndarray:
    """Return 1 at an obstacle, decreasing linearly to 0 at `safe_clearance` meters from it."""
    return (1 - info["clearance"] / safe_clearance).clip(0, 1)
