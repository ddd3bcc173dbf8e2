"""A robot's recent commands, and the delay with which its odometry follows them."""

import numpy as np

TICK_SECONDS = 0.05
MAX_DELAY_TICKS = 12
MAX_INTERVAL_TICKS = 12
INITIAL_DELAY_TICKS = 8
ERROR_DECAY = 0.97  # Per update.
_DELAY_TICKS = np.arange(MAX_DELAY_TICKS + 1)
_ERROR_WEIGHTS = np.array([4.0, 1.0])  # Of squared errors in m/s and rad/s.


class CommandHistory:
    """Commands are (m/s, rad/s). `command` is the current one, which the owner sets."""

    def __init__(self) -> None:
        self.command = np.zeros(2)
        self._ticks = np.zeros((MAX_DELAY_TICKS + MAX_INTERVAL_TICKS, 2))  # Newest first.
        self._errors = 1e-3 * (_DELAY_TICKS - INITIAL_DELAY_TICKS) ** 2.0

    @property
    def delay_ticks(self) -> int:
        return int(self._errors.argmin())

    @property
    def pending_commands(self) -> np.ndarray:
        """The command of each tick that the robot has yet to execute, oldest first."""
        return self._ticks[: self.delay_ticks][::-1].copy()

    def advance_time(self, elapsed_seconds: float, velocity: np.ndarray | None) -> np.ndarray:
        """Hold `command` for `elapsed_seconds`, and return the mean velocity in that time.

        That is `velocity` if it was measured, and otherwise the mean of the undelayed commands.
        """
        tick_count = min(max(round(elapsed_seconds / TICK_SECONDS), 1), MAX_INTERVAL_TICKS)
        self._ticks[tick_count:] = self._ticks[:-tick_count]
        self._ticks[:tick_count] = self.command
        if velocity is None:
            return self.command
        sums = np.concatenate([np.zeros((1, 2)), self._ticks.cumsum(axis=0)])
        means = (
            sums[tick_count : tick_count + len(_DELAY_TICKS)] - sums[_DELAY_TICKS]
        ) / tick_count
        self._errors = ERROR_DECAY * self._errors + (means - velocity) ** 2 @ _ERROR_WEIGHTS
        return velocity
