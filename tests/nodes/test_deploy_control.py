"""The deploy node's goal topics, pause, safety stop and parameters, over DDS."""

import numpy as np
import pytest

from rover_dqn.core.costmap_grid import CostmapGrid
from tests.support.processes import CLI_COMMAND, start_process, wait_until

pytest.importorskip("rclpy")
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from std_msgs.msg import Bool, Float32, Header, String
from std_srvs.srv import SetBool, Trigger

from rover_dqn.nodes.conversions import build_goal_message, convert_goal_pose
from rover_dqn.nodes.geometry_source import LATCHED_QOS
from rover_dqn.nodes.plan_publisher import PlanPublisher
from tests.support.paths import GOAL_POLICY
from tests.support.robot_node import RobotNode


def wait_for_result(robot, future):
    robot.spin_until(future.done)
    return future.result()


def call_service(robot, service_type, name, **fields):
    client = robot.node.create_client(service_type, name)
    robot.spin_until(client.service_is_ready)
    return wait_for_result(robot, client.call_async(service_type.Request(**fields)))


def check_parameters(robot):
    client = AsyncParameterClient(robot.node, "deploy")
    robot.spin_until(client.services_are_ready)
    names = ["xy_goal_tolerance", "policy", "use_sim_time"]
    descriptors = wait_for_result(robot, client.describe_parameters(names)).descriptors
    assert [descriptor.read_only for descriptor in descriptors] == [False, True, True]
    [limits] = descriptors[0].floating_point_range
    assert (limits.from_value, limits.to_value) == (0.05, 5) and descriptors[0].description
    values = [("max_linear_speed", 0.05), ("max_linear_speed", 0.0), ("policy", "shipped")]
    values += [("xy_goal_tolerance", 9.0), ("max_angular_speed", float("nan"))]
    parameters = [Parameter(name, value=value) for name, value in values]
    results = wait_for_result(robot, client.set_parameters(parameters)).results
    assert [result.successful for result in results] == [True, False, False, False, False]
    robot.collect_commands(0.1)
    robot.wait_until_driving()
    assert abs(robot.commands[-1][0]) <= 0.05


def test_path_can_be_limited_paused_stopped_and_canceled(make_node, tmp_path):
    robot, states, distances = RobotNode(make_node()), [], []
    node, header = robot.node, Header(frame_id="odom")
    odometry_publisher = node.create_publisher(Odometry, "odom", 1)
    path_publisher = node.create_publisher(Path, "goal_path", 1)
    bumper_publisher = node.create_publisher(Bool, "safety_stop", LATCHED_QOS)
    node.create_subscription(String, "goal_state", lambda m: states.append(m.data), LATCHED_QOS)
    node.create_subscription(Float32, "goal_distance", lambda m: distances.append(m.data), 1)

    def publish_odometry():
        header.stamp = node.get_clock().now().to_msg()
        odometry_publisher.publish(Odometry(header=header))

    node.create_timer(0.05, publish_odometry)
    bumper_publisher.publish(Bool(data=True))
    arguments = ["deploy", GOAL_POLICY, "--ros-args", "-r", f"__ns:={node.get_namespace()}"]
    with start_process([*CLI_COMMAND, *arguments], tmp_path / "log") as process:
        robot.wait_for_diagnostic("safety_stop")
        bumper_publisher.publish(Bool(data=False))
        robot.wait_for_diagnostic("no goal")
        points = np.array([[0.0, 0], [3, 0], [3, 4]])
        poses = [build_goal_message("", point, header.stamp) for point in points]
        path_publisher.publish(Path(header=header, poses=poses))
        robot.wait_until_driving()
        check_parameters(robot)
        assert distances[-1] == pytest.approx(7)

        call_service(robot, SetBool, "deploy/pause", data=True)
        robot.wait_until_stopped()
        call_service(robot, SetBool, "deploy/pause", data=False)
        robot.wait_until_driving()
        assert call_service(robot, Trigger, "deploy/cancel_goal").success
        robot.spin_until(lambda: states[-1] == "canceled" and robot.commands[-1] == (0, 0))
        path_publisher.publish(Path(header=header))
        robot.spin_until(lambda: states[-1] == "failed: the path has no poses")
        assert states[:-1] == ["none", "active", "paused", "active", "canceled"]
        process.terminate()
        assert process.wait(10) == 0


@pytest.mark.parametrize(
    ("z", "w", "is_identity_unset", "expected_direction"),
    [(2, 2, True, (0, 1, 0)), (0, 1, False, (1, 0, 0)), (0, 1, True, None), (0, 0, False, None)],
)
def test_heading_is_optional(z, w, is_identity_unset, expected_direction):
    message = PoseStamped()
    message.pose.orientation.z, message.pose.orientation.w = float(z), float(w)
    direction = convert_goal_pose(message, is_identity_unset).direction
    assert direction == (expected_direction and pytest.approx(expected_direction))


def test_each_costmap_and_plan_is_published_once(rclpy, make_node):
    node, messages = make_node(), []
    publisher = PlanPublisher(node)
    node.create_subscription(OccupancyGrid, "local_costmap", messages.append, 10)
    node.create_subscription(Path, "plan", messages.append, 10)
    costmap = CostmapGrid((-1, 2), 0.05, np.array([[-1, 0, 100], [1, 2, 3]], np.int8))
    plan = np.array([[0, 0], [1, 2]], np.float32)

    def publish_and_spin():
        publisher.publish_changes(costmap, plan, "odom")
        rclpy.spin_once(node, timeout_sec=0.01)

    wait_until(lambda: len(messages) >= 2, 10, publish_and_spin)
    for _ in range(5):
        publish_and_spin()
    grid, path = sorted(messages, key=lambda message: type(message).__name__)
    assert (grid.info.width, grid.info.height, grid.info.origin.position.y) == (3, 2, 2)
    assert list(grid.data) == [-1, 0, 100, 1, 2, 3] and grid.header.frame_id == "odom"
    assert [entry.pose.position.y for entry in path.poses] == [0, 2]
