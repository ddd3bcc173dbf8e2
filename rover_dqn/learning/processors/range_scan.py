"""The step that replaces a robot's camera image with estimated and remembered ranges."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.errors import SettingsError
from rover_dqn.learning.options import PreprocessorOptions
from rover_dqn.learning.processors.base import ProcessorStep
from rover_dqn.learning.processors.obstacle_memory import ObstacleMemory
from rover_dqn.learning.range_estimation.model import RangeEstimator


class ObstacleMemoryStep(ProcessorStep):
    """Replaces `image` with the features of `obstacle_memory`, quantized to uint8."""

    def __init__(self, obstacle_memory: ObstacleMemory) -> None:
        output_spec = ArraySpec((obstacle_memory.output_size,), "uint8")
        super().__init__({"image": output_spec}, obstacle_memory.state_size)
        self.obstacle_memory = obstacle_memory

    def _compute_features(
        self, inverse_ranges: Tensor, commands: Tensor, state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        features, next_state = self.obstacle_memory(inverse_ranges, commands, state)
        return {"image": (features * 255 + 0.5).to(torch.uint8)}, next_state


class RangeScanStep(ObstacleMemoryStep):
    """Takes its ranges from the small `estimator`, which the run trains."""

    def __init__(self, estimator: RangeEstimator, obstacle_memory: ObstacleMemory) -> None:
        super().__init__(obstacle_memory)
        self.estimator = estimator

    @classmethod
    def from_specs(
        cls,
        observation_specs: Mapping[str, ArraySpec],
        options: PreprocessorOptions,
        drive: Mapping[str, Any] | None,
    ) -> Self:
        if not drive:
            raise SettingsError(
                f"learner.range_finder={list(options.range_finder)} is for the rover, and this "
                "environment has no robot. Set it to []."
            )
        estimator = RangeEstimator(observation_specs["image"], options).eval().requires_grad_(False)
        return cls(estimator, ObstacleMemory(estimator.beam_count, drive))

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        images = observation["image"].to(self.estimator.bin_centers.device)
        inverse_ranges = self.estimator.estimate_inverse_ranges(images).cpu()
        return self._compute_features(inverse_ranges, observation["commands"], state)
