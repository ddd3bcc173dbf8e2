"""Index arithmetic on the ring buffer, in which a row's successor is `env_count` indices later.

`is_first` and the other columns have one entry for each index. `write_counts` holds the number of
rows that each environment has written.
"""

import numba
import numpy as np


@numba.njit(cache=True)
def get_history_indices(
    indices: np.ndarray, env_count: int, is_first: np.ndarray, length: int
) -> np.ndarray:
    """Return the `length` indices that end at each of `indices`, shape (batch, length).

    The first row of an episode is repeated in place of the rows before it.
    """
    windows = np.empty((len(indices), length), np.int64)
    for batch_index, index in enumerate(indices):
        for position in range(length - 1, -1, -1):
            windows[batch_index, position] = index
            if not is_first[index]:
                index = (index - env_count) % len(is_first)
    return windows


@numba.njit(cache=True)
def _get_next_index(index: int, write_counts: np.ndarray, is_first: np.ndarray) -> int:
    """Return the successor of `index`, or `index` if it is the last stored row of its episode."""
    env_count, capacity = len(write_counts), len(is_first)
    next_index, env_index = (index + env_count) % capacity, index % env_count
    write_index = (write_counts[env_index] * env_count + env_index) % capacity
    return index if next_index == write_index or is_first[next_index] else next_index


@numba.njit(cache=True)
def get_successor_indices(
    indices: np.ndarray, write_counts: np.ndarray, is_first: np.ndarray, step_count: int
) -> np.ndarray:
    """Return `indices` and their successors, shape (step_count + 1, batch).

    The last stored row of an episode is repeated in place of the rows after it.
    """
    successors = np.empty((step_count + 1, len(indices)), np.int64)
    successors[0] = indices
    for step in range(step_count):
        for batch_index in range(len(indices)):
            successors[step + 1, batch_index] = _get_next_index(
                successors[step, batch_index], write_counts, is_first
            )
    return successors


@numba.njit(cache=True)
def compute_n_step_returns(
    indices: np.ndarray,
    write_counts: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    is_first: np.ndarray,
    n_step: int,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow up to `n_step` steps from each index.

    Return the final indices, the discounted sums of rewards, and the discounts for bootstrapping.
    """
    final_indices = indices.copy()
    returns, discounts = np.zeros(len(indices), np.float32), np.ones(len(indices), np.float32)
    for batch_index in range(len(indices)):
        for _ in range(n_step):
            next_index = _get_next_index(final_indices[batch_index], write_counts, is_first)
            if next_index == final_indices[batch_index] or not discounts[batch_index]:
                break
            final_indices[batch_index] = next_index
            returns[batch_index] += discounts[batch_index] * reward[next_index]
            discounts[batch_index] *= 0 if terminated[next_index] else gamma
    return final_indices, returns, discounts


@numba.njit(cache=True)
def interleave_rows(
    storage: np.ndarray, windows: np.ndarray, positions: tuple[int, ...]
) -> np.ndarray:
    """Gather each window's rows and interleave their elements, which for frames is channels-last.

    Only the length of `positions` is used. It is the window length as a compile-time constant,
    which makes this 20 times faster than PyTorch's transposition.
    """
    length = len(positions)
    stacks = np.empty((len(windows), storage.shape[1] * length), storage.dtype)
    for batch_index in range(len(windows)):
        rows, stack = storage[windows[batch_index]], stacks[batch_index]
        for element_index in range(storage.shape[1]):
            for position in range(length):
                stack[element_index * length + position] = rows[position, element_index]
    return stacks
