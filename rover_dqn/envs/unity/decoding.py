"""Conversion of a player's messages to the specs and arrays of `mlagents_envs`."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)
from PIL import Image

from rover_dqn.envs.unity import schema

MAX_PIXEL_COUNT, MAX_CONTINUOUS_ACTION_SIZE = 2**24, 10_000
# The exceptions that a malformed message raises. Pillow raises SyntaxError for a corrupt PNG.
DECODING_ERRORS = (
    ValueError,
    LookupError,
    OSError,
    SyntaxError,
    DecodeError,
    Image.DecompressionBombError,
)
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CHANNELS_LAST = (*[DimensionProperty.TRANSLATIONAL_EQUIVARIANCE] * 2, DimensionProperty.NONE)


def decode_behavior_spec(brain: Any, agent: Any) -> BehaviorSpec:
    """Take the action spec from `brain`, and the observation specs from the `AgentInfo` `agent`."""
    observation_specs = []
    for index, array in enumerate(decode_observations(brain, agent)):
        # API-4 has no Observation messages, so an empty one supplies the defaults.
        message = (agent.observations[index:] or [schema.Observation()])[0]
        properties = tuple(map(DimensionProperty, message.dimension_properties or [0] * array.ndim))
        observation_specs.append(
            ObservationSpec(
                array.shape,
                _CHANNELS_LAST if array.dtype == np.uint8 else properties,
                ObservationType(message.observation_type),
                message.name,
            )
        )
    action_spec = _decode_action_spec(brain)
    has_empty_branch = any(size < 1 for size in action_spec.discrete_branches)
    if has_empty_branch or not 0 <= action_spec.continuous_size <= MAX_CONTINUOUS_ACTION_SIZE:
        raise ValueError(f"the action spec is invalid: {action_spec}")
    return BehaviorSpec(observation_specs, action_spec)


def _decode_action_spec(brain: Any) -> ActionSpec:
    if isinstance(brain, schema.Api4BrainParameters):
        sizes = (brain.action_count,)
    elif brain.action_spec.continuous_size or brain.action_spec.branch_sizes:
        return ActionSpec(brain.action_spec.continuous_size, tuple(brain.action_spec.branch_sizes))
    else:
        sizes = tuple(brain.action_sizes)
    if brain.action_space_type == schema.SPACE_TYPE_CONTINUOUS:
        return ActionSpec(sizes[0], ())
    return ActionSpec(0, sizes)


def decode_action_masks(agents: Sequence[Any], action_spec: ActionSpec) -> list[np.ndarray] | None:
    """Return `DecisionSteps.action_mask`: for each branch, (agent, action), true where masked.

    An agent's message holds its branches' masks concatenated, or nothing. If none of `agents` has
    a mask, the result is None.
    """
    if not any(agent.action_mask for agent in agents):
        return None
    size = sum(action_spec.discrete_branches)
    masks = [list(agent.action_mask) or [False] * size for agent in agents]
    if wrong_sizes := {len(mask) for mask in masks} - {size}:
        raise ValueError(f"action_mask has {wrong_sizes.pop()} entries, expected {size}")
    return np.split(np.array(masks), np.cumsum(action_spec.discrete_branches)[:-1], axis=1)


def decode_observations(brain: Any, agent: Any) -> list[np.ndarray]:
    """Return an array for each sensor. A PNG is channels-last uint8, whatever shape it declares."""
    if not isinstance(brain, schema.Api4BrainParameters):
        return list(map(_decode_observation, agent.observations))
    images = [
        _apply_channel_mapping(_decode_pngs(png), [0, 0, 0] if camera.grayscale else [0, 1, 2])
        for png, camera in zip(agent.pngs, brain.cameras, strict=True)
    ]
    return [*images, np.array(agent.vector, np.float32)] if agent.vector else images


def _decode_observation(observation: Any) -> np.ndarray:
    if observation.compression != schema.COMPRESSION_PNG:
        return np.array(observation.floats.values, np.float32).reshape(observation.shape)
    pixels = _decode_pngs(observation.pngs)
    channel_count = math.prod(observation.shape) // math.prod(pixels.shape[:2])
    default_mapping = [0, 0, 0] if channel_count == 1 else range(channel_count)
    mapping = observation.channel_mapping or default_mapping
    if not 0 < len(mapping) <= pixels.shape[2] or not 0 <= max(mapping) < len(mapping):
        raise ValueError(
            f"the channels of an image with shape {pixels.shape} do not match its declared shape "
            f"{observation.shape} or its channel mapping"
        )
    return _apply_channel_mapping(pixels, mapping)


def _decode_pngs(pngs: bytes) -> np.ndarray:
    """Decode concatenated PNG files, of three channels each, to (height, width, channel)."""
    files = (io.BytesIO(_PNG_SIGNATURE + body) for body in pngs.split(_PNG_SIGNATURE)[1:])
    images = [Image.open(file, formats=["PNG"]) for file in files]
    if sum(image.width * image.height for image in images) > MAX_PIXEL_COUNT:
        raise ValueError(f"an image exceeds {MAX_PIXEL_COUNT >> 20} megapixels")
    return np.dstack([np.asarray(image.convert("RGB")) for image in images])


def _apply_channel_mapping(pixels: np.ndarray, mapping: Sequence[int]) -> np.ndarray:
    """Return an image whose channel c is the mean of the channels i with `mapping[i] == c`."""
    if list(mapping) == list(range(len(mapping))):
        return pixels[..., : len(mapping)]
    sources = (np.flatnonzero(np.equal(mapping, channel)) for channel in range(max(mapping) + 1))
    channels = [pixels[..., indices].mean(axis=2) for indices in sources]
    return np.dstack(channels).round().astype(np.uint8)
