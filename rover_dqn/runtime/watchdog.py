"""Selection of the frames to drive on, the frame timeout, and the fault latch."""

import math
from collections import deque
from collections.abc import Callable

from rover_dqn.core.timing import (
    MAX_LATENCY_SECONDS,
    SENSOR_TIMEOUT_SECONDS,
    ClockReading,
    LatencyEstimator,
    format_latency_reason,
)
from rover_dqn.runtime.status import DriveState, DriveStatus

LATCH_SECONDS = 5.0
# Driving starts after this many frame intervals of at most MAX_START_INTERVAL_SECONDS. That is
# less than the timeout, so that a camera near the limit does not start and stop the robot in turn.
START_INTERVAL_COUNT = 2
MAX_START_INTERVAL_SECONDS = 0.45
_WAITING = DriveStatus(DriveState.WAITING_FOR_CAMERA, "waiting for the first frame")


class Watchdog:
    """Calls `stop_robot` on a fault or when disabled, and `reset_policy` after a gap in frames.

    `period` is the control period, in seconds of frame stamps.
    """

    def __init__(
        self, period: float, stop_robot: Callable[[], None], reset_policy: Callable[[], None]
    ) -> None:
        self._period, self._stop_robot, self._reset_policy = period, stop_robot, reset_policy
        self.is_enabled, self.status = True, _WAITING
        self._latency_estimator = LatencyEstimator()
        self._frame_intervals: deque[float] = deque(maxlen=START_INTERVAL_COUNT)
        self._last_frame_time: ClockReading | None = None
        self._last_stamp = self._next_decision_stamp = 0.0
        self._fault_start_time: float | None = None
        self._timeout_reason = "no frames are arriving"

    def enable(self, now: ClockReading) -> None:
        """Release the latch. The camera's latency and frame rate stay as they were measured."""
        self.is_enabled, self.status = True, _WAITING
        self._fault_start_time, self._next_decision_stamp = None, 0.0
        if self._last_frame_time:
            self._last_frame_time = self._last_frame_time._replace(robot_time=now.robot_time)

    def disable(self, reason: str) -> None:
        self.is_enabled, self.status = False, DriveStatus(DriveState.DISABLED, reason)
        self._stop_robot()

    def check_timeouts(self, now: ClockReading) -> None:
        last_time = self._last_frame_time
        if last_time and now.steady_time - last_time.steady_time > SENSOR_TIMEOUT_SECONDS:
            self.report_fault(self._timeout_reason, last_time)
        if self.is_enabled and self._fault_start_time is not None:
            # Simulated time may have jumped back.
            self._fault_start_time = min(self._fault_start_time, now.robot_time)
            if now.robot_time - self._fault_start_time > LATCH_SECONDS:
                reason = f"a fault lasted over {LATCH_SECONDS:g} s ({self.status.reason})"
                self.is_enabled = False
                self.status = DriveStatus(DriveState.FAULT, f"{reason}; enable again")

    def accept_frame(self, stamp: float, now: ClockReading) -> bool:
        """Return whether to drive on this frame. Then call `clear_fault` or `report_fault`."""
        self.check_timeouts(now)
        latency = self._latency_estimator.estimate_latency(stamp, now) if stamp else 0
        if not self._check_stamp(stamp, now):
            return False
        has_frame_rate = self._check_frame_rate(now)
        if latency > MAX_LATENCY_SECONDS:
            self.report_fault(format_latency_reason("frames are", latency), now)
            return False
        return self.is_enabled and has_frame_rate and self._schedule_decision(stamp)

    def clear_fault(self) -> None:
        self.status, self._fault_start_time = DriveStatus(DriveState.DRIVING), None

    def report_fault(self, reason: str, start_time: ClockReading) -> None:
        if not self.is_enabled:
            return
        self.status = DriveStatus(DriveState.FAULT, reason)
        if self._fault_start_time is None:
            self._fault_start_time = start_time.robot_time
            self._stop_robot()

    def _check_stamp(self, stamp: float, now: ClockReading) -> bool:
        """Return whether `stamp` is later than the previous one."""
        previous_stamp, self._last_stamp = self._last_stamp, stamp
        if stamp < previous_stamp or stamp == 0:
            self.report_fault("frame stamps are zero or went back", now)
            self._next_decision_stamp = stamp + self._period
        advances = stamp > previous_stamp
        self._timeout_reason = (
            "no frames are arriving" if advances else "frame stamps are not advancing"
        )
        return advances

    def _check_frame_rate(self, now: ClockReading) -> bool:
        """Record a frame's arrival, and return whether frames come often enough to drive."""
        intervals = self._frame_intervals
        if self._last_frame_time:
            intervals.append(now.steady_time - self._last_frame_time.steady_time)
        self._last_frame_time = now
        if self.status.state is DriveState.DRIVING:
            return True
        if len(intervals) < START_INTERVAL_COUNT:
            return False
        if min(intervals) > MAX_START_INTERVAL_SECONDS:
            self._timeout_reason = (
                f"the frame rate is {len(intervals) / math.fsum(intervals):.1f} Hz; driving needs "
                "2.5 Hz or more"
            )
            self.report_fault(self._timeout_reason, now)
        return max(intervals) <= MAX_START_INTERVAL_SECONDS

    def _schedule_decision(self, stamp: float) -> bool:
        """Return whether a control period has passed, allowing for jitter in the stamps."""
        delay = stamp - self._next_decision_stamp
        if delay < -self._period / 4:
            return False
        if delay > self._period * 1.5:
            self._reset_policy()
        is_on_schedule = delay < self._period / 2
        self._next_decision_stamp = self._period + (
            self._next_decision_stamp if is_on_schedule else stamp
        )
        return True
