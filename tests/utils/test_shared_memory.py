"""Removal of stale shared-memory files."""

import fcntl
import os
import time

import pytest

from rover_dqn.utils import shared_memory


@pytest.mark.parametrize("prefix", ["fastrtps", "fastdds"])
def test_remove_dds_segments_keeps_only_locked_segments(prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_memory, "SHARED_MEMORY_DIRECTORY", tmp_path)
    for name in ("stale", "stale_el", "used", "used_el"):
        (path := tmp_path / f"{prefix}_{name}").touch()
        os.utime(path, (time.time() - 10,) * 2)
    with (tmp_path / f"{prefix}_used_el").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        shared_memory.remove_dds_segments()
    assert {path.name for path in tmp_path.iterdir()} == {f"{prefix}_used", f"{prefix}_used_el"}
