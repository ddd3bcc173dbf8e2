"""The step that replaces a robot's camera image with the ranges of a pretrained estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rover_dqn.core.robot_geometry import RobotGeometry
from rover_dqn.core.robot_spec import CameraSpec
from rover_dqn.core.spaces import RANGES, ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.errors import SettingsError
from rover_dqn.learning.options import PreprocessorOptions
from rover_dqn.learning.processors.obstacle_memory import ObstacleMemory
from rover_dqn.learning.processors.range_scan import ObstacleMemoryStep
from rover_dqn.learning.range_estimation.model import MIN_RANGE_METERS
from rover_dqn.perception.range_estimator import TRAINING_BATCH_SIZE, RangeEstimator
from rover_dqn.policy.estimator_file import read_estimator_file
from rover_dqn.policy.scan_input import BEAM_COUNT, build_training_view, estimate_ranges
from rover_dqn.utils.cpu_cores import CORE_COUNT


class PretrainedScanStep(ObstacleMemoryStep):
    """The estimator is frozen, and runs outside `forward` and so outside the exported graph.

    `metadata` is that of the environment.
    """

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        options: PreprocessorOptions,
        metadata: Mapping[str, Any],
    ) -> None:
        if not metadata.keys() >= {"drive", "geometry"}:
            raise SettingsError(
                f"learner.estimator={options.estimator} is for the rover, and this environment has "
                "no robot. Set it to none."
            )
        super().__init__(ObstacleMemory(BEAM_COUNT, metadata["drive"]))
        self.estimator_model = options.estimator_model or read_estimator_file(options.estimator)
        thread_count = min(torch.get_num_threads(), CORE_COUNT)  # An actor has one.
        self._estimator = RangeEstimator(self.estimator_model, thread_count, TRAINING_BATCH_SIZE)
        self._camera = CameraSpec.parse_values(metadata["drive"]["camera"])
        geometry = RobotGeometry(**metadata["geometry"])
        self._view = build_training_view(observation_specs["image"], self._camera, geometry)

    def extract_inputs(self, batch: StepBatch) -> dict[str, np.ndarray]:
        frames = batch.observation["image"]
        return {RANGES: estimate_ranges(self._estimator, frames, self._view, self._camera)}

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        inverse_ranges = MIN_RANGE_METERS / observation[RANGES].clamp(min=MIN_RANGE_METERS)
        return self._compute_features(inverse_ranges, observation["commands"], state)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the session, which cannot be copied. The export needs only `forward`."""
        return super().__getstate__() | {"_estimator": None}
