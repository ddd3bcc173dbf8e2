"""Sampling of indices in proportion to their weights."""

import numba
import numpy as np


class SumTree:
    """Each node is recomputed from its two children, so rounding errors do not accumulate."""

    def __init__(self, capacity: int) -> None:
        first_leaf_index = 1 << (capacity - 1).bit_length()
        self._nodes = np.zeros(2 * first_leaf_index)
        self.weights = self._nodes[first_leaf_index : first_leaf_index + capacity]

    @property
    def total_weight(self) -> float:
        return float(self._nodes[1])

    def set_weights(self, indices: np.ndarray, weights: np.ndarray) -> None:
        _set_leaves(self._nodes, indices, weights.astype(np.float64, copy=False))

    def sample_indices(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample one index from each of `count` equal strata of the total weight."""
        return _find_leaves(self._nodes, rng.random(count))


@numba.njit(cache=True)
def _set_leaves(nodes: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> None:
    for position, index in enumerate(indices):
        node = len(nodes) // 2 + index
        nodes[node] = weights[position]
        while node > 1:
            node //= 2
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]


@numba.njit(cache=True)
def _find_leaves(nodes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the index of the leaf at each offset, in [0, 1), within its stratum."""
    indices = np.empty(len(offsets), np.int64)
    for stratum, offset in enumerate(offsets):
        node, remaining_weight = 1, (stratum + offset) / len(offsets) * nodes[1]
        while node < len(nodes) // 2:
            node *= 2
            # After rounding, remaining_weight can exceed the left child when the right one is zero.
            if remaining_weight >= nodes[node] and nodes[node + 1] > 0:
                remaining_weight -= nodes[node]
                node += 1
        indices[stratum] = node - len(nodes) // 2
    return indices
