from contextlib import contextmanager
from itertools import cycle

import numpy as np
import pytest

from tests.support.box_room import iterate_drive
from tests.support.paths import ROBOT_CASES
from tests.support.policies import build_rover_policy
from tests.support.processes import CLI_COMMAND, start_process

pytest.importorskip("rclpy")
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import String

from rover_dqn.nodes.geometry_source import LATCHED_QOS
from tests.support.robot_node import RobotNode, build_raw_image


@contextmanager
def start_node(robot, log_path, *arguments):
    """Run a command, and yield the lists of the scans and the images that it publishes."""
    scans, images = [], []
    robot.node.create_subscription(LaserScan, "camera/scan", scans.append, qos_profile_sensor_data)
    robot.node.create_subscription(Image, "camera/scan_image", images.append, 1)
    ros_arguments = "--ros-args", "-r", f"__ns:={robot.node.get_namespace()}"
    with start_process([*CLI_COMMAND, *arguments, *ros_arguments], log_path) as process:
        yield scans, images
        process.terminate()
        assert process.wait(10) == 0


def test_scan_node_publishes_scans_once_it_has_a_description(make_node, tmp_path):
    robot, stamps = RobotNode(make_node()), []
    robot.node.create_subscription(
        Image, "camera/image_raw", lambda image: stamps.append(image.header.stamp), 100
    )
    with start_node(robot, tmp_path / "log", "scan") as (scans, images):
        robot.wait_for_diagnostic("publish robot_description")
        assert not scans
        description = String(data=(ROBOT_CASES / "camera_10deg_down.urdf").read_text())
        robot.node.create_publisher(String, "robot_description", LATCHED_QOS).publish(description)
        robot.spin_until(lambda: scans and images and scans[0].header.stamp in stamps)
        scan = scans[0]
        assert scan.header.frame_id in ("base_link", "base_footprint")
        angle_span = scan.angle_increment * (len(scan.ranges) - 1)
        assert scan.angle_max - scan.angle_min == pytest.approx(angle_span, abs=1e-4)
        assert not np.isnan(scan.ranges).all()
        assert (images[0].width, images[0].height, images[0].encoding) == (160, 120, "rgb8")

        robot.frame = build_raw_image(np.zeros((120, 160, 3), np.uint8))
        robot.wait_for_diagnostic("the frame is blank")
        robot.spin_until(lambda: np.isnan(scans[-1].ranges).all())
        assert not robot.node.count_publishers(robot.node.resolve_topic_name("cmd_vel"))


def test_deploy_node_publishes_scans_and_stops_for_an_upside_down_camera(make_node, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(build_rover_policy(fixed_action=1)[1])
    robot, odometry = RobotNode(make_node()), Odometry()
    odometry_publisher = robot.node.create_publisher(Odometry, "odom", 1)
    robot.node.create_timer(0.05, lambda: odometry_publisher.publish(odometry))
    robot.camera_timer.timer_period_ns = 200_000_000
    flags = "--camera-height", 0.22, "--camera-pitch", 0.26
    arguments = "deploy", tmp_path / "policy.onnx", *flags
    with start_node(robot, tmp_path / "log", *arguments) as (scans, _):
        robot.wait_until_driving()
        robot.spin_until(lambda: scans and not np.isnan(scans[-1].ranges).all())

        _, velocities, frames = zip(*iterate_drive((np.pi, 0.26, 0), 63), strict=True)
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = velocities[0]
        images = cycle(map(build_raw_image, frames))
        robot.frame = lambda _: next(images)
        robot.wait_for_diagnostic("upside down")
        robot.wait_until_stopped()
        assert np.isnan(scans[-1].ranges).all()
