"""Inference with an exported policy, on ONNX Runtime."""

from functools import cached_property
from pathlib import Path

import numpy as np

from rover_dqn.core.robot_spec import NavigationSpec
from rover_dqn.core.spaces import ACTION_MASK, LAST_REWARD, RANGES, Observation, parse_action_mask
from rover_dqn.errors import RoverError
from rover_dqn.perception.canonical_view import CanonicalView
from rover_dqn.perception.range_estimator import RangeEstimator
from rover_dqn.policy import onnx_format
from rover_dqn.policy.scan_input import build_training_view, estimate_ranges
from rover_dqn.utils.cpu_cores import CORE_COUNT
from rover_dqn.utils.onnx_session import create_session


class Policy:
    """An exported Q-network, with its preprocessing and its recurrent state.

    `model` is the content of a policy file, and `name` identifies it in error messages.
    """

    def __init__(self, model: bytes, name: str = "The policy") -> None:
        onnx_format.verify_checksum(model, name)
        self._session = create_session(model, name)
        self.spec = onnx_format.read_spec(self._session.get_modelmeta().custom_metadata_map, name)
        *observation_inputs, state_input = self._session.get_inputs()
        self._input_shapes = {
            graph_input.name.removeprefix("observation."): tuple(graph_input.shape[1:])
            for graph_input in observation_inputs
        }
        self._state = np.zeros((1, state_input.shape[1]), np.float32)
        if not self.spec.matches_input_shapes(self._input_shapes):
            raise RoverError(
                f"The metadata of {name} does not match its network, whose inputs are "
                f"{self._input_shapes}. Export it again."
            )

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        """Load a policy file, the policy of a run directory, or the shipped policy by a name."""
        policy = cls._read_file(onnx_format.resolve_policy_path(path))
        if isinstance(path, str) and (task_name := onnx_format.SHIPPED.get(path)):
            navigation = NavigationSpec(follows_goals=task_name == "navigate")
            policy.spec = policy.spec.model_copy(
                update={"env": task_name, "navigation": navigation}
            )
        return policy

    @classmethod
    def _read_file(cls, path: Path) -> "Policy":
        try:
            if not path.is_file() or path.stat().st_size > onnx_format.MAX_BYTES:
                raise OSError(f"no such file under {onnx_format.MAX_BYTES >> 20} MB")
            return cls(path.read_bytes(), str(path))
        except OSError as error:
            raise RoverError(
                f"Cannot read {path}: {error}. Give the policy.onnx of a run."
            ) from None

    @property
    def has_estimator(self) -> bool:
        """Whether the file embeds a pretrained range estimator, which serves any camera."""
        return bool(self.spec.geometry)

    @cached_property
    def training_view(self) -> CanonicalView:
        """The estimator's view of the training environment's frames. Requires `has_estimator`."""
        spec = self.spec
        assert spec.drive and spec.geometry
        return build_training_view(spec.observations["image"], spec.drive.camera, spec.geometry)

    def read_estimator_model(self) -> bytes:
        """Return the contents of the embedded estimator's file, or b"" if there is none."""
        return onnx_format.read_estimator_model(self._session.get_modelmeta().custom_metadata_map)

    def estimate_ranges(self, frames: np.ndarray, view: CanonicalView) -> np.ndarray:
        """Return `observation[RANGES]` for RGB `frames` of the camera of `view`."""
        assert self.spec.drive
        expected_shape = view.camera.height, view.camera.width, 3
        if (actual_shape := np.shape(frames)[1:]) != expected_shape:
            raise RoverError(
                f"This policy takes batches of images of {expected_shape}, not of {actual_shape}."
            )
        return estimate_ranges(self._estimator, frames, view, self.spec.drive.camera)

    @cached_property
    def _estimator(self) -> RangeEstimator:
        return RangeEstimator(self.read_estimator_model(), CORE_COUNT)

    def compute_q_values(self, observation: Observation, first: np.ndarray) -> np.ndarray:
        """Return the Q-values, shape (batch, action_count), of a batch of raw observations.

        `first` is a Boolean array that marks the rows whose recurrent state is reset.

        Actions that `observation[ACTION_MASK]` masks get -inf. A policy that was trained with
        action masks requires that key; for any other it is optional.

        If `has_estimator`, `observation[RANGES]` may replace the image.
        """
        if self.has_estimator and RANGES not in observation:
            ranges = self.estimate_ranges(observation.get("image", np.empty(0)), self.training_view)
            observation = observation | {RANGES: ranges}
        mask = None
        if ACTION_MASK in observation:
            mask = parse_action_mask(observation[ACTION_MASK], len(first), self.spec.action_count)
            observation = observation | {ACTION_MASK: mask}
        elif ACTION_MASK in self._input_shapes:
            raise RoverError(
                "This policy was trained with action masks. Add info['action_mask'] to the "
                f"observation as '{ACTION_MASK}', with shape (batch, {self.spec.action_count})."
            )
        if LAST_REWARD in self._input_shapes and LAST_REWARD not in observation:
            raise RoverError(
                "This policy takes the last reward as an input. Add it to the observation as "
                f"'{LAST_REWARD}', with shape (batch,)."
            )
        actual_shapes = {
            key: np.shape(observation[key])[1:] for key in self._input_shapes if key in observation
        }
        if actual_shapes != self._input_shapes:
            raise RoverError(
                f"This policy takes batches of {self._input_shapes}, not of {actual_shapes}."
            )
        inputs = {f"observation.{key}": observation[key] for key in self._input_shapes}
        inputs["state"] = np.where(
            first[:, None], np.float32(0), self._state[: 1 if first.all() else None]
        )
        q_values, self._state = self._session.run(None, inputs)
        return q_values if mask is None else np.where(mask, q_values, -np.inf)

    def act(self, observation: Observation, first: np.ndarray) -> np.ndarray:
        """Return the greedy action of each row. The arguments are as in `compute_q_values`."""
        return self.compute_q_values(observation, first).argmax(axis=1)
