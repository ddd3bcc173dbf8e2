"""The episodic intrinsic reward of Never Give Up, from an embedding's nearest neighbors."""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

NEIGHBOR_COUNT = 10
MEMORY_CAPACITY = 1000
KERNEL_EPSILON = 1e-4
CLUSTER_DISTANCE = 0.008
MIN_SIMILARITY, MAX_SIMILARITY = 0.001, 8
# The reward saturates at this value, at a third of the mean distance. Without the limit, noise in
# the embedding outweighs the lifelong factor and draws exploring policies away from the frontier.
MAX_EPISODIC_REWARD = 10
RUNNING_MEAN_WINDOW = 10_000


def compute_episodic_reward(normalized_distances: np.ndarray) -> np.ndarray:
    """Return rewards from squared distances, shape (..., neighbor), divided by their mean."""
    kernels = KERNEL_EPSILON / ((normalized_distances - CLUSTER_DISTANCE).clip(0) + KERNEL_EPSILON)
    similarity = np.sqrt(kernels.sum(axis=-1)) + MIN_SIMILARITY
    return np.where(similarity > MAX_SIMILARITY, 0, 1 / similarity)


class EpisodicMemory:
    """Holds the last `MEMORY_CAPACITY` embeddings of each environment's current episode."""

    def __init__(self, env_count: int, embedding_size: int) -> None:
        self._embeddings = np.zeros((env_count, MEMORY_CAPACITY, embedding_size), np.float32)
        self._write_counts = np.zeros(env_count, np.int64)
        self._mean_squared_distance, self._distance_count = 0.0, 0

    def add_and_compute_rewards(
        self, env_indices: np.ndarray, embeddings: np.ndarray, is_first: np.ndarray
    ) -> np.ndarray:
        """Store one embedding for each of `env_indices`, and return their rewards in [0, 1]."""
        counts = self._write_counts[env_indices] * ~is_first
        distances = _compute_neighbor_distances(self._embeddings, env_indices, counts, embeddings)
        self._embeddings[env_indices, counts % MEMORY_CAPACITY] = embeddings
        self._write_counts[env_indices] = counts + 1
        self._update_running_mean(distances[np.isfinite(distances)])
        rewards = compute_episodic_reward(distances / max(self._mean_squared_distance, 1e-12))
        return (rewards / MAX_EPISODIC_REWARD).clip(max=1) * ~is_first

    def _update_running_mean(self, squared_distances: np.ndarray) -> None:
        if count := len(squared_distances):
            max_count = max(RUNNING_MEAN_WINDOW, count)
            self._distance_count = min(self._distance_count + count, max_count)
            deviation = float(squared_distances.mean() - self._mean_squared_distance)
            self._mean_squared_distance += deviation * count / self._distance_count

    def state_dict(self) -> dict[str, Any]:
        return {
            "spots": self._embeddings[:, : self._write_counts.max()],
            "counts": self._write_counts,
            "usual": self._mean_squared_distance,
            "seen": self._distance_count,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._embeddings[:, : state["spots"].shape[1]] = state["spots"]
        self._write_counts[:] = state["counts"]
        self._mean_squared_distance, self._distance_count = state["usual"], state["seen"]


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _compute_neighbor_distances(
    memory: np.ndarray, env_indices: np.ndarray, counts: np.ndarray, embeddings: np.ndarray
) -> np.ndarray:
    """Return ascending squared distances, shape (batch, NEIGHBOR_COUNT), padded with infinity."""
    distances = np.full((len(env_indices), NEIGHBOR_COUNT), np.inf)
    for row, env_index in enumerate(env_indices):
        for stored_embedding in memory[env_index, : counts[row]]:
            distance = 0.0
            for axis in range(len(stored_embedding)):
                distance += (stored_embedding[axis] - embeddings[row, axis]) ** 2
            if distance < distances[row, -1]:
                for rank in range(NEIGHBOR_COUNT):
                    if distance < distances[row, rank]:
                        distances[row, rank], distance = distance, distances[row, rank]
    return distances
