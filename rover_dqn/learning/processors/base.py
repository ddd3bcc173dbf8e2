"""A pipeline of observation processing steps, each with output specs and optional state."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.core.steps import StepBatch


class ProcessorStep(nn.Module):
    """Adds or replaces the observation keys in `output_specs`.

    A step keeps no state itself, so that it can be exported. It receives and returns a tensor of
    shape (batch, state_size), which is all zeros at the start of an episode.
    """

    def __init__(self, output_specs: Mapping[str, ArraySpec], state_size: int = 0) -> None:
        super().__init__()
        self.output_specs, self.state_size = output_specs, state_size

    def extract_inputs(self, batch: StepBatch) -> dict[str, np.ndarray]:
        """Return the arrays that `forward` reads in addition to the environment's observation."""
        return {}

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return the arrays of `output_specs`, and the next state."""
        raise NotImplementedError


class ProcessorPipeline(nn.Module):
    """Applies `steps` in order. Its state is the concatenation of theirs.

    The names in `steps` become part of the names of the weights in a policy file.
    """

    def __init__(
        self, observation_specs: Mapping[str, ArraySpec], steps: Mapping[str, ProcessorStep]
    ) -> None:
        super().__init__()
        self.steps = nn.ModuleDict(steps)
        # The list keeps the element type, which `nn.ModuleDict` does not.
        self._steps = list(steps.values())
        self.output_specs = dict(observation_specs)
        for step in self._steps:
            self.output_specs |= step.output_specs
        self.state_size = sum(step.state_size for step in self._steps)
        self._env_states = np.zeros((0, self.state_size), np.float32)

    def forward(
        self, observation: Mapping[str, Tensor], state: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return the processed observation and the next state."""
        outputs, next_states, offset = dict(observation), [], 0
        for step in self._steps:
            step_outputs, next_state = step(outputs, state[:, offset : offset + step.state_size])
            outputs |= step_outputs
            if step.state_size:
                next_states.append(next_state)
                offset += step.state_size
        return outputs, torch.cat(next_states, dim=1) if next_states else state

    def process_steps(self, batch: StepBatch) -> StepBatch:
        """Return `batch` with processed observations, and advance its environments' states.

        The first batch must have a row for every environment.
        """
        if not self._steps:
            return batch
        if not len(self._env_states):
            self._env_states = np.zeros((len(batch.env_indices), self.state_size), np.float32)
        inputs = dict(batch.observation)
        for step in self._steps:
            inputs |= step.extract_inputs(batch)
        outputs, next_states = self.forward(
            {key: torch.from_numpy(array) for key, array in inputs.items()},
            torch.from_numpy(self._env_states[batch.env_indices] * ~batch.is_first[:, None]),
        )
        self._env_states[batch.env_indices] = next_states.numpy()
        return batch._replace(observation={key: tensor.numpy() for key, tensor in outputs.items()})
