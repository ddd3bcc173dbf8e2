"""The step that encodes a robot's goal."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.processors.base import ProcessorStep

# A goal beyond the size of the training rooms is encoded like one at the far side of a room.
MAX_ENCODED_RANGE_METERS = 5.0


class GoalEncodingStep(ProcessorStep):
    """Replaces `goal`, a range in meters and a bearing, with (2 / (1 + range), sin, cos)."""

    def __init__(self) -> None:
        super().__init__({"goal": ArraySpec((3,), "float32")})

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        ranges, bearings = observation["goal"].unbind(1)
        proximities = 2 / (1 + ranges.clamp(max=MAX_ENCODED_RANGE_METERS))
        return {"goal": torch.stack([proximities, bearings.sin(), bearings.cos()], dim=1)}, state
