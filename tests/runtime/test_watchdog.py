import numpy as np
import pytest

from rover_dqn.core.timing import ClockReading
from rover_dqn.runtime.watchdog import Watchdog


class WatchdogHarness:
    """A camera and two clocks that the test advances."""

    def __init__(self, camera_offset=0.0, is_simulated=False):
        self._epoch = 0 if is_simulated else 2**32
        self.steady_time, self.robot_time, self.stamp = 50.0, 10_000.0, 10_000.0 + camera_offset
        self.is_moving, self.decision_count, self.stop_count, self.reset_count = False, 0, 0, 0
        self.watchdog = Watchdog(0.2, self._stop_robot, self._reset_policy)

    @property
    def now(self):
        return ClockReading(self.steady_time, self._epoch + self.robot_time, self.robot_time)

    def _stop_robot(self):
        self.is_moving, self.stop_count = False, self.stop_count + 1

    def _reset_policy(self):
        self.reset_count += 1

    def run(
        self,
        seconds,
        frame_rate=30,
        clock_rate=1.0,
        stamp_rate=1.0,
        sends_frames=True,
        is_valid=True,
    ):
        """Advance the clocks at their rates, and return whether the robot then moves."""
        for _ in range(round(seconds * frame_rate)):
            self.steady_time += 1 / frame_rate
            self.robot_time += clock_rate / frame_rate
            self.stamp += stamp_rate / frame_rate
            now = self.now
            if not sends_frames:
                self.watchdog.check_timeouts(now)
            elif self.watchdog.accept_frame(self.stamp, now):
                if is_valid:
                    self.watchdog.clear_fault()
                    self.is_moving, self.decision_count = True, self.decision_count + 1
                else:
                    self.watchdog.report_fault("blank", now)
        return self.is_moving


@pytest.mark.parametrize("offset", [0, 3600, -3600])
@pytest.mark.parametrize("frame_rate", [5, 7, 15, 30, 500])
def test_watchdog_accepts_one_frame_per_period_at_any_frame_rate(frame_rate, offset):
    harness = WatchdogHarness(offset)
    harness.run(20, frame_rate)
    assert abs(harness.decision_count - 100) <= 2 and not harness.stop_count


def test_jittery_5_hz_camera_loses_no_frame():
    harness = WatchdogHarness()
    for tick, jitter in enumerate(np.random.default_rng(0).uniform(-0.02, 0.02, 200)):
        now = ClockReading(tick * 0.2, 1 + tick * 0.2, 1 + tick * 0.2)
        assert harness.watchdog.accept_frame(now.ros_time + jitter, now) == (tick >= 2)


@pytest.mark.parametrize("speed", [0.3, 20])
def test_decision_rate_follows_simulated_time(speed):
    harness = WatchdogHarness()
    harness.run(10, frame_rate=100, clock_rate=speed, stamp_rate=speed)
    assert abs(harness.decision_count - 50 * speed) <= 2 and not harness.stop_count


FAULTS = {
    "silence": {"sends_frames": False},
    "blank": {"is_valid": False},
    "stuck stamps": {"stamp_rate": 0},
    "falling stamps": {"stamp_rate": -1},
    "ever later": {"stamp_rate": 0.2},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_short_fault_stops_once_and_long_fault_latches(fault):
    harness = WatchdogHarness()
    assert harness.run(1)
    assert not harness.run(0.7, **FAULTS[fault]) and harness.stop_count == 1
    harness.stamp = harness.robot_time
    assert harness.run(0.5)

    assert not harness.run(6, **FAULTS[fault])
    harness.stamp = harness.robot_time
    assert not harness.run(2) and "enable again" in harness.watchdog.status.reason
    harness.watchdog.enable(harness.now)
    assert harness.run(0.1)


def test_brief_gap_and_late_camera_start_are_not_faults():
    harness = WatchdogHarness()
    harness.run(60, sends_frames=False)
    assert harness.run(1) and harness.run(0.45, sends_frames=False) and not harness.stop_count


def test_paused_simulation_stops_the_robot_without_latching():
    harness = WatchdogHarness()
    harness.run(1)
    assert not harness.run(60, clock_rate=0, stamp_rate=0, sends_frames=False)
    assert harness.run(0.3)


@pytest.mark.parametrize("jump", [-9000, -30, 30, 9000])
@pytest.mark.parametrize("first", ["robot_time", "stamp"])
def test_driving_resumes_after_a_time_jump(jump, first):
    harness = WatchdogHarness(is_simulated=True)
    harness.run(1)
    resets = harness.reset_count + harness.stop_count
    for clock in (first, "stamp" if first == "robot_time" else "robot_time"):
        setattr(harness, clock, getattr(harness, clock) + jump)
        harness.run(1 / 30)
    assert (
        harness.run(0.5) and harness.run(10) and harness.reset_count + harness.stop_count > resets
    )


def test_backlog_is_not_driven_on():
    harness = WatchdogHarness()
    harness.run(1)
    harness.run(3, sends_frames=False, stamp_rate=0)
    decision_count = harness.decision_count
    assert (
        not harness.run(0.2, frame_rate=300, stamp_rate=10)
        and harness.decision_count == decision_count
    )


def test_camera_clock_drift_is_not_latency():
    harness = WatchdogHarness()
    assert harness.run(4 * 3600, frame_rate=5, stamp_rate=1 - 1e-4) and not harness.stop_count


def test_zero_stamps_are_never_driven_on():
    harness = WatchdogHarness(-10_000)
    harness.run(1, stamp_rate=0)
    assert not harness.decision_count and "zero" in harness.watchdog.status.reason


def test_enabling_does_not_accept_stuck_stamps():
    harness = WatchdogHarness()
    harness.run(1)
    harness.run(6, stamp_rate=0)
    harness.watchdog.enable(harness.now)
    decision_count = harness.decision_count
    assert not harness.run(1, stamp_rate=0) and harness.decision_count == decision_count


@pytest.mark.parametrize("offset", [0, 3600, -3600])
@pytest.mark.parametrize("is_sudden", [False, True])
def test_enabling_does_not_accept_late_frames(offset, is_sudden):
    harness = WatchdogHarness(offset)
    assert harness.run(1)
    if is_sudden:
        harness.stamp -= 1
    else:
        harness.run(2, stamp_rate=0.5)
    assert not harness.run(6) and not harness.watchdog.is_enabled
    harness.watchdog.enable(harness.now)
    decision_count = harness.decision_count
    assert not harness.run(2) and harness.decision_count == decision_count
    assert "1.0 s late" in harness.watchdog.status.reason
    harness.stamp += 1
    assert harness.run(0.5)


@pytest.mark.parametrize(("age", "drives"), [(0.4, True), (3, False), (59, False), (61, True)])
def test_constant_age_is_latency_unless_it_is_a_clock_offset(age, drives):
    harness = WatchdogHarness(-age)
    assert harness.run(2) == drives and bool(harness.decision_count) == drives


def test_camera_clock_corrected_backward_is_not_latency():
    harness = WatchdogHarness(2)
    harness.run(1)
    harness.stamp = harness.robot_time
    assert harness.run(1)


@pytest.mark.parametrize("rate", [0.5, 1.5, 2, 2.1])
def test_low_frame_rate_never_drives_and_is_named(rate):
    harness = WatchdogHarness()
    for _ in range(20):
        harness.run(0.75 / rate, frame_rate=4 * rate, sends_frames=False)
        harness.run(0.25 / rate, frame_rate=4 * rate)
    assert not harness.decision_count and f"{rate:.1f} Hz" in harness.watchdog.status.reason


def test_lowest_supported_frame_rate_drives_without_stopping():
    harness = WatchdogHarness()
    assert harness.run(20, frame_rate=2.5) and not harness.stop_count
