"""The shipped policy with its costmap, planner and collision check, on exact scans."""

from dataclasses import replace

import numpy as np
import pytest

from rover_dqn.runtime.navigation_controller import MAX_BLANK_FRAME_COUNT
from tests.support.planar_robot import PlanarRobot

# The door is at the far end of the wall between the start and the goal.
PARTITION = [(-0.05, -3, 0.05, 1.8), (-0.05, 2.6, 0.05, 3)]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"delay_steps": 2}, {"traction": 0.5}, {"controller": "path_follower"}],
    ids=["exact", "late", "slowed", "path_follower"],
)
def test_robot_reaches_a_goal_in_the_next_room(arguments):
    assert PlanarRobot(PARTITION, (-1.5, -1, 0), **arguments).run_controller(90, goal=(1.5, -1))


def test_robot_backs_out_of_a_dead_end_that_is_too_narrow_to_turn_in():
    walls = [(0, 0.24, 4, 3), (0, -3, 4, -0.24), (1.6, -0.3, 4, 0.3)]
    robot = PlanarRobot(walls, (-1.5, 0, 0))
    for _ in range(24):
        robot.controller.compute_command(robot.measure_scan(), robot.time, robot.pose)
        robot.apply_command((0.5, 0))
    assert (
        robot.run_controller(60, goal=(-2, 1)) and min(linear for linear, _ in robot.commands) < 0
    )


def test_robot_turns_in_a_passage_little_wider_than_its_diagonal():
    robot = PlanarRobot([(-4, 0.36, 4, 3), (-4, -3, 4, -0.36)], (-3, 0, 0))
    assert robot.run_controller(20, goal=(1, 0)) and robot.run_controller(20, goal=(-3, 0))


@pytest.mark.parametrize("has_odometry", [True, False])
def test_exploring_robot_covers_the_room(has_odometry):
    robot = PlanarRobot([(-1, -1, 0, 0), (1.5, 1, 2, 1.5)], (-3, 2, 0))
    robot.run_controller(60, has_odometry=has_odometry)
    assert len(np.unique(np.array(robot.positions) // 0.5, axis=0)) > 40


def test_exploring_robot_keeps_a_larger_margin_than_one_with_a_goal():
    allowed_counts = []
    for relative_goal in (None, np.array([2, np.pi])):
        robot = PlanarRobot([(0.42, -1, 1, 1)], (0, 0, 0))
        for _ in range(3):
            robot.navigator.observe_scan(robot.measure_scan(), robot.pose, relative_goal)
        allowed_counts.append(robot.navigator.check.allowed_mask.sum())
    assert 1 < allowed_counts[0] < allowed_counts[1]


def test_held_robot_drives_on_when_released():
    robot = PlanarRobot(PARTITION, (-1.5, -1, 0), traction=0)
    robot.run_controller(12, goal=(1.5, -1))
    robot.traction = 1
    assert robot.run_controller(90, goal=(1.5, -1))


def test_enclosed_goal_has_no_path():
    robot = PlanarRobot([(-0.1, -3, 0.1, 3)], (-1.5, 0, 0))
    assert not any(robot.run_controller(1, goal=(1.5, 0)) for _ in range(3))
    assert not robot.navigator.has_no_path
    for _ in range(200):
        robot.run_controller(1, goal=(1.5, 0))
        if robot.navigator.has_no_path:
            break
    assert robot.navigator.has_no_path


def test_final_turn_does_not_swing_the_body_into_a_wall():
    robot = PlanarRobot([(-4, 0.24, 4, 3), (-4, -3, 4, -0.24)], (-3, 0, 0))
    for _ in range(20):
        robot.controller.compute_command(robot.measure_scan(), robot.time, robot.pose)
        robot.apply_command((0.5, 0))
    robot.run_controller(6, goal=tuple(robot.pose[:2]), heading_error=1.5)
    assert abs(robot.pose[2]) < 0.4 and robot.commands[-1] == (0, 0)


@pytest.mark.parametrize(("x", "expected_count"), [(0, 0), (3.78, MAX_BLANK_FRAME_COUNT)])
def test_blank_frames_are_accepted_only_briefly_and_only_at_a_wall(x, expected_count):
    robot = PlanarRobot([], (x, 0, 0))
    controller, scan, commands = robot.controller, robot.measure_scan(), []
    controller.local_navigator.blind_range = 0.3
    controller.compute_command(scan, 0, robot.pose)
    unknown_scan = replace(scan, ranges=np.nan * scan.ranges)
    while controller.expects_blank_frame:
        commands.append(controller.compute_command(unknown_scan, 0, robot.pose))
    assert len(commands) == expected_count and all(linear <= 0 for linear, _ in commands)
