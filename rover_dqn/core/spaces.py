"""Observations of any fixed-size Gymnasium space, as flat dictionaries of arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rover_dqn.errors import RoverError, SettingsError

DEFAULT_OBSERVATION_KEY = "observation"
LAST_ACTION, LAST_REWARD = ".last_action", ".last_reward"
# The key of an optional Boolean array, (batch, action_count), that is true for allowed actions.
# It accompanies an observation, but has no ArraySpec and is not an input of the Q-network.
ACTION_MASK = ".action_mask"
# The key of the ranges that a pretrained estimator computes from a robot's `image`.
RANGES = ".ranges"
MAX_CATEGORIES = 100_000

Observation = dict[str, np.ndarray]
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class ArraySpec:
    """The shape and dtype of one observation array, without the batch axis.

    A discrete array has `categories`: the first value and the number of values of each element.
    """

    shape: tuple[int, ...]
    dtype: str
    categories: tuple[tuple[int, int], ...] = ()

    @property
    def is_image(self) -> bool:
        return self.dtype == "uint8" and len(self.shape) == 3 and self.shape[2] in (1, 3)


class ObservationFlattener:
    """Flattens nested observations. Each array is named by its key path, joined with dots."""

    def __init__(self, space: spaces.Space) -> None:
        self._key_paths: dict[str, KeyPath] = {}
        self.specs: dict[str, ArraySpec] = {}
        for key_path, subspace in _iterate_subspaces(space):
            name = ".".join(map(str, key_path)) or DEFAULT_OBSERVATION_KEY
            if name in self.specs:
                raise SettingsError(f"Two observation subspaces are named '{name}'. Rename one.")
            self._key_paths[name] = key_path
            self.specs[name] = _build_array_spec(name, subspace)

    def __call__(self, observation: Any) -> Observation:
        """Return a copy of each array in `observation`, since an environment may reuse its own."""
        arrays = {}
        for name, key_path in self._key_paths.items():
            value = observation
            for key in key_path:
                value = value[key]
            arrays[name] = np.array(value, self.specs[name].dtype)
        return arrays


def parse_action_mask(values: Any, row_count: int, action_count: int) -> np.ndarray:
    """Return `values` as a new Boolean array. A None or all-false row allows every action."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        # Gymnasium batches lists and tuples in an object array, with None for a missing entry.
        values = [[0] * action_count if row is None else row for row in values]
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.empty(0)
    mask = array == 1
    if array.shape != (row_count, action_count) or (mask != array).any():
        raise RoverError(
            f"action_mask must have shape {(row_count, action_count)}, with 1 for each allowed "
            f"action and 0 for each masked action, but it is {values!r:.200}."
        )
    return mask | ~mask.any(axis=1, keepdims=True)


def _iterate_subspaces(
    space: spaces.Space, key_path: KeyPath = ()
) -> Iterator[tuple[KeyPath, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, subspace in children:
            yield from _iterate_subspaces(subspace, (*key_path, key))
    else:
        yield key_path, space


def _build_array_spec(name: str, space: spaces.Space) -> ArraySpec:
    match space:
        case spaces.Box() if space.dtype == np.uint8:
            return ArraySpec(space.shape, "uint8")
        case spaces.Box() | spaces.MultiBinary():
            return ArraySpec(space.shape, "float32")
        case spaces.Discrete() | spaces.MultiDiscrete():
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            if sum(counts.tolist()) > MAX_CATEGORIES:
                raise SettingsError(
                    f"'{name}' has more than {MAX_CATEGORIES:,} categories. "
                    "Split it into smaller subspaces, or use a Box."
                )
            categories = zip(np.ravel(space.start).tolist(), counts.tolist(), strict=True)
            return ArraySpec(space.shape or (), "int64", tuple(categories))
    raise SettingsError(
        f"A network needs observations of fixed size, and '{name}' is {space}. Wrap the "
        "environment in gymnasium.wrappers.FilterObservation or TransformObservation."
    )
