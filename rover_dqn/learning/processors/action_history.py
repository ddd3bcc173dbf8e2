"""Steps that add the previous action and reward, which are zero at the start of an episode."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from rover_dqn.core.spaces import LAST_ACTION, LAST_REWARD, ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.learning.processors.base import ProcessorStep


class LastActionStep(ProcessorStep):
    """Adds the previous action, one-hot encoded."""

    def __init__(self, action_count: int) -> None:
        super().__init__({LAST_ACTION: ArraySpec((action_count,), "float32")})
        self._actions = np.arange(action_count)

    def extract_inputs(self, batch: StepBatch) -> dict[str, np.ndarray]:
        one_hot = (batch.action[:, None] == self._actions) & ~batch.is_first[:, None]
        return {LAST_ACTION: one_hot.astype(np.float32)}

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        return {LAST_ACTION: observation[LAST_ACTION]}, state


class LastRewardStep(ProcessorStep):
    """Adds the previous reward, clipped to [-1, 1]."""

    def __init__(self) -> None:
        super().__init__({LAST_REWARD: ArraySpec((), "float32")})

    def extract_inputs(self, batch: StepBatch) -> dict[str, np.ndarray]:
        return {LAST_REWARD: batch.last_reward}

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        return {LAST_REWARD: observation[LAST_REWARD].clamp(-1, 1)}, state
