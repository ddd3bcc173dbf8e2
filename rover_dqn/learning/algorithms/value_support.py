"""Estimation of the range of returns that C51's support must cover."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rover_dqn.core.steps import StepBatch

SUPPORT_MARGIN_FACTOR = 1.25


class ReturnRange:
    """Tracks the minimum and maximum discounted sum of consecutive past rewards.

    These sums have the magnitude of returns, and unlike returns they are known immediately. The
    range only widens, and by `SUPPORT_MARGIN_FACTOR`, so that the atoms rarely move.
    """

    def __init__(self, env_count: int, gamma: float) -> None:
        self._reward_sums, self._gamma = np.zeros((2, env_count)), gamma
        self.low = self.high = 0.0

    def add_steps(self, batch: StepBatch) -> None:
        previous_sums = self._reward_sums[:, batch.env_indices]
        # Like values, the sums continue past a time limit, unless gamma = 1 leaves them unbounded.
        min_sums, max_sums = np.where(
            batch.is_first,
            previous_sums * (self._gamma < 1),
            self._gamma * previous_sums + batch.reward,
        )
        self._reward_sums[0, batch.env_indices] = np.minimum(min_sums, 0) * ~batch.terminated
        self._reward_sums[1, batch.env_indices] = np.maximum(max_sums, 0) * ~batch.terminated
        if min_sums.min() < self.low:
            self.low = SUPPORT_MARGIN_FACTOR * float(min_sums.min())
        if max_sums.max() > self.high:
            self.high = SUPPORT_MARGIN_FACTOR * float(max_sums.max())

    def state_dict(self) -> dict[str, Any]:
        return {"runs": self._reward_sums, "low": self.low, "high": self.high}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reward_sums = np.array(state["runs"])
        self.low, self.high = state["low"], state["high"]
