"""The generic pipeline of processing steps."""

import numpy as np

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import StepBatch
from rover_dqn.learning.processors.base import ProcessorPipeline, ProcessorStep

SCALAR_SPEC = ArraySpec((1,), "float32")


class CumulativeSumStep(ProcessorStep):
    def __init__(self, input_key, output_key):
        super().__init__({output_key: SCALAR_SPEC}, state_size=1)
        self._input_key, self._output_key = input_key, output_key

    def forward(self, observation, state):
        total = state + observation[self._input_key]
        return {self._output_key: total}, total


def test_pipeline_chains_steps_and_resets_state_per_environment():
    steps = {"first": CumulativeSumStep("x", "y"), "second": CumulativeSumStep("y", "z")}
    pipeline = ProcessorPipeline({"x": SCALAR_SPEC}, steps)
    assert list(pipeline.output_specs) == ["x", "y", "z"] and pipeline.state_size == 2

    def process_ones(env_indices, is_first):
        observation = {"x": np.ones((len(env_indices), 1), np.float32)}
        batch = StepBatch(*[None] * len(StepBatch._fields))._replace(
            env_indices=np.array(env_indices), observation=observation, is_first=np.array(is_first)
        )
        return pipeline.process_steps(batch).observation["z"].ravel().tolist()

    assert process_ones([0, 1], [True, True]) == [1, 1]
    assert process_ones([1], [False]) == [1 + 2]
    assert process_ones([0, 1], [True, False]) == [1, 1 + 2 + 3]
