"""The limit on consecutive restarts of a crashed simulator."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rover_dqn.errors import RoverError, SimulatorCrashError

MAX_CONSECUTIVE_RESTARTS = 5
# Two crashes are consecutive if fewer vector environment steps than this succeed between them.
MIN_RECOVERY_STEPS = 100

logger = logging.getLogger(__name__)


class RestartPolicy:
    """Counts simulator crashes. If `reset_required`, the caller must reset with a seed."""

    def __init__(self) -> None:
        self.reset_required = False
        self._consecutive_crash_count = 0
        self._steps_since_crash = 0

    @contextmanager
    def catch_simulator_crash(self) -> Iterator[None]:
        """Set `reset_required` to whether the `with` body raised SimulatorCrashError.

        The error is suppressed, unless it exceeds MAX_CONSECUTIVE_RESTARTS.
        """
        try:
            yield
        except SimulatorCrashError as error:
            if self._steps_since_crash >= MIN_RECOVERY_STEPS:
                self._consecutive_crash_count = 0
            self._consecutive_crash_count += 1
            self.reset_required, self._steps_since_crash = True, 0
            if self._consecutive_crash_count > MAX_CONSECUTIVE_RESTARTS:
                raise RoverError(
                    f"The simulator crashed again after {MAX_CONSECUTIVE_RESTARTS} restarts in a "
                    f"row. Fix the cause, and continue with --resume. {error}"
                ) from None
            logger.warning("Starting the simulator again. %s", str(error).strip())
        else:
            self.reset_required = False
            self._steps_since_crash += 1
