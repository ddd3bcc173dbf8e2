import math

import numpy as np
import pytest

from rover_dqn.core.timing import ClockReading
from rover_dqn.core.transform_source import StampedTransform
from rover_dqn.geometry.se3 import build_transform
from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState
from rover_dqn.navigation.navigator import Navigator
from rover_dqn.navigation.odometry_monitor import Odometry, OdometryMonitor
from tests.support.transform_table import TransformTable


class NavigatorHarness:
    """A navigator with a simulated clock, which records its callbacks."""

    def __init__(self):
        self.stop_count, self.end_statuses, self.time = 0, [], 10.0
        self.monitor = OdometryMonitor()
        self.navigator = Navigator(self.monitor, self._record_stop)
        self.navigator.on_goal_end = lambda _, status: self.end_statuses.append(status)

    @property
    def now(self):
        return ClockReading(self.time, self.time, self.time)

    def send_odometry(self, x, y=0, yaw=0, interval=0.1, stamp=None):
        """Advance the clock by `interval`, send a pose, and return any reason not to drive."""
        self.time += interval
        odometry = Odometry(stamp or self.time, "odom", "base_link", np.array([x, y, yaw]))
        self.is_continuous = self.monitor.record_odometry(odometry, self.now)
        self.navigator.update_goal(self.now)
        if not self.navigator.has_goal:
            return self.navigator.status.reason
        return self.find_fault() or self.navigator.transform_fault or None

    def set_goal(self, x, y=0, frame_id="odom", heading=None):
        self.navigator.set_goal(Goal.from_position(frame_id, x, y, heading), self.now)

    def set_path(self, *points):
        positions = np.pad(np.array(points, float).reshape(-1, 2), ((0, 0), (0, 1)))
        self.navigator.set_goal(Goal("odom", positions), self.now)

    def find_fault(self, **clock_overrides):
        return self.monitor.find_fault(self.now._replace(**clock_overrides))

    def _record_stop(self):
        self.stop_count += 1


@pytest.fixture
def harness():
    return NavigatorHarness()


def test_navigator_reports_goal_reached_once(harness):
    assert harness.send_odometry(0) == "no goal"
    harness.set_goal(1, frame_id="/odom")
    assert [harness.send_odometry(x) for x in (0.6, 0.71, 0.8, 0)] == [None, *["arrived"] * 3]
    assert harness.stop_count == len(harness.end_statuses) == 1


def test_goal_in_the_robot_frame_stays_fixed_in_the_odometry_frame(harness):
    harness.set_goal(2, frame_id="base_link")
    assert "no odometry" in harness.find_fault()
    harness.send_odometry(1, 1, math.pi / 2)
    harness.send_odometry(1, 1.5, math.pi / 2 - 0.5)
    np.testing.assert_allclose(harness.navigator.follow_goal(harness.now), [1.5, 0.5], 1e-6)


@pytest.mark.parametrize(
    ("trigger_event", "expected_reason"),
    [
        (
            lambda harness: harness.set_goal(1, frame_id="map"),
            "frame 'map', and the odometry in 'odom'",
        ),
        (lambda harness: harness.set_goal(1, frame_id=""), "frame ''"),
        (lambda harness: harness.set_goal(math.nan), "not finite"),
        (lambda harness: harness.set_goal(1e300), "over 1000 m"),
        (lambda harness: harness.set_goal(1, heading=math.nan), "orientation is not finite"),
        (lambda harness: harness.set_path(), "no poses"),
        (lambda harness: harness.set_path((0, 0), (1e300, 0)), "over 1000 m long"),
        (lambda harness: [harness.send_odometry(0, interval=0.4) for _ in range(152)], "gave up"),
    ],
)
def test_goal_fails_when_invalid_or_timed_out(harness, trigger_event, expected_reason):
    harness.set_goal(5)
    assert harness.send_odometry(0) is None
    trigger_event(harness)
    assert expected_reason in harness.send_odometry(0)
    assert harness.stop_count == 1 and harness.end_statuses[-1].state is GoalState.FAILED


@pytest.mark.parametrize(
    ("trigger_fault", "expected_reason"),
    [
        (lambda harness: harness.send_odometry(math.inf), "not finite"),
        (
            lambda harness: harness.send_odometry(0, interval=0.6, stamp=harness.time),
            "not advancing",
        ),
        (
            lambda harness: harness.send_odometry(0, interval=0.7, stamp=harness.time + 0.1),
            "0.6 s late",
        ),
        (lambda harness: harness.find_fault(steady_time=harness.time + 0.6), "stale"),
        (lambda harness: harness.find_fault(robot_time=harness.time + 0.6), "stale"),
    ],
)
def test_odometry_fault_clears_on_the_next_valid_message(harness, trigger_fault, expected_reason):
    harness.set_goal(5)
    harness.send_odometry(0)
    assert expected_reason in trigger_fault(harness)
    assert harness.send_odometry(0) is None


@pytest.mark.parametrize("interval", [0.05, 3])
@pytest.mark.parametrize("pose", [(0.6, 0.5, math.pi / 2), (0, 0, math.pi / 2), (0.6, 0.5, 0)])
def test_odometry_restart_is_a_jump(harness, pose, interval):
    harness.send_odometry(*pose)
    harness.send_odometry(0, interval=interval)
    assert not harness.is_continuous


@pytest.mark.parametrize(("speed_limit", "is_continuous"), [(0.5, False), (2, True)])
@pytest.mark.parametrize(("start", "end", "interval"), [(-0.4, 0, 0.2), (1, 2.1, 0.5)])
def test_jump_detection_follows_the_speed_limit(
    harness, speed_limit, is_continuous, start, end, interval
):
    harness.monitor.allow_speed(speed_limit)
    harness.send_odometry(start)
    harness.send_odometry(end, interval=interval)
    assert harness.is_continuous == is_continuous


def test_fast_turn_across_the_wraparound_is_not_a_jump(harness):
    harness.set_goal(5)
    for yaw in np.arange(0, 20, 0.6):
        assert harness.send_odometry(0, yaw=math.remainder(yaw, math.tau), interval=0.4) is None
        assert harness.is_continuous


def test_odometry_is_a_fault_when_late_from_the_first_message(harness):
    harness.set_goal(5)
    assert "3.0 s late" in harness.send_odometry(0, stamp=harness.time + 0.1 - 3)


def test_new_goal_preempts_the_old_one_without_a_stop(harness):
    harness.send_odometry(0)
    harness.set_goal(5)
    harness.set_goal(0, 2)
    assert [status.failure for status in harness.end_statuses] == [GoalFailure.PREEMPTED]
    assert harness.stop_count == 0 and harness.navigator.remaining_distance == 2


@pytest.mark.parametrize(("frame_id", "expected_target"), [("map", (1, 3)), ("camera", (3, 0))])
def test_goal_follows_a_map_and_not_a_frame_on_the_robot(harness, frame_id, expected_target):
    transforms = harness.navigator.transform_source = TransformTable()
    transforms["odom", frame_id] = StampedTransform(np.eye(4), harness.time)
    harness.set_goal(3, frame_id=frame_id)
    harness.send_odometry(0)
    correction = build_transform((1, 0, 0), (0, 0, math.pi / 2))
    transforms["odom", frame_id] = StampedTransform(correction, harness.time)
    assert harness.send_odometry(0) is None
    np.testing.assert_allclose(harness.navigator.target, expected_target, atol=1e-9)


def test_heading_and_robot_pose_are_in_the_goals_frame(harness):
    static_transform = StampedTransform(build_transform((1, 0, 0), (0, 0, math.pi / 2)), 0)
    harness.navigator.transform_source = TransformTable({("odom", "map"): static_transform})
    harness.set_goal(3, frame_id="map", heading=1)
    assert harness.send_odometry(1, 3, 2) is None
    np.testing.assert_allclose(
        harness.navigator.compute_robot_pose(), (3, 0, 2 - math.pi / 2), atol=1e-9
    )
    assert harness.navigator.heading_error == pytest.approx(1 + math.pi / 2 - 2)
    assert harness.send_odometry(1, 3.4, 2.2) is None and harness.navigator.heading_error
    assert harness.send_odometry(1, 3.5, 2.2) is None and harness.navigator.heading_error is None
    assert harness.send_odometry(1, 3.2, 2.4) == "arrived"


def test_missing_or_stale_transform_stops_the_robot_and_then_fails_the_goal(harness):
    transforms = harness.navigator.transform_source = TransformTable()
    harness.set_goal(3, frame_id="map")
    assert "no transform from the goal's frame 'map' to 'odom'" in harness.send_odometry(0)
    transforms["odom", "map"] = StampedTransform(np.eye(4), harness.time)
    assert harness.send_odometry(0) is None and harness.stop_count == 1
    reasons = [harness.send_odometry(0, interval=0.4) for _ in range(13)]
    assert not any(reasons[:2]) and "is stale" in reasons[2] and harness.stop_count == 2
    harness.navigator.check_goal_expiry(harness.now, "")
    [(_, reason, failure)] = harness.end_statuses
    assert failure is GoalFailure.NO_TRANSFORM and "'map' to 'odom' is stale" in reason


@pytest.mark.parametrize(
    ("points", "start"),
    [
        ([(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)], (0, 0.1)),
        ([(0, 0), (5, 0), (5, 0), (0, 0)], (0, 0)),
        ([(-9, 0), (4, 0), (4, 4), (2, 4), (2, -3)], (0, 0.5)),
    ],
    ids=["loop", "out and back", "joined midway, and crossing itself"],
)
def test_robot_that_drives_toward_the_target_passes_each_corner_of_a_path(harness, points, start):
    track, distances = [np.array(start, float)], []
    harness.set_path(*points)
    while harness.send_odometry(*track[-1]) is None:
        offset = harness.navigator.target - track[-1]
        track.append(track[-1] + 0.05 * offset / np.linalg.norm(offset))
        distances.append(harness.navigator.remaining_distance)
    assert harness.navigator.status.state is GoalState.REACHED
    gaps = np.linalg.norm(np.array(track)[:, None] - points[1:], axis=2)
    assert gaps.min(axis=0).max() < 1.05 and gaps[-1, -1] <= 0.3
    assert np.diff(distances).max() < 0 and min(x for x, _ in track) > -0.5


def test_progress_is_measured_along_the_plan(harness):
    harness.set_goal(-2)
    for x in np.arange(0, 20, 0.1):  # 80 s away from the goal.
        assert harness.send_odometry(x, interval=0.4) is None
        harness.navigator.set_plan_length(50 - x)
        assert harness.navigator.remaining_distance == pytest.approx(50 - x)


def test_alternating_plans_are_not_progress(harness):
    harness.set_goal(2)
    while harness.send_odometry(0, interval=0.4) is None and harness.time < 100:
        harness.navigator.set_plan_length(5 + 5 * (harness.time % 4 > 2))
    assert harness.navigator.status.failure is GoalFailure.NO_PROGRESS
