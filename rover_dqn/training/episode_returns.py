"""The return of every training episode, and the first episode at which the task is solved."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rover_dqn.utils.atomic_write import write_atomically

WINDOW_SIZE = 100


class EpisodeReturns(NamedTuple):
    """Episodes are numbered from 1, across all environments, in the order in which they ended."""

    episode_numbers: np.ndarray
    returns: np.ndarray
    moving_averages: np.ndarray  # Of the last `WINDOW_SIZE` returns, or of all if there are fewer.

    @classmethod
    def from_returns(cls, returns: list[float], episode_count: int) -> "EpisodeReturns":
        """`returns` are those of the last `len(returns)` of `episode_count` episodes."""
        counts, sums = np.arange(1, len(returns) + 1), np.cumsum([0.0, *returns])
        window_sums = sums[1:] - sums[np.maximum(counts - WINDOW_SIZE, 0)]
        moving_averages = window_sums / np.minimum(counts, WINDOW_SIZE)
        return cls(counts + episode_count - len(returns), np.array(returns), moving_averages)

    def find_solving_episode(self, threshold: float | None) -> int | None:
        """Return the first episode that ends a full window with a mean of at least `threshold`."""
        if threshold is None:
            return None
        first_index = WINDOW_SIZE - 1
        indices = np.flatnonzero(self.moving_averages[first_index:] >= threshold)
        return int(self.episode_numbers[first_index + indices[0]]) if len(indices) else None

    def format_solved_status(self, threshold: float) -> str:
        if episode := self.find_solving_episode(threshold):
            return (
                f"Solved in {episode} episodes: "
                f"the last {WINDOW_SIZE} averaged {threshold:g} or more."
            )
        return f"Not solved yet: no {WINDOW_SIZE} episodes in a row have averaged {threshold:g}."

    def write_csv(self, path: Path) -> None:
        rows = zip(*(column.round(6).tolist() for column in self), strict=True)
        with write_atomically(path) as temporary_path, temporary_path.open("w", newline="") as file:
            csv.writer(file).writerows([("episode", "score", f"mean_{WINDOW_SIZE}"), *rows])
