"""The encoding of a vector environment's calls and results as standard ROS messages.

Under an environment's name, the topics `request` and `reply` carry named arrays. Each image
observation has a topic of its own, `image`, `image_1` and so on, which carries the frames of all
environments as one tiled image. Each request has an id, which its reply and its images repeat.
"""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from gymnasium import spaces
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import MultiArrayDimension, UInt8MultiArray

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.errors import RoverError
from rover_dqn.nodes.conversions import build_image_message, to_byte_array
from rover_dqn.utils.serialization import flatten_tree, make_contiguous, unflatten_tree

QOS = QoSProfile(depth=4)
# The names that the env node and the trainer node can remap.
ENV_TOPICS = ("env/request", "env/reply", "env/image", *(f"env/image_{i}" for i in range(1, 10)))

EncodedMessage = tuple[UInt8MultiArray, list[Image]]


class Call(StrEnum):
    """The operation that a request asks for."""

    DESCRIBE = "describe"
    RESET = "reset"
    STEP = "step"


class MessageHeader(NamedTuple):
    """The fields of a message that can be read without decoding its data."""

    request_id: str
    image_count: int


def get_image_topic(name: str, index: int) -> str:
    return f"{name}/image_{index}" if index else f"{name}/image"


def find_image_paths(observation: Any) -> list[str]:
    """Return the paths of the images in a reply whose result starts with batch `observation`."""
    _, arrays = flatten_tree({"result": [observation]})
    return [
        path
        for path, array in arrays.items()
        if ArraySpec(shape=array.shape[1:], dtype=array.dtype.name).is_image
    ]


def encode_message(tree: Mapping[str, Any], image_paths: Sequence[str] = ()) -> EncodedMessage:
    """Encode `tree`, which has the key `id`. The arrays at `image_paths` become tiled images."""
    structure, arrays = flatten_tree(tree)
    tiled_images = [build_image_message(_tile_frames(arrays.pop(path))) for path in image_paths]
    for tiled_image in tiled_images:
        tiled_image.header.frame_id = tree["id"]
    arrays["structure"] = np.frombuffer(structure.encode(), np.uint8)
    message = UInt8MultiArray()
    message.layout.dim = [MultiArrayDimension(label=tree["id"], size=len(tiled_images))]
    message.data = to_byte_array(safetensors.numpy.save(make_contiguous(arrays)))
    return message, tiled_images


def read_header(message: UInt8MultiArray) -> MessageHeader:
    [dimension] = message.layout.dim
    return MessageHeader(dimension.label, dimension.size)


def decode_message(
    message: UInt8MultiArray, tiled_images: Mapping[str, Image] = {}, env_count: int = 0
) -> Any:
    """Invert `encode_message`. `tiled_images` are keyed by path, and have `env_count` tiles."""
    arrays = safetensors.numpy.load(message.data.tobytes())
    arrays |= {path: _split_tiles(image, env_count) for path, image in tiled_images.items()}
    return unflatten_tree(arrays["structure"].tobytes().decode(), arrays)


def _compute_grid_shape(tile_count: int) -> tuple[int, int]:
    """Return the row and column counts of the most nearly square grid of exactly `tile_count`."""
    candidates = range(1, math.isqrt(tile_count) + 1)
    row_count = max(candidate for candidate in candidates if tile_count % candidate == 0)
    return row_count, tile_count // row_count


def _tile_frames(frames: np.ndarray) -> np.ndarray:
    frame_count, height, width, channel_count = frames.shape
    row_count, column_count = _compute_grid_shape(frame_count)
    grid = frames.reshape(row_count, column_count, height, width * channel_count).swapaxes(1, 2)
    return grid.reshape(row_count * height, column_count * width, channel_count)


def _split_tiles(tiled_image: Image, frame_count: int) -> np.ndarray:
    row_count, column_count = _compute_grid_shape(frame_count)
    height, width = tiled_image.height // row_count, tiled_image.width // column_count
    grid = np.frombuffer(tiled_image.data, np.uint8).reshape(row_count, height, column_count, -1)
    return grid.swapaxes(1, 2).reshape(frame_count, height, width, -1)


def describe_space(space: spaces.Space) -> tuple[str, dict[Any, Any]]:
    """Return the class name and the arguments from which `build_space` rebuilds `space`."""
    match space:
        case spaces.Box():
            return "Box", {"low": space.low, "high": space.high, "dtype": space.dtype.name}
        case spaces.Discrete():
            return "Discrete", {"n": space.n, "start": space.start}
        case spaces.MultiDiscrete():
            return "MultiDiscrete", {"nvec": space.nvec, "start": space.start}
        case spaces.MultiBinary():
            return "MultiBinary", {"n": space.n}
        case spaces.Dict() | spaces.Tuple():
            children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            return type(space).__name__, {key: describe_space(child) for key, child in children}
    raise RoverError(f"Only spaces of fixed size can be served, not {space}. Wrap the environment.")


def build_space(class_name: str, arguments: dict[str, Any]) -> spaces.Space:
    if class_name not in ("Dict", "Tuple"):
        return getattr(spaces, class_name)(**arguments)
    subspaces = {key: build_space(*description) for key, description in arguments.items()}
    if class_name == "Dict":
        return spaces.Dict(list(subspaces.items()))  # A list keeps the order; a dict is sorted.
    return spaces.Tuple(subspaces.values())
