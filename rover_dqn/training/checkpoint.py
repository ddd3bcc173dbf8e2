"""Checkpoint and replay files: safetensors, with the nesting and the format in their metadata."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rover_dqn.errors import RoverError
from rover_dqn.training.migrations import migrate_checkpoint, migrate_replay
from rover_dqn.utils import serialization
from rover_dqn.utils.atomic_write import write_atomically

FORMAT = 2
READABLE_FORMATS = ("1", "2")
_FORMAT_KEY = "rover_dqn.format"
_CONTENT_ERRORS = (LookupError, ValueError, TypeError, AttributeError, RecursionError)


def save_state(path: Path, state: dict[str, Any]) -> None:
    """Write `state`, a tree of plain values and arrays, atomically in the current format."""
    structure, arrays = serialization.flatten_tree(state)
    arrays = serialization.make_contiguous(arrays)
    crc = _compute_crc(structure, arrays)
    with write_atomically(path) as temporary_path:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        try:
            save_file(
                arrays, temporary_path, {_FORMAT_KEY: str(FORMAT), "outline": structure, "crc": crc}
            )
        except SafetensorError as error:
            raise OSError(error) from None
        temporary_path.chmod(default_mode)  # safetensors creates its files with mode 0600.


def load_state(path: Path) -> dict[str, Any]:
    """Return the contents of a checkpoint or a replay file, migrated to the current format."""
    try:
        state, stored_format = _read_file(path)
        migrate = migrate_checkpoint if "agent" in state else migrate_replay
        return migrate(state, stored_format)
    except (OSError, SafetensorError, *_CONTENT_ERRORS) as error:
        raise RoverError(
            f"{path} is missing or damaged: {error}. Restore it from a backup."
        ) from None


def _read_file(path: Path) -> tuple[Any, int]:
    """Return the stored tree and its format, after verifying its checksum."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if (stored_format := metadata.get(_FORMAT_KEY)) not in READABLE_FORMATS:
            raise RoverError(
                f"{path} has format {stored_format}, expected {' or '.join(READABLE_FORMATS)}. "
                "If rover_dqn wrote it, upgrade rover_dqn."
            )
        names = file.keys()
        structure, arrays = metadata["outline"], {name: file.get_tensor(name) for name in names}
    if "crc" in metadata or stored_format != "1":  # Only format 1 may lack a checksum.
        expected_crc, actual_crc = metadata.get("crc"), _compute_crc(structure, arrays)
        if actual_crc != expected_crc:
            raise ValueError(f"its checksum is {actual_crc}, expected {expected_crc}")
    return serialization.unflatten_tree(structure, arrays), int(stored_format)


def _compute_crc(structure: str, arrays: dict[str, np.ndarray]) -> str:
    crc = zlib.crc32(structure.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.ravel().data, crc)
    return f"{crc:08x}"
