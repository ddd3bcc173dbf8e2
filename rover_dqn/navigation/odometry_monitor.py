"""Detection of stale, late and discontinuous odometry."""

import math
from bisect import bisect
from collections import deque
from typing import NamedTuple

import numpy as np

from rover_dqn.core.timing import (
    MAX_LATENCY_SECONDS,
    SENSOR_TIMEOUT_SECONDS,
    ClockReading,
    LatencyEstimator,
    format_latency_reason,
)

# Between two messages, a pose may change by the noise plus the speed times the interval. The robot
# stops when odometry times out, so a long interval adds nothing beyond the maximum.
SPEED_LIMIT_FACTOR = 2.0  # A robot may exceed its speed limit by this factor without a jump.
POSITION_NOISE_METERS, MAX_LINEAR_SPEED, MAX_POSITION_STEP_METERS = 0.1, 1.0, 1.0
HEADING_NOISE_RADIANS, MAX_ANGULAR_SPEED, MAX_HEADING_STEP_RADIANS = 0.25, 4.0, 1.2
ORIGIN_TOLERANCE = 0.02  # In meters and radians.
HISTORY_LENGTH, HISTORY_STEP_SECONDS = 32, 0.02
MAX_EXTRAPOLATION_FRACTION = 2.5  # Of the last interval, from its start.


class Odometry(NamedTuple):
    stamp: float
    frame_id: str
    child_frame_id: str
    pose: np.ndarray  # x and y in meters, and yaw in radians.


class OdometryMonitor:
    def __init__(self) -> None:
        self.odometry: Odometry | None = None  # The latest finite message.
        self._history: deque[Odometry] = deque(maxlen=HISTORY_LENGTH)
        self._latency_estimator = LatencyEstimator()
        self._last_valid_time: ClockReading | None = None
        self._fault_reason = "no odometry is arriving"
        self._max_speed = MAX_LINEAR_SPEED

    def allow_speed(self, max_linear_speed: float) -> None:
        """Accept motion at this limit, in m/s. A lower one has no effect: braking takes time."""
        self._max_speed = max(self._max_speed, SPEED_LIMIT_FACTOR * max_linear_speed)

    def record_odometry(self, odometry: Odometry, now: ClockReading) -> bool:
        """Record a message, and return False if it is discontinuous with the previous one."""
        if not np.isfinite(odometry.pose).all():
            self._last_valid_time, self._fault_reason = None, "the odometry is not finite"
            return True
        previous, self.odometry = self.odometry, odometry
        is_continuous = not previous or _is_continuous(previous, odometry, self._max_speed)
        if not is_continuous:
            self._history.clear()
        if not self._history or odometry.stamp >= self._history[-1].stamp + HISTORY_STEP_SECONDS:
            self._history.append(odometry)
        latency = self._latency_estimator.estimate_latency(odometry.stamp, now)
        if previous and odometry.stamp <= previous.stamp:
            self._fault_reason = "the odometry's stamps are not advancing"
        elif latency > MAX_LATENCY_SECONDS:
            self._last_valid_time = None
            self._fault_reason = format_latency_reason("the odometry is", latency)
        else:
            self._last_valid_time, self._fault_reason = now, "the odometry is stale"
        return is_continuous

    def interpolate_pose(self, stamp: float) -> np.ndarray:
        """Return the pose at `stamp`, or the latest one if `stamp` is from another clock."""
        assert self.odometry
        history = self._history
        if len(history) < 2 or abs(stamp - self.odometry.stamp) > SENSOR_TIMEOUT_SECONDS:
            return self.odometry.pose
        index = bisect(history, stamp, 1, len(history) - 1, key=lambda odometry: odometry.stamp)
        start, end = history[index - 1], history[index]
        motion = end.pose - start.pose
        motion[2] = math.remainder(motion[2], math.tau)
        fraction = (stamp - start.stamp) / (end.stamp - start.stamp)
        return start.pose + motion * min(max(fraction, 0), MAX_EXTRAPOLATION_FRACTION)

    def find_fault(self, now: ClockReading) -> str | None:
        """Return why the robot's pose is unknown, or None if `odometry` is valid."""
        if last := self._last_valid_time:
            age = max(now.steady_time - last.steady_time, now.robot_time - last.robot_time)
            if age <= SENSOR_TIMEOUT_SECONDS:
                return None
        return self._fault_reason


def _is_continuous(previous: Odometry, current: Odometry, max_speed: float) -> bool:
    interval = min(current.stamp - previous.stamp, SENSOR_TIMEOUT_SECONDS)
    distance = math.dist(previous.pose[:2], current.pose[:2])
    angle = abs(math.remainder(current.pose[2] - previous.pose[2], math.tau))
    max_angle = min(HEADING_NOISE_RADIANS + MAX_ANGULAR_SPEED * interval, MAX_HEADING_STEP_RADIANS)
    max_distance = POSITION_NOISE_METERS + max_speed * interval
    # A localizer's corrections are larger than the noise. A step to the origin is a restart.
    if np.abs(current.pose).max() > ORIGIN_TOLERANCE:
        max_distance = max(max_distance, MAX_POSITION_STEP_METERS)
    return interval >= 0 and distance <= max_distance and angle <= max_angle
