"""Atomic file writes: a crash leaves the old content or the new, never a partial file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rover_dqn.errors import RoverError


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError in the `with` body to a RoverError that names `path`."""
    try:
        yield
    except OSError as error:
        raise RoverError(
            f"Cannot write {path}: {error}. Check the directory's permissions and the disk space."
        ) from None


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. On success, sync that file and rename it to `path`."""
    temporary_path = path.with_name(f".partial-{path.name}")
    try:
        with translate_write_errors(path):
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
