"""The pipeline that a task and its options select.

It runs once per environment step, before the replay buffer, and not once per update.
"""

from collections.abc import Mapping
from typing import Any

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.learning.options import PreprocessorOptions
from rover_dqn.learning.processors.action_history import LastActionStep, LastRewardStep
from rover_dqn.learning.processors.base import ProcessorPipeline, ProcessorStep
from rover_dqn.learning.processors.color_grid import ColorGridStep
from rover_dqn.learning.processors.goal import GoalEncodingStep
from rover_dqn.learning.processors.range_scan import RangeScanStep
from rover_dqn.learning.range_estimation.model import RangeEstimator


class ObservationPreprocessor(ProcessorPipeline):
    """`metadata` is the environment's. `estimator_model` is the pretrained estimator's file."""

    def __init__(
        self,
        observation_specs: Mapping[str, ArraySpec],
        action_count: int,
        options: PreprocessorOptions,
        metadata: Mapping[str, Any] = {},
    ) -> None:
        drive, estimator_model = metadata.get("drive"), b""
        # The order in which steps add keys is the order of the first linear layer's columns.
        steps: dict[str, ProcessorStep] = {}
        if options.patches:
            steps["color_grid"] = ColorGridStep(observation_specs, options)
        if options.has_pretrained_estimator:
            # Imported here because no other step needs OpenCV, ONNX Runtime or pydantic.
            from rover_dqn.learning.processors.pretrained_scan import PretrainedScanStep

            steps["range_scan"] = step = PretrainedScanStep(observation_specs, options, metadata)
            estimator_model = step.estimator_model
        elif options.range_finder:
            steps["range_scan"] = RangeScanStep.from_specs(observation_specs, options, drive)
        if drive and "goal" in observation_specs:
            steps["goal"] = GoalEncodingStep()
        if options.past_actions:
            steps["last_action"] = LastActionStep(action_count)
        # A deployed robot receives no rewards.
        if options.past_rewards and not drive and "navigation" not in metadata:
            steps["last_reward"] = LastRewardStep()
        super().__init__(observation_specs, steps)
        self.estimator_model = estimator_model

    @property
    def range_estimator(self) -> RangeEstimator | None:
        """The small estimator that the run trains, if any."""
        estimators = (step.estimator for step in self._steps if isinstance(step, RangeScanStep))
        return next(estimators, None)
