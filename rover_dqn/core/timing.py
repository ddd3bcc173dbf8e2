"""Clock readings, and the latency of stamped sensor messages."""

import math
from typing import NamedTuple

SENSOR_TIMEOUT_SECONDS = 0.5
MAX_LATENCY_SECONDS = 0.5
# A stamp older than this is attributed to an offset between the clocks, and not to a delay.
MIN_CLOCK_OFFSET_SECONDS = 60.0
# Seconds per second by which a sensor's clock may fall behind without counting as latency.
MAX_CLOCK_DRIFT = 2e-4


class ClockReading(NamedTuple):
    """One instant, in seconds.

    `robot_time` measures how long the robot has had to move. It is the simulated time if there is
    one, which may pause or jump back, and otherwise advances with `steady_time`. `ros_time` is the
    clock of message stamps.
    """

    steady_time: float
    robot_time: float
    ros_time: float

    @property
    def is_simulated(self) -> bool:
        return self.robot_time == self.ros_time


class LatencyEstimator:
    """Estimates how old one sensor's messages are, even if its clock has a large offset."""

    def __init__(self) -> None:
        self._min_delay, self._drift = math.inf, 0.0
        self._previous_stamp = self._previous_time = 0.0

    def estimate_latency(self, stamp: float, now: ClockReading) -> float:
        """Return the larger of the message's age and its delay beyond the smallest so far.

        A constant offset cancels in the second, and the first counts only where it could be a
        delay. Slow drift between the clocks counts in neither.
        """
        age, delay = now.ros_time - stamp, now.robot_time - stamp
        elapsed, rewind = now.robot_time - self._previous_time, self._previous_stamp - stamp
        self._previous_stamp, self._previous_time = stamp, now.robot_time
        clocks_agree = abs(age) <= MAX_LATENCY_SECONDS
        has_clock_jumped = (
            elapsed < 0
            or rewind > (0 if clocks_agree else MIN_CLOCK_OFFSET_SECONDS)
            or delay < self._min_delay - MAX_LATENCY_SECONDS
        )
        # Sensors share a simulator's clock, so it has no offset to measure.
        if has_clock_jumped or (clocks_agree and now.is_simulated):
            self._min_delay, self._drift = delay, 0.0
        else:
            change = min(MAX_CLOCK_DRIFT * elapsed, delay - self._min_delay)
            self._min_delay, self._drift = self._min_delay + change, max(self._drift + change, 0)
        absolute_latency = age - self._drift if age < MIN_CLOCK_OFFSET_SECONDS else 0
        return max(delay - self._min_delay, absolute_latency)


def format_latency_reason(subject: str, latency: float) -> str:
    return (
        f"{subject} {latency:.1f} s late, and the limit is {MAX_LATENCY_SECONDS:g} s; reduce the "
        "delay, synchronize the clocks, or in a simulator set use_sim_time"
    )
