"""The latency between a velocity command and its effect on the drive."""

import math

import numpy as np

from rover_dqn.core.robot_spec import push_command


class CommandDelayLine:
    """Delays commands by whole periods. The server applies the remaining fraction of a period."""

    def __init__(self, rover_count: int, period: float, max_delay_seconds: float) -> None:
        self._period = period
        self._history = np.zeros((rover_count, math.ceil(max_delay_seconds / period) + 1, 2))

    def delay_commands(
        self, commands: np.ndarray, delays: np.ndarray, reset_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the commands that take effect in this period, and after how many seconds.

        `delays` are in seconds. Rovers in `reset_mask` lose their pending commands.
        """
        self._history = push_command(self._history, commands)
        self._history[reset_mask] = 0
        period_counts = (delays / self._period + 1e-9).astype(int)
        delayed_commands = self._history[np.arange(len(commands)), period_counts]
        return delayed_commands, delays - period_counts * self._period
