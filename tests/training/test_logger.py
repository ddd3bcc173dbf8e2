import pytest

from rover_dqn.errors import RoverError
from rover_dqn.training.logger import MetricsLogger
from rover_dqn.training.run_directory import RunDirectory


def test_metrics_logger_raises_rover_error_on_full_disk(tmp_path):
    metrics = MetricsLogger(directory := RunDirectory(tmp_path), [], 0)
    directory.metrics.unlink()
    directory.metrics.symlink_to("/dev/full")
    with pytest.raises(RoverError, match="No space left"):
        metrics.write_row({"steps": 1})
