"""Allocation and reading of the replay buffer's observation arrays, on the host or on a GPU."""

import math
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from rover_dqn.core.spaces import ArraySpec
from rover_dqn.errors import SettingsError
from rover_dqn.learning.replay.indexing import interleave_rows
from rover_dqn.learning.torch_utils.devices import CPU, copy_to_device, get_free_memory_bytes

_ROW_OVERHEAD_BYTES = 48  # The step columns and the sum tree.
_MAX_GPU_MEMORY_FRACTION = 0.7


def select_storage_device(
    specs: Collection[ArraySpec], capacity: int, preferred_device: torch.device
) -> torch.device:
    """Return `preferred_device` if `capacity` rows fit on it, and otherwise the CPU."""
    if preferred_device != CPU:
        available_bytes = _MAX_GPU_MEMORY_FRACTION * get_free_memory_bytes(preferred_device)
        if _compute_required_bytes(specs, capacity) < available_bytes:
            return preferred_device
    check_host_memory(specs, capacity)
    return CPU


def check_host_memory(specs: Collection[ArraySpec], capacity: int) -> None:
    required_bytes = _compute_required_bytes(specs, capacity)
    if required_bytes > (free_bytes := get_free_memory_bytes(CPU)):
        raise SettingsError(
            f"A replay buffer of {capacity} steps needs {required_bytes / 1e9:.1f} GB, and "
            f"{free_bytes / 1e9:.1f} GB is free. Decrease learner.replay_size or the image size."
        )


def allocate_storage(spec: ArraySpec, capacity: int, device: torch.device) -> Tensor:
    shape = (capacity, *spec.shape)
    if device == CPU:  # NumPy commits the pages of a zero array only when they are written.
        return torch.from_numpy(np.zeros(shape, spec.dtype))
    return torch.zeros(shape, dtype=getattr(torch, spec.dtype), device=device)


def gather_stacks(storage: Tensor, windows: np.ndarray) -> Tensor:
    """Return the rows at `windows` (batch, length), with shape (batch, *row shape, length)."""
    if not storage.is_cpu:
        return storage[copy_to_device(windows, storage.device)].movedim(1, -1)
    rows = storage.numpy().reshape(len(storage), -1)
    stacks = interleave_rows(rows, windows, tuple(range(windows.shape[1])))
    return torch.from_numpy(stacks.reshape(len(windows), *storage.shape[1:], -1))


def _compute_required_bytes(specs: Collection[ArraySpec], capacity: int) -> int:
    row_bytes = sum(math.prod(spec.shape) * np.dtype(spec.dtype).itemsize for spec in specs)
    return capacity * (row_bytes + _ROW_OVERHEAD_BYTES)
