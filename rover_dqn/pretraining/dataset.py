"""Training batches from memory-mapped shards."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import safe_open

from rover_dqn.pretraining.samples import Sample

Arrays = dict[str, np.ndarray]


class Dataset:
    def __init__(self, shard_paths: list[Path]) -> None:
        self._shards = [safe_open(path, "numpy") for path in shard_paths]

    def sample_batch(self, batch_size: int, is_half_size: bool, rng: np.random.Generator) -> Arrays:
        """Return the fields of Sample and `features`, for views of FULL_SIZE or HALF_SIZE."""
        prefix = "half_" * is_half_size
        keys = {name: name for name in Sample._fields}
        keys |= {"image": f"{prefix}image", "features": f"{prefix}features"}
        rows = []
        for shard_index in rng.integers(len(self._shards), size=batch_size):
            shard = self._shards[shard_index]
            index = int(rng.integers(shard.get_slice("image").get_shape()[0]))
            rows.append({name: shard.get_slice(key)[index] for name, key in keys.items()})
        batch = {
            name: np.array([row[name] for row in rows], np.uint8 if name == "image" else np.float32)
            for name in keys
        }
        return _halve_cells(batch) if is_half_size else batch


def _halve_cells(batch: Arrays) -> Arrays:
    """Return `batch` with each 2x2 block of cells merged, as in a view of HALF_SIZE."""

    def merge_cells(name: str, reduce: Callable = np.mean) -> np.ndarray:
        *shape, row_count, beam_count = batch[name].shape
        return reduce(batch[name].reshape(*shape, row_count // 2, 2, beam_count // 2, 2), (-3, -1))

    geometry = merge_cells("geometry")
    geometry[:, 1] *= 2
    geometry[:, 2] = geometry[:, 2] >= 0.5
    geometry[:, 4] = np.tanh(geometry[:, 0] / geometry[:, 1] / 4)
    geometry[:, 7:9] += np.log(2)
    return batch | {
        "geometry": geometry,
        "obstacle_inverse_ranges": merge_cells("obstacle_inverse_ranges", np.max),
        "surface_inverse_ranges": merge_cells("surface_inverse_ranges"),
        "raised_fractions": merge_cells("raised_fractions"),
    }
