"""Selection of the point of a path to drive toward."""

import numpy as np

from rover_dqn.geometry.se3 import apply_transform

LOOKAHEAD_METERS = 1.0
SAMPLE_SPACING_METERS = 0.05
# The robot joins a path at its first sample that is at most this much farther than the nearest.
JOIN_MARGIN_METERS = 0.3


def compute_arc_lengths(positions: np.ndarray) -> np.ndarray:
    """Return the distance along `positions`, shape (count, 3), from the first to each."""
    return np.append(0, np.linalg.norm(np.diff(positions, axis=0), axis=1).cumsum())


class PathTracker:
    """The lookahead point only advances, so a path may cross itself or end at its start."""

    def __init__(self, positions: np.ndarray) -> None:
        arc_lengths = compute_arc_lengths(positions)
        self._arc_lengths = np.append(
            np.arange(0, arc_lengths[-1], SAMPLE_SPACING_METERS), arc_lengths[-1]
        )
        self._samples = np.column_stack(
            [np.interp(self._arc_lengths, arc_lengths, axis) for axis in positions.T]
        )
        self._index: int | None = None

    @property
    def remaining_length(self) -> float:
        """The path's length beyond the lookahead point. It is 0 once that is the path's end."""
        return float(self._arc_lengths[-1] - self._arc_lengths[self._index or 0])

    def advance_lookahead(self, to_odometry: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the lookahead point's x and y for a robot at `position`, in the odometry's frame.

        `to_odometry` is the 4x4 transform from the path's frame.
        """
        if self._index is None:
            offsets = apply_transform(to_odometry, self._samples)[:, :2] - position
            distances = np.hypot(*offsets.T)
            self._index = int(np.argmax(distances <= distances.min() + JOIN_MARGIN_METERS))
        while True:
            point = apply_transform(to_odometry, self._samples[self._index])[:2]
            if not self.remaining_length or np.hypot(*(point - position)) >= LOOKAHEAD_METERS:
                return point
            self._index += 1
