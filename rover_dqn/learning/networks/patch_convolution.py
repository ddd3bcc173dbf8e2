"""Convolutions that evaluate each distinct patch of a batch once.

A game's frames consist of a few sprites on flat colors, so most patches are duplicates. The results
and gradients equal those of the dense convolutions, except for the order of summation.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# If more of the first layer's patches are distinct, dense convolutions are faster.
MAX_DISTINCT_FRACTION = 0.4
CHANNELS_PER_WORD = 4  # Patches of int16 are compared as int64 words.
MAX_ROW_LENGTH = 512  # Lengths are passed as tuples, which Numba limits to 1,000 elements.
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


def convolve_distinct_patches(
    pixels: np.ndarray, baseline: np.ndarray, scale: float, convolutions: Sequence[nn.Conv2d]
) -> Tensor | None:
    """Apply `convolutions`, each followed by ReLU, to `(pixels - baseline) * scale`.

    `pixels` is uint8 with shape (batch, height, width, channels), and the result is channels-last
    too. `baseline` is one int16 image. Return None if too few patches are duplicates, or if
    a layer is too wide.
    """
    grid, activations = pixels, None
    for layer in convolutions:
        geometry = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
        max_fraction = MAX_DISTINCT_FRACTION if activations is None else 1.0
        row_words = tuple(range(layer.kernel_size[0] * baseline[0, 0].nbytes // 8))
        if max(len(row_words), layer.out_channels) > MAX_ROW_LENGTH:
            return None
        grid, patches = _find_distinct_patches(grid, baseline, *geometry, max_fraction, row_words)
        if not len(patches):
            return None
        if activations is None:
            inputs = torch.from_numpy(patches.view(np.int16)) * scale
        else:
            inputs = _GatherRows.apply(activations, patches).flatten(1)
        weight = layer.weight.permute(0, 2, 3, 1).flatten(1)
        activations = functional.linear(inputs, weight, layer.bias).relu_().float()
        baseline = np.zeros_like(grid[0])
    return _GatherRows.apply(activations, grid[..., 0])


class _GatherRows(torch.autograd.Function):
    """Returns `rows[numbers - 1]`, or zeros where a number is 0, which denotes padding."""

    @staticmethod
    def forward(context: Any, rows: Tensor, numbers: np.ndarray) -> Tensor:
        context.numbers, context.row_count = numbers.reshape(-1), len(rows)
        columns = tuple(range(rows.shape[1]))
        gathered = _gather_rows(rows.detach().numpy(), context.numbers, columns)
        return torch.from_numpy(gathered.reshape(*numbers.shape, -1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        rows = gradient.contiguous().flatten(0, -2).numpy()
        columns = tuple(range(rows.shape[1]))
        return torch.from_numpy(_sum_rows(rows, context.numbers, context.row_count, columns)), None


@numba.njit(cache=True, nogil=True)
def _find_distinct_patches(
    grid: np.ndarray,
    baseline: np.ndarray,
    kernel_size: int,
    stride: int,
    padding: int,
    max_fraction: float,
    row_words: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Number the zero-padded patches of `grid - baseline` by their contents, starting from 1.

    Return the numbers (batch, rows, columns, 1), and the distinct patches as rows of int64 words,
    or no patches if they exceed `max_fraction` of all. Only the length of `row_words` is used: it
    is the number of words in a patch's row, as a compile-time constant.
    """
    batch_size, height, width, depth = grid.shape
    row_count = (height + 2 * padding - kernel_size) // stride + 1
    column_count = (width + 2 * padding - kernel_size) // stride + 1
    numbers = np.empty((batch_size, row_count, column_count, 1), np.int64)
    max_count, row_length = int(max_fraction * numbers.size), len(row_words)
    patches = np.empty((max_count + 1, kernel_size * row_length), np.int64)
    table = np.zeros(4 << int(np.log2(max_count + 1)), np.int32)  # With linear probing.
    padded = np.zeros((height + 2 * padding, (width + 2 * padding) * depth), baseline.dtype)
    words, cell_length = padded.view(np.int64), row_length // kernel_size
    images, subtrahend = grid.reshape(batch_size, height, -1), baseline.reshape(height, -1)

    top = left = 0

    # Unsigned indices need no check for negative values, which would prevent vectorization.
    def get_word(y: int, x: int) -> int:
        return words[np.uint64(top + y), np.uint64(left + x)]

    def equals_patch(number: int) -> bool:
        mismatch = 0
        for y in range(kernel_size):
            for x in range(row_length):
                word = patches[np.uint64(number), np.uint64(y * row_length + x)]
                mismatch |= word ^ get_word(y, x)
        return mismatch == 0

    def hash_patch() -> int:
        digest = 0
        for y in range(kernel_size):
            for x in range(row_length):
                digest += get_word(y, x) * (2 * x + 1) ** 5
            digest *= _HASH_MULTIPLIER
            digest ^= digest >> 32
        return digest & (len(table) - 1)

    count = number = 0
    for index in range(batch_size):
        for y in range(height):
            for x in range(width * depth):
                difference = images[index, y, x] - subtrahend[y, x]
                padded[y + padding, np.uint64(x + padding * depth)] = difference
        for row in range(row_count):
            for column in range(column_count):
                top, left = row * stride, column * stride * cell_length
                if not (number and equals_patch(number)):  # Most patches equal the previous one.
                    slot = hash_patch()
                    while table[slot] and not equals_patch(table[slot]):
                        slot = (slot + 1) & (len(table) - 1)
                    if not table[slot]:
                        if count == max_count:
                            return numbers, patches[:0]
                        table[slot] = count = count + 1
                        for y in range(kernel_size):
                            for x in range(row_length):
                                patches[count, y * row_length + x] = get_word(y, x)
                    number = table[slot]
                numbers[index, row, column, 0] = number
    return numbers, patches[1 : count + 1]


@numba.njit(cache=True, nogil=True)
def _gather_rows(rows: np.ndarray, numbers: np.ndarray, columns: tuple[int, ...]) -> np.ndarray:
    gathered = np.empty((len(numbers), len(columns)), np.float32)
    for index, number in enumerate(numbers):
        if number:
            for column in range(len(columns)):
                gathered[index, column] = rows[number - 1, column]
        else:
            gathered[index] = 0
    return gathered


@numba.njit(cache=True, nogil=True)
def _sum_rows(
    rows: np.ndarray, numbers: np.ndarray, row_count: int, columns: tuple[int, ...]
) -> np.ndarray:
    sums = np.zeros((row_count + 1, len(columns)), np.float32)
    for index, number in enumerate(numbers):
        for column in range(len(columns)):
            sums[number, column] += rows[index, column]
    return sums[1:]
