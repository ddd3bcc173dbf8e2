"""The transforms between a robot's frames, independent of the library that receives them."""

from typing import NamedTuple, Protocol

import numpy as np


class StampedTransform(NamedTuple):
    matrix: np.ndarray  # 4x4, from the source frame to the target frame.
    stamp: float  # In seconds; 0 for a static transform.


class TransformSource(Protocol):
    def lookup_transform(self, target_frame: str, source_frame: str) -> StampedTransform | None:
        """Return the latest transform, or None if the frames are not connected."""

    def is_descendant(self, frame: str, ancestor_frame: str) -> bool: ...
