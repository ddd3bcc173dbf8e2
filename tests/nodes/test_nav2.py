"""The adapters, against the real tf2_ros, nav2_msgs and nav2_simple_commander, in Gazebo.

They are skipped without a Nav2 installation. The tests share one rover, and run in order.
"""

import math
import secrets
import sys
import time
from contextlib import ExitStack
from threading import Thread

import numpy as np
import pytest

from rover_dqn.geometry.se2 import transform_points
from tests.support.paths import SHARED
from tests.support.processes import CLI_COMMAND, start_process, wait_until

pytest.importorskip("nav2_simple_commander")
from geometry_msgs.msg import TransformStamped
from nav2_msgs.action import ComputePathToPose, FollowPath
from nav2_simple_commander.robot_navigator import BasicNavigator, TaskResult
from nav_msgs.msg import Odometry, Path
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from rover_dqn.nodes.conversions import build_goal_message, convert_odometry, stamp_to_seconds
from rover_dqn.nodes.node_clock import NodeClock
from rover_dqn.nodes.tf_source import TfSource
from tests.support.robot_node import RobotNode, build_raw_image

WORLD = SHARED / "cases/worlds/two_rooms.sdf"
MAP_DRIFT_RATES = np.array([-0.04, -0.07, 0.002])  # In m/s and rad/s.


def build_transform_message(parent, child, stamp, position, yaw=0):
    message = TransformStamped(header=Header(frame_id=parent, stamp=stamp), child_frame_id=child)
    offset, rotation = message.transform.translation, message.transform.rotation
    offset.x, offset.y, offset.z = map(float, position)
    rotation.z, rotation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


class Localizer:
    """Broadcasts `odometry_pose`, the pose of odom in map, and odom's child, from a thread."""

    def __init__(self, node):
        self.odometry, self.odometry_pose = None, np.array([10.0, -5, 1])
        self.is_drifting, self.is_localized = False, True
        self._broadcaster = TransformBroadcaster(node)
        node.create_subscription(Odometry, "odom", self._on_odometry, qos_profile_sensor_data)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(node)
        Thread(target=self.executor.spin, daemon=True).start()

    def compute_map_pose(self, pose):
        position = transform_points(self.odometry_pose, np.array(pose[:2]))
        return np.append(position, self.odometry_pose[2] + pose[2])

    def build_map_goal(self, *pose):
        """Return the goal in map that is now at `pose` in odom."""
        map_pose = self.compute_map_pose(pose)
        return build_goal_message("map", map_pose[:2], Time().to_msg(), map_pose[2])

    def _on_odometry(self, message):
        previous, self.odometry = self.odometry, convert_odometry(message)
        if self.is_drifting:
            self.odometry_pose += MAP_DRIFT_RATES * (self.odometry.stamp - previous.stamp)
        edges = [("odom", "base_link", self.odometry.pose)]
        edges += [("map", "odom", self.odometry_pose)] * self.is_localized
        self._broadcaster.sendTransform(
            [
                build_transform_message(parent, child, message.header.stamp, (x, y, 0), yaw)
                for parent, child, (x, y, yaw) in edges
            ]
        )


@pytest.fixture(scope="module")
def rover(rclpy, tmp_path_factory):
    """A commander and a localizer, for a rover at the west end of an empty, 6 m long room."""
    if not WORLD.exists():
        pytest.skip("needs the worlds in ../shared")
    namespace, directory = f"/test_{secrets.token_hex(4)}", tmp_path_factory.mktemp("nav2")
    ros_arguments = ["--ros-args", "-r", f"__ns:={namespace}", "-r", "/clock:=clock"]
    sim = [sys.executable, "-m", "rover_dqn.nodes.sim", "--headless", "--start=-2.2,1,0"]
    sim += ["--world", WORLD, *ros_arguments]
    deploy = [*CLI_COMMAND, "deploy", "shipped-goal", *ros_arguments, "-p", "use_sim_time:=true"]
    with ExitStack() as stack:
        node = rclpy.create_node("localizer", namespace=namespace)
        localizer, commander = Localizer(node), BasicNavigator(namespace=namespace)
        stack.callback(commander.destroy_node)
        stack.callback(localizer.executor.shutdown)
        simulator = stack.enter_context(start_process(sim, directory / "sim"))
        stack.callback(simulator.wait, 20)
        stack.callback(simulator.terminate)
        wait_until(lambda: localizer.odometry)
        process = stack.enter_context(start_process(deploy, directory / "deploy"))
        assert commander.nav_to_pose_client.wait_for_server(60)
        commander.waitUntilNav2Active(localizer="robot_localization")
        yield commander, localizer, process


def wait_for_result(commander, timeout_seconds=60):
    wait_until(commander.isTaskComplete, timeout_seconds)
    result = commander.result_future.result().result
    print(commander.getResult(), result)
    return commander.getResult(), result.error_code, result.error_msg


def wait_until_moving(commander):
    def is_moving():
        assert not commander.isTaskComplete()
        feedback = commander.getFeedback()
        return feedback and stamp_to_seconds(feedback.estimated_time_remaining) > 0

    commander.feedback = None
    wait_until(is_moving, 10)


def test_goal_in_a_drifting_map_is_reached_with_its_heading(rover):
    commander, localizer, _ = rover
    target = (1.0, 1.0, 2.5)
    expected_pose, localizer.is_drifting = localizer.compute_map_pose(target), True
    commander.goToPose(localizer.build_map_goal(*target))
    try:
        assert wait_for_result(commander) == (TaskResult.SUCCEEDED, 0, "")
    finally:
        localizer.is_drifting = False
    pose, feedback = localizer.compute_map_pose(localizer.odometry.pose), commander.getFeedback()
    drift = math.dist(localizer.compute_map_pose(target)[:2], expected_pose[:2])
    print("error", pose - expected_pose, "drift", drift)
    assert drift > 0.6 and math.dist(pose[:2], expected_pose[:2]) < 0.45
    assert abs(math.remainder(pose[2] - expected_pose[2], math.tau)) < 0.3
    position = feedback.current_pose.pose.position
    assert feedback.current_pose.header.frame_id == "map" and feedback.navigation_time.sec > 5
    assert math.dist((position.x, position.y), pose[:2]) < 0.1 and feedback.distance_remaining < 0.5


def test_goal_is_preempted_and_its_successor_is_canceled(rover):
    commander, localizer, _ = rover
    commander.goToPose(localizer.build_map_goal(-2, 1, 0))
    first_result = commander.result_future
    wait_until_moving(commander)
    commander.goToPose(localizer.build_map_goal(-2, 1.2, 0))
    wait_until_moving(commander)
    assert (
        first_result.result().status == 6 and "new goal" in first_result.result().result.error_msg
    )
    commander.cancelTask()
    assert wait_for_result(commander)[0] is TaskResult.CANCELED
    time.sleep(1)
    pose = localizer.odometry.pose
    time.sleep(1)
    np.testing.assert_allclose(localizer.odometry.pose, pose, atol=0.005)


def test_path_is_followed(rover):
    commander, localizer, _ = rover
    poses = [localizer.build_map_goal(x, 1, math.pi) for x in np.linspace(1, -1.5, 20)]
    commander.followPath(Path(header=poses[0].header, poses=poses))
    assert wait_for_result(commander)[0] is TaskResult.SUCCEEDED
    assert math.dist(localizer.odometry.pose[:2], (-1.5, 1)) < 0.45
    assert commander.getFeedback().distance_to_goal < 0.5


def test_stale_or_missing_transform_fails_the_goal(rover):
    commander, localizer, _ = rover
    commander.goToPose(localizer.build_map_goal(1.5, 1, 0))
    wait_until_moving(commander)
    localizer.is_localized = False
    result, code, message = wait_for_result(commander)
    localizer.is_localized = True
    assert (result, code) == (TaskResult.FAILED, FollowPath.Result.TF_ERROR) and "stale" in message
    commander.goToPose(build_goal_message("mpa", np.zeros(2), Time().to_msg()))
    assert "no transform from the goal's frame 'mpa'" in wait_for_result(commander)[2]


def test_goal_outside_the_building_fails(rover):
    commander, localizer, _ = rover
    commander.goToPose(localizer.build_map_goal(0, 4, 0))
    result, code, message = wait_for_result(commander, 300)
    codes = FollowPath.Result.FAILED_TO_MAKE_PROGRESS, ComputePathToPose.Result.NO_VALID_PATH
    assert result is TaskResult.FAILED and code in codes and message


def test_client_gets_a_result_when_the_node_shuts_down(rover):
    commander, localizer, process = rover
    commander.goToPose(localizer.build_map_goal(0, 4, 0))
    time.sleep(0.5)
    process.terminate()
    assert "shutting down" in wait_for_result(commander, 5)[2] and process.wait(10) == 0


def test_tf_source_tells_robot_frames_apart_and_survives_a_simulators_reset(rclpy, make_node):
    node = make_node()
    node.set_parameters([rclpy.Parameter("use_sim_time", value=True)])
    NodeClock(node)
    source, broadcaster = TfSource(node), TransformBroadcaster(node)
    for seconds in (100, 1):
        stamp = Time(seconds=seconds, clock_type=node.get_clock().clock_type)
        node.get_clock().set_ros_time_override(stamp)
        edges = [("world", "origin"), ("origin", "body"), ("body", "lens"), ("world", "dock")]
        messages = [build_transform_message(*edge, stamp.to_msg(), (1, 0, 0)) for edge in edges]
        transform = wait_until(
            lambda messages=messages: (
                broadcaster.sendTransform(messages) or source.lookup_transform("world", "lens")
            ),
            5,
        )
        assert (transform.stamp, transform.matrix[0, 3]) == (seconds, 3)
    frames = ["lens", "world", "dock", "unknown"]
    assert [source.is_descendant(frame, "origin") for frame in frames] == [True, *[False] * 3]


def test_scan_node_takes_the_mounting_from_tf(make_node, tmp_path):
    def build_image(pixels):
        image = build_raw_image(pixels)
        image.header.frame_id = "optical"
        return image

    robot, scans = RobotNode(make_node(), build_image), []
    robot.node.create_subscription(LaserScan, "camera/scan", scans.append, 1)
    mounting = build_transform_message("base_footprint", "optical", Time().to_msg(), (0.1, 0, 0.25))
    rotation = mounting.transform.rotation
    rotation.x, rotation.y, rotation.z, rotation.w = -0.5477226, 0.5477226, -0.4472136, 0.4472136
    StaticTransformBroadcaster(robot.node).sendTransform(mounting)
    command = [*CLI_COMMAND, "scan", "--ros-args", "-r", f"__ns:={robot.node.get_namespace()}"]
    with start_process(command, tmp_path / "log"):
        robot.spin_until(lambda: scans)
    assert scans[0].header.frame_id == "base_footprint"
    assert "0.250 m high, pitched 11.5 degrees down" in (tmp_path / "log").read_text()
