"""Pause, safety stop, changes of parameters, and the end of a goal."""

import math

import numpy as np
import pytest

from rover_dqn.navigation.goal import Goal, GoalFailure, GoalState
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.runtime.status import DriveState
from tests.support.paths import GOAL_POLICY
from tests.support.pipeline_harness import TEXTURE, PipelineHarness


@pytest.fixture
def harness():
    """A robot that is driving toward a goal."""
    harness = PipelineHarness(GOAL_POLICY)
    harness.pipeline.set_goal(Goal.from_position("odom", 0.8, 0, heading=-2), harness.now)
    assert harness.advance_time(0.5)[-1]
    return harness


def test_pause_keeps_the_goal_beyond_both_timeouts(harness):
    harness.pipeline.set_paused(True, harness.now)
    assert not any(harness.velocity) and not any(harness.advance_time(62))
    assert harness.pipeline.status.state is DriveState.PAUSED
    harness.pipeline.set_paused(False, harness.now)
    assert harness.advance_time(0.3)[-1]


def test_disabling_fails_the_goal_and_each_new_one(harness):
    statuses = []
    harness.pipeline.navigator.on_goal_end = lambda _, status: statuses.append(status)
    harness.pipeline.disable("by the test")
    harness.pipeline.set_goal(Goal.from_position("odom", 3, 0), harness.now)
    harness.pipeline.enable(harness.now)
    assert not any(harness.advance_time(1)) and harness.pipeline.status.reason == "no goal"
    reason = "the node is disabled (by the test)"
    assert statuses == [(GoalState.FAILED, reason, GoalFailure.DISABLED)] * 2


def test_short_safety_stop_holds_for_a_second_and_keeps_the_goal(harness):
    harness.pipeline.set_safety_stop(True, harness.now)
    assert not any(harness.velocity)
    harness.pipeline.set_safety_stop(False, harness.now)
    moving_mask = harness.advance_time(1.3)
    assert not any(moving_mask[:9]) and moving_mask[-1]


def test_long_safety_stop_fails_the_goal_and_enabling_does_not_override_it(harness):
    harness.pipeline.set_safety_stop(True, harness.now)
    assert not any(harness.advance_time(6))
    assert "safety_stop" in harness.pipeline.navigator.status.reason
    harness.pipeline.enable(harness.now)
    harness.pipeline.set_goal(Goal.from_position("odom", 3, 0), harness.now)
    assert not any(harness.advance_time(2)) and "safety_stop" in harness.pipeline.status.reason


def test_new_limits_and_tolerances_apply_while_driving(harness):
    values = {
        "horizontal_fov": math.radians(100),
        "max_linear_speed": 0.1,
        "max_angular_speed": 0.2,
    }
    harness.pipeline.set_options(DeployOptions.parse_values(values))
    assert harness.advance_time(0.2)[-1] and (np.abs(harness.velocity) <= (0.1, 0.2)).all()
    values |= {"xy_goal_tolerance": 1, "yaw_goal_tolerance": 3.15}
    harness.pipeline.set_options(DeployOptions.parse_values(values))
    assert not any(harness.advance_time(0.2))
    assert harness.pipeline.status.state is DriveState.ARRIVED


def test_robot_turns_to_the_final_heading_despite_late_commands(harness):
    harness.pose, late_speeds = np.array([0.6, 0, 0]), [0] * 4
    harness.advance_time(0.2)
    for index in range(60):
        harness.advance_time(0.1, lambda _, index=index: np.roll(TEXTURE, index, axis=1))
        assert harness.velocity[0] == 0
        late_speeds.append(harness.velocity[1])
        harness.pose = harness.pose + np.array([0, 0, 0.1 * late_speeds.pop(0)])
    assert harness.pipeline.status.state is DriveState.ARRIVED
    assert harness.pose[2] == pytest.approx(-2, abs=0.25)


def test_odometry_jump_fails_the_goal(harness):
    harness.pose = np.array([-1.5, 0, 0])
    assert not any(harness.advance_time(0.3))
    assert harness.pipeline.navigator.status.failure is GoalFailure.ODOMETRY_JUMP
