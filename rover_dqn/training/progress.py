"""A run's log lines on stderr, above its progress bar."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tqdm import tqdm


class TqdmHandler(logging.Handler):
    """Writes each record to stderr, above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        # A closed terminal or pipe must not prevent a run from being saved.
        with suppress(OSError):
            tqdm.write(self.format(record), sys.stderr)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write the records of the "rover_dqn" logger to stderr, from INFO unless it has a level.

    They do not propagate meanwhile, because a root handler would print them a second time.
    """
    package_logger = logging.getLogger("rover_dqn")
    if any(isinstance(handler, TqdmHandler) for handler in package_logger.handlers):
        yield
        return
    handler = TqdmHandler()
    handler.addFilter(_is_run_output)
    previous_level, previous_propagate = package_logger.level, package_logger.propagate
    package_logger.addHandler(handler)
    package_logger.setLevel(previous_level or logging.INFO)
    package_logger.propagate = False
    try:
        yield
    finally:
        package_logger.propagate = previous_propagate
        package_logger.setLevel(previous_level)
        package_logger.removeHandler(handler)


def _is_run_output(record: logging.LogRecord) -> bool:
    """Reject the environments' records below WARNING, which repeat at each simulator start.

    The runner logs their metadata once instead, which also covers environments in other processes.
    """
    return record.levelno >= logging.WARNING or not record.name.startswith("rover_dqn.envs.")
