"""The paths of a run's files, and the checks that prevent one run from overwriting another."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from rover_dqn.config.run_config import CONFIG_FILE
from rover_dqn.config.schema import TrainConfig
from rover_dqn.errors import RoverError
from rover_dqn.policy.onnx_format import POLICY_FILE
from rover_dqn.utils.atomic_write import write_atomically

# The temporary file that safetensors leaves if it is killed during a write.
_STALE_FILE_PATTERN = ".tmp??????"


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / CONFIG_FILE
        self.checkpoint = path / "checkpoint.safetensors"
        self.replay = path / "replay.safetensors"
        self.policy = path / POLICY_FILE
        self.estimator = path / "range_estimator.onnx"
        self.metrics = path / "metrics.csv"
        self.episode_returns = path / "scores.csv"
        self.returns_plot = path / "scores.png"
        self.tensorboard = path / "tensorboard"
        self.report = path / "report.html"

    def check_unused(self) -> None:
        """Raise RoverError if any file that a run writes already exists."""
        for path in (
            self.config,
            self.checkpoint,
            self.replay,
            self.policy,
            self.estimator,
            self.metrics,
            self.episode_returns,
            self.returns_plot,
            self.report,
        ):
            if path.exists():
                raise RoverError(
                    f"{self.path} already holds a run ({path.name}). "
                    "Continue it with --resume, or give another --out."
                )

    @contextmanager
    def acquire_lock(self, resume: bool) -> Iterator[None]:
        """Create the directory and lock it exclusively. Unless `resume`, it must hold no run."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise RoverError(
                f"Cannot create the run directory: {error}. Give another --out."
            ) from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RoverError(f"Another run is using {self.path}. Give another --out.") from None
            if resume:
                for stale_path in self.path.glob(_STALE_FILE_PATTERN):
                    stale_path.unlink()
            else:
                self.check_unused()
            yield
        finally:
            os.close(descriptor)

    def write_config(self, config: TrainConfig) -> None:
        text = yaml.safe_dump(config.dump_stored_values(), sort_keys=False, default_flow_style=None)
        with write_atomically(self.config) as temporary_path:
            temporary_path.write_text(text)
