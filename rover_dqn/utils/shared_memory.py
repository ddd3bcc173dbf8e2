"""Removal of the stale shared-memory files that libraries leave when a process is killed."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
# Fast DDS creates a lock file before it locks it, so a new file may be unlocked but in use.
MIN_LOCK_AGE_SECONDS = 0.5
DDS_FILE_PREFIXES = ("fastrtps", "fastdds")  # Of Fast DDS 2 and 3.


def remove_openmp_markers() -> None:
    """Remove the marker file of each exited process that loaded LLVM's OpenMP.

    Every process that imports conda's NumPy does so.
    """
    for marker_path in SHARED_MEMORY_DIRECTORY.glob(f"__KMP_REGISTERED_LIB_*_{os.getuid()}"):
        pid = marker_path.name.split("_")[-2]
        if not Path("/proc", pid).exists():
            marker_path.unlink(missing_ok=True)


def remove_dds_segments() -> None:
    """Remove the Fast DDS segments and ports whose lock file no process holds."""
    for prefix in DDS_FILE_PREFIXES:
        lock_pattern = f"{prefix}_*_[es]l"
        for lock_path in SHARED_MEMORY_DIRECTORY.glob(lock_pattern):
            with suppress(OSError), lock_path.open() as lock_file:
                if time.time() - lock_path.stat().st_mtime > MIN_LOCK_AGE_SECONDS:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove_segment(lock_path.name[: -len("_el")])
                    lock_path.unlink()
        # A port also remains if a killed process had written to it. A running process may still
        # write to it, so it is removed only when no lock file is left.
        port_paths = list(SHARED_MEMORY_DIRECTORY.glob(f"{prefix}_port*[0-9]"))
        if not any(SHARED_MEMORY_DIRECTORY.glob(lock_pattern)):
            for port_path in port_paths:
                _remove_segment(port_path.name)


def _remove_segment(segment_name: str) -> None:
    for file_name in (segment_name, f"sem.{segment_name}_mutex"):
        with suppress(OSError):
            (SHARED_MEMORY_DIRECTORY / file_name).unlink()
