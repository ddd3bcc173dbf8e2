"""Export of a network as a policy file, and import of a policy file's weights for --init."""

import copy
import io
import math
import warnings
from collections.abc import Mapping
from itertools import accumulate, pairwise

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from rover_dqn.core.spaces import ACTION_MASK, LAST_ACTION, LAST_REWARD, RANGES
from rover_dqn.errors import SettingsError
from rover_dqn.learning.networks.q_network import QNetwork, mask_q_values
from rover_dqn.learning.networks.recurrent import RecurrentQNetwork
from rover_dqn.learning.networks.value_rescaling import invert_rescaling
from rover_dqn.learning.processors.pipeline import ObservationPreprocessor
from rover_dqn.policy import onnx_format
from rover_dqn.policy.scan_input import BEAM_COUNT
from rover_dqn.policy.spec import PolicySpec

# An exported policy samples no noise and updates no batch statistics.
_TRAINING_ONLY_SUFFIXES = ("_sigma", "num_batches_tracked")


class _InferenceModel(nn.Module):
    """Preprocessing, frame stacking and the Q-network, as a function of an explicit state.

    The state (batch, state_size) is all zeros at the start of an episode. It concatenates the frame
    history, the last greedy action (one-hot), the preprocessor's state and the LSTM's state.
    """

    def __init__(self, network: QNetwork, preprocessor: ObservationPreprocessor) -> None:
        super().__init__()
        self.network, self.preprocessor = network, preprocessor
        self._past_frame_count = network.options.frame_stack - 1
        self._array_sizes = {
            key: math.prod(spec.shape) for key, spec in preprocessor.output_specs.items()
        }
        history_size = self._past_frame_count * sum(self._array_sizes.values())
        self._segment_sizes = (
            1 + history_size if history_size else 0,
            self._array_sizes.get(LAST_ACTION, 0),
            preprocessor.state_size,
            network.state_size if isinstance(network, RecurrentQNetwork) else 0,
        )
        self.state_size = sum(self._segment_sizes)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the Q-values (batch, action) and the next state."""
        frame_history, last_action, preprocessor_state, lstm_state = (
            state[:, start:end]
            for start, end in pairwise(accumulate(self._segment_sizes, initial=0))
        )
        stacks, preprocessor_state = self.preprocessor(
            {**observation, LAST_ACTION: last_action}, preprocessor_state
        )
        if self._past_frame_count:
            stacks, frame_history = self._stack_frames(stacks, frame_history)
        if isinstance(self.network, RecurrentQNetwork):
            values, lstm_state = self.network.unroll_sequences(stacks, lstm_state)
            q_values = invert_rescaling(values[0, :, 0])
        else:
            q_values = self.network.compute_q_values(self.network(stacks))
        q_values = mask_q_values(q_values, observation)
        if action_count := self._array_sizes.get(LAST_ACTION):
            greedy_actions = q_values.argmax(dim=1, keepdim=True)
            last_action = (greedy_actions == torch.arange(action_count)).float()
        segments = (frame_history, last_action, preprocessor_state, lstm_state)
        nonempty_segments = [
            segment for segment, size in zip(segments, self._segment_sizes, strict=True) if size
        ]
        return q_values, torch.cat(nonempty_segments, dim=1) if nonempty_segments else state

    def _stack_frames(
        self, observation: Mapping[str, Tensor], frame_history: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return frame stacks like those of the replay buffer, and the next `frame_history`.

        The history is a flag that is 1 once an episode has started, then each key's past frames.
        """
        history_sizes = [self._past_frame_count * size for size in self._array_sizes.values()]
        started_flags, *histories = frame_history.split([1, *history_sizes], dim=1)
        stacks, next_histories = {}, [torch.ones_like(started_flags)]
        for (key, size), history in zip(self._array_sizes.items(), histories, strict=True):
            frame = observation[key].reshape(-1, size, 1).float()
            past_frames = history.reshape(-1, size, self._past_frame_count)
            past_frames = torch.where(started_flags[..., None] > 0, past_frames, frame)
            stacks[key] = torch.cat([past_frames, frame], dim=2)
            next_histories.append(stacks[key][..., 1:].flatten(1))
        return stacks, torch.cat(next_histories, dim=1)


def export_policy(
    network: QNetwork,
    preprocessor: ObservationPreprocessor,
    spec: PolicySpec,
    requires_action_mask: bool = False,
) -> bytes:
    """Return the contents of a policy file."""
    model = copy.deepcopy(_InferenceModel(network, preprocessor)).cpu().eval()
    batch_size = 2
    observation = {
        key: torch.from_numpy(np.zeros((batch_size, *array_spec.shape), array_spec.dtype))
        for key, array_spec in spec.observations.items()
    }
    if preprocessor.estimator_model:
        del observation["image"]
        observation[RANGES] = torch.zeros(batch_size, BEAM_COUNT)
    if LAST_REWARD in preprocessor.output_specs:
        observation[LAST_REWARD] = torch.zeros(batch_size)
    if requires_action_mask:
        observation[ACTION_MASK] = torch.ones(batch_size, spec.action_count, dtype=torch.bool)
    input_names = [*(f"observation.{key}" for key in observation), "state"]
    output_names = ["q", "next_state"]
    buffer = io.BytesIO()
    # The tracing exporter is deprecated and emits many warnings. It is used because a run exports
    # for every validation, and the exporter based on `torch.export` takes seconds longer each time.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (observation, torch.zeros(batch_size, model.state_size)),
            buffer,  # type: ignore[arg-type]
            input_names=input_names,
            output_names=output_names,
            dynamic_axes={name: {0: "batch"} for name in input_names + output_names},
            opset_version=17,
            do_constant_folding=False,  # Folding would remove initializers that --init reads.
            dynamo=False,
        )
    return write_policy_metadata(buffer.getvalue(), spec, preprocessor.estimator_model)


def write_policy_metadata(
    model_bytes: bytes, spec: PolicySpec, estimator_model: bytes = b""
) -> bytes:
    """Return the same ONNX model with `spec`, `estimator_model` and a new checksum as metadata."""
    model = onnx.load_from_string(model_bytes)
    onnx.helper.set_model_props(model, onnx_format.build_metadata(spec, estimator_model))
    return onnx_format.write_checksum(model.SerializeToString())


def load_onnx_weights(
    model_bytes: bytes, network: QNetwork, preprocessor: ObservationPreprocessor
) -> None:
    """Load the weights of a policy file into `network` and `preprocessor`.

    If only one of the policy and the task has a goal, only the range estimator is loaded. A
    pretrained estimator replaces the policy's learned one.
    """
    graph = onnx.load_from_string(model_bytes).graph
    model = _InferenceModel(network, preprocessor)
    weights, expected_weights = _read_weights(graph), model.state_dict()
    has_goal_input = any(graph_input.name == "observation.goal" for graph_input in graph.input)
    if preprocessor.estimator_model:
        weights = {name: weights[name] for name in weights if not name.startswith("preprocessor.")}
    has_estimator = preprocessor.range_estimator or preprocessor.estimator_model
    if has_estimator and has_goal_input != ("goal" in preprocessor.output_specs):
        weights, expected_weights = (
            {name: weight for name, weight in source.items() if name.startswith("preprocessor.")}
            for source in (weights, expected_weights)
        )
    if mismatch := _find_shape_mismatch(weights, expected_weights):
        raise SettingsError(
            f"Cannot load the policy of --init, which has another network: {mismatch}. Remove "
            "--agent and any option that changes the network, the image or the actions."
        )
    model.load_state_dict(weights, strict=False)


def _read_weights(graph: onnx.GraphProto) -> dict[str, Tensor]:
    """Return the initializers of `graph`, by their keys in `_InferenceModel.state_dict`."""
    weights = {
        initializer.name: torch.tensor(onnx.numpy_helper.to_array(initializer))
        for initializer in graph.initializer
    }
    # The exporter stores equal weights once, and derives the duplicates with Identity nodes.
    weights |= {
        node.output[0]: weights[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in weights
    }
    return onnx_format.rename_weights(weights, onnx_format.INITIALIZER_RENAMES)


def _find_shape_mismatch(
    weights: Mapping[str, Tensor], expected_weights: Mapping[str, Tensor]
) -> str | None:
    """Describe the first weight that is unexpected, has the wrong shape or is missing."""
    for name, weight in weights.items():
        if name not in expected_weights:
            return f"parameter {name} is unexpected"
        if weight.shape != (expected_shape := expected_weights[name].shape):
            return (
                f"parameter {name} has shape {tuple(weight.shape)}, "
                f"expected {tuple(expected_shape)}"
            )
    for name in expected_weights:
        if name not in weights and not name.endswith(_TRAINING_ONLY_SUFFIXES):
            return f"parameter {name} is missing"
    return None
