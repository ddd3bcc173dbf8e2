"""The location of the data that was recorded from Unity."""

import pytest

from tests.support.paths import SHARED

RECORDINGS_DIRECTORY = SHARED / "banana"

requires_recordings = pytest.mark.skipif(
    not RECORDINGS_DIRECTORY.is_dir(),
    reason=f"the data recorded from Unity is not in {RECORDINGS_DIRECTORY}",
)
