"""The meta-controller of Agent57: a bandit that selects a policy for each episode."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np


class SlidingWindowUCB:
    """An epsilon-greedy upper confidence bound bandit over the last `window_size` episodes."""

    def __init__(self, arm_count: int, window_size: int, epsilon: float) -> None:
        self._arm_count, self._epsilon = arm_count, epsilon
        self._window: deque[tuple[int, float]] = deque(maxlen=window_size)

    def record_return(self, arm: int, episode_return: float) -> None:
        self._window.append((arm, episode_return))

    def compute_upper_bounds(self) -> np.ndarray:
        """Return mean return + count ** -0.5 for each arm, or infinity if its count is 0."""
        arms, returns = np.reshape(self._window, (-1, 2)).T
        counts = np.bincount(arms.astype(int), minlength=self._arm_count)
        return_sums = np.bincount(arms.astype(int), returns, self._arm_count)
        return np.where(counts, return_sums / counts.clip(1) + counts.clip(1) ** -0.5, np.inf)

    def select_arm(self, rng: np.random.Generator) -> int:
        if rng.random() < self._epsilon:
            return int(rng.integers(self._arm_count))
        bounds = self.compute_upper_bounds()
        return int(rng.choice(np.flatnonzero(bounds == bounds.max())))

    def state_dict(self) -> dict[str, Any]:
        return {"recent": list(self._window)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._window = deque(state["recent"], self._window.maxlen)
