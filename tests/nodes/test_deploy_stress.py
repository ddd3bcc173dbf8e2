"""The deploy node under 10,000 bad messages, at 100 times the rate that it needs."""

import signal
import time
from array import array

import cv2
import numpy as np
import pytest

from tests.support.processes import CLI_COMMAND, start_process

pytest.importorskip("rclpy")
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo

from rover_dqn.nodes.conversions import build_goal_message
from tests.support.paths import GOAL_POLICY
from tests.support.robot_node import RobotNode, build_jpeg_image, build_raw_image

MESSAGE_COUNT, MESSAGE_RATE, SPEED_LIMITS = 5000, 500, (0.2, 0.7)
NUMBERS = [0.0, -1.0, 1e-300, 1e300, np.inf, -np.inf, np.nan, 0.5, 67.0]
SIZES = [0, 1, 2, 3, 119, 160, 480, 2**16, 2**32 - 1]
ENCODINGS = ["rgb8", "bgra8", "mono8", "yuyv", "uyvy", "nv21", "16UC1", "", "é"]


def corrupt_frame(frame, rng):
    if hasattr(frame, "encoding") and rng.random() < 0.7:
        frame.encoding = str(rng.choice(ENCODINGS))
        if rng.random() < 0.5:  # Consistent, but tiny or odd.
            frame.width, frame.height = rng.integers(1, 9, 2).tolist()
            frame.step = frame.width * int(rng.integers(1, 5))
            frame.data = frame.data[: frame.step * frame.height]
        else:
            setattr(frame, rng.choice(["width", "height", "step"]), int(rng.choice(SIZES)))
    elif rng.random() < 0.5:
        frame.data = frame.data[: rng.integers(len(frame.data))]
    else:
        for index in rng.integers(200, size=3):
            frame.data[index] = rng.integers(256)
    return frame


@pytest.fixture
def goal_robot(make_node, tmp_path, request):
    robot = RobotNode(make_node(), request.param)
    robot.odometry = robot.node.create_publisher(Odometry, "odom", 1)
    robot.goals = robot.node.create_publisher(PoseStamped, "goal_pose", 1)

    def publish_odometry_and_goal():
        odometry = Odometry()
        odometry.header.frame_id, odometry.header.stamp = (
            "odom",
            robot.node.get_clock().now().to_msg(),
        )
        robot.odometry.publish(odometry)
        robot.goals.publish(build_goal_message("odom", np.array([3.0, 0]), odometry.header.stamp))

    robot.node.create_timer(0.05, publish_odometry_and_goal)
    settings = [
        f"policy:={GOAL_POLICY}",
        f"max_linear_speed:={SPEED_LIMITS[0]}",
        f"max_angular_speed:={SPEED_LIMITS[1]}",
    ]
    command = [*CLI_COMMAND, "deploy", "--ros-args", "-r", f"__ns:={robot.node.get_namespace()}"]
    with start_process(
        command + [w for s in settings for w in ("-p", s)], tmp_path / "log"
    ) as process:
        robot.wait_until_driving()
        yield robot, process, request.param


@pytest.mark.parametrize("goal_robot", [build_raw_image, build_jpeg_image], indirect=True)
def test_node_survives_invalid_messages_within_its_limits_and_skips_a_backlog(goal_robot):
    (robot, process, build_valid_frame), rng = goal_robot, np.random.default_rng(0)
    stamp, started = Time(), time.monotonic()
    for count in range(MESSAGE_COUNT):
        now = robot.node.get_clock().now().to_msg()
        random_stamp = Time(
            sec=int(rng.integers(-(2**31), 2**31)), nanosec=int(rng.integers(2**32))
        )
        stamp = [now, Time(), stamp, random_stamp][rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]
        a, b, c = rng.choice(NUMBERS, 3).tolist()
        if (choice := rng.random()) < 0.7:
            frame = corrupt_frame(build_valid_frame(), rng) if stamp is now else build_valid_frame()
            frame.header.stamp = stamp
            robot.image_publisher.publish(frame)
        elif choice < 0.9:
            odometry = Odometry()
            odometry.header.frame_id, odometry.header.stamp = "odom", stamp
            pose = odometry.pose.pose
            pose.position.x, pose.orientation.z, pose.orientation.w = a, b, c
            robot.odometry.publish(odometry)
        elif choice < 0.95:
            robot.goals.publish(
                build_goal_message(str(rng.choice(["odom", ""])), np.array([a, b]), stamp)
            )
        else:
            size = {"width": int(rng.choice(SIZES)), "height": int(rng.choice(SIZES))}
            robot.info_publisher.publish(CameraInfo(**size, k=[a, 0, c, 0, b, 0.5, 0, 0, 1]))
        robot.spin_once()
        time.sleep(max(started + count / MESSAGE_RATE - time.monotonic(), 0))
        if count % 500 == 0:
            robot.set_enabled(True)
    assert process.poll() is None and (np.abs(robot.commands) <= SPEED_LIMITS).all()

    robot.set_enabled(True)
    robot.wait_until_driving()
    robot.collect_commands(0.5)
    process.send_signal(signal.SIGSTOP)
    robot.collect_commands(0.5)
    robot.frame = None
    robot.collect_commands(0.7)
    process.send_signal(signal.SIGCONT)
    assert set(robot.collect_commands(1)) == {(0, 0)}

    if build_valid_frame is build_jpeg_image:
        robot.frame = build_jpeg_image()
        robot.frame.data = array(
            "B", cv2.imencode(".png", np.zeros((5000, 5000), np.uint8))[1].tobytes()
        )
        robot.wait_for_diagnostic("16 megapixels")
    process.terminate()
    assert process.wait(10) == 0
