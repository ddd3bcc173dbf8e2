import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.policies import build_rover_policy
from tests.support.processes import have_processes_exited, run_cli, start_process, wait_until

pytest.importorskip("rclpy")
from geometry_msgs.msg import PoseStamped, Twist
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, RegionOfInterest
from std_msgs.msg import Header, String

from rover_dqn.nodes.conversions import build_goal_message
from rover_dqn.nodes.geometry_source import LATCHED_QOS
from tests.support.paths import GOAL_POLICY, ROBOT_CASES, ROOT, ROVER_POLICY, STORED
from tests.support.robot_node import RobotNode, build_jpeg_image, build_raw_image

# The command line, in a Python in which PyTorch, Gazebo and the like cannot be imported.
PROGRAM = """
import sys
sys.modules.update(dict.fromkeys("torch gz onnx matplotlib safetensors PIL psutil".split()))
{}
from rover_dqn.cli import main
main()
"""
SIGNAL_AFTER_FIRST_COMMAND = """
import os
from rover_dqn.nodes.cmd_vel_publisher import CmdVelPublisher
publish_velocity = CmdVelPublisher.publish_velocity
def publish_and_signal(self, *velocity):
    publish_velocity(self, *velocity)
    self.wait_for_acknowledgment()
    os.killpg(0, {:d})
CmdVelPublisher.publish_velocity = publish_and_signal
"""


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.onnx"
    path.write_bytes(build_rover_policy(fixed_action=1)[1])
    return path


@pytest.fixture
def start_deploy(policy, tmp_path):
    @contextmanager
    def start_node(robot, *arguments, prelude="", flags=(), log="log", **parameters):
        command = [
            sys.executable,
            "-c",
            PROGRAM.format(prelude),
            "deploy",
            *flags,
            "--ros-args",
            *arguments,
        ]
        command += ["-r", f"__ns:={robot.node.get_namespace()}"]
        for name, value in {"policy": policy, **parameters}.items():
            command += ["-p", f"{name}:={value}"] * (value is not None)
        with start_process(command, tmp_path / log) as process:
            yield process
            if process.poll() is None:
                process.terminate()
                assert process.wait(10) == 0

    return start_node


@pytest.mark.parametrize(
    ("frame", "qos", "offset"),
    [
        (build_raw_image, 1, 3600),
        (build_raw_image, qos_profile_sensor_data, -3600),
        (build_jpeg_image, 1, 0),
    ],
    ids=["reliable", "best effort", "compressed"],
)
def test_node_publishes_five_commands_a_second_for_any_camera(
    frame, qos, offset, start_deploy, make_node
):
    robot = RobotNode(make_node(), frame, qos)
    robot.get_stamp = lambda: time.time() + offset
    with start_deploy(robot):
        robot.wait_until_driving()
        commands = robot.collect_commands(2)
        assert 8 <= len(commands) <= 11 and set(commands) == {(0.4, 0.6)}
        robot.wait_for_diagnostic("driving")


def test_latched_description_decides_whether_the_policy_drives(start_deploy, make_node):
    robot = RobotNode(make_node())
    publisher = robot.node.create_publisher(String, "robot_description", LATCHED_QOS)
    description = (ROBOT_CASES / "camera_10deg_up.urdf").read_text()
    publisher.publish(String(data=description.replace("0 0 0.22", "0 0 0.4")))
    with start_deploy(robot, policy=ROVER_POLICY):
        robot.wait_for_diagnostic("the camera is 0.40 m above the floor")
        assert not any(map(any, robot.commands))
        publisher.publish(String(data=description))
        robot.wait_until_driving()


def make_clock(rate):
    start_time = time.time()
    return lambda: start_time + rate * (time.time() - start_time)


def test_each_fault_stops_the_robot_and_a_long_fault_latches(start_deploy, make_node):
    robot = RobotNode(make_node())
    truncated = build_raw_image()
    truncated.data = truncated.data[:-1]
    faults = [
        (None, "no frames"),
        (truncated, "are not a 160x120 rgb8 frame"),
        (build_raw_image(np.zeros((120, 160, 3), np.uint8)), "blank"),
    ]
    with start_deploy(robot):
        for frame, reason in faults:
            robot.wait_until_driving()
            robot.frame = frame
            robot.wait_until_stopped()
            robot.wait_for_diagnostic(reason)
            robot.frame = build_raw_image

        for clock_rate, reason in [(0, "not advancing"), (0.1, "s late")]:
            robot.wait_until_driving()
            robot.get_stamp = make_clock(clock_rate)
            robot.wait_until_stopped()
            robot.wait_for_diagnostic(reason)
            robot.get_stamp = time.time

        robot.wait_until_driving()
        robot.frame = None
        robot.collect_commands(5.5)
        robot.frame = build_raw_image
        assert not robot.collect_commands(1)
        robot.wait_for_diagnostic("enable again")
        robot.set_enabled(True)
        robot.wait_until_driving()
        robot.set_enabled(False)
        robot.wait_until_stopped()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP])
def test_node_stops_the_robot_on_a_signal(ending, start_deploy, make_node):
    robot = RobotNode(make_node())
    with start_deploy(robot) as process:
        robot.wait_until_driving()
        process.send_signal(ending)
        robot.wait_until_stopped()
        assert process.wait(10) == 0


def test_node_stops_the_robot_on_an_exception(start_deploy, make_node):
    prelude = """
from rover_dqn.policy.frozen import Policy
calls, act = iter(range(10)), Policy.act
Policy.act = lambda *arguments: (1 / (9 - next(calls)), act(*arguments))[1]
"""
    robot = RobotNode(make_node())
    with start_deploy(robot, prelude=prelude) as process:
        robot.wait_until_driving()
        robot.wait_until_stopped(10)
        assert process.wait(10) == 1


def test_example_parameters_limit_the_speed_and_start_disabled(start_deploy, make_node):
    robot = RobotNode(make_node(), command_type=Twist)
    example = ROOT / "config/deploy.yaml"
    with start_deploy(robot, "--params-file", example, enable_stamped_cmd_vel="false"):
        robot.wait_for_diagnostic("not yet enabled")
        assert not any(map(any, robot.commands))
        robot.set_enabled(True)
        robot.wait_until_driving()
        assert robot.commands[-1] == pytest.approx((0.25, 0.375))


def test_type_mismatch_and_narrow_fov_are_reported(start_deploy, make_node):
    robot = RobotNode(make_node(), command_type=Twist)
    robot.info.k = [160.0, 0, 80, 0, 160, 60, 0, 0, 1]
    with start_deploy(robot):
        robot.wait_for_diagnostic("set enable_stamped_cmd_vel:=false")
        robot.wait_for_diagnostic("stopped: the camera's view is 53 degrees wide")


@pytest.mark.parametrize("info", [None, CameraInfo(width=160, height=120)], ids=["none", "zeros"])
def test_uncalibrated_camera_needs_horizontal_fov(info, start_deploy, make_node):
    robot = RobotNode(make_node())
    robot.info = info
    with start_deploy(robot):
        robot.wait_for_diagnostic("set horizontal_fov")
        assert not any(map(any, robot.commands))
    with start_deploy(robot, horizontal_fov=2):
        robot.wait_until_driving()


def test_simulated_time_may_run_fast_pause_and_jump_back(start_deploy, make_node):
    robot, now = RobotNode(make_node()), [100.0]
    clock = robot.node.create_publisher(Clock, "clock", 1)

    def advance_clock():
        now[0] += 0.2
        clock.publish(Clock(clock=Time(seconds=now[0]).to_msg()))
        return now[0]

    robot.get_stamp = advance_clock
    with start_deploy(robot, "-r", "/clock:=clock", use_sim_time="true"):
        robot.wait_until_driving()
        assert len(robot.collect_commands(1)) > 14
        robot.frame = None
        robot.wait_until_stopped()
        robot.collect_commands(5)
        robot.frame = build_raw_image
        robot.wait_until_driving()
        now[0] = 0.0
        robot.collect_commands(0.5)
        assert set(robot.collect_commands(1)) == {(0.4, 0.6)}


def test_corrupted_policy_is_rejected_before_any_command(policy, start_deploy, make_node, tmp_path):
    corrupted = bytearray(policy.read_bytes())
    corrupted[len(corrupted) // 2] ^= 1
    (tmp_path / "damaged.onnx").write_bytes(corrupted)
    robot = RobotNode(make_node())
    with start_deploy(robot, policy=tmp_path / "damaged.onnx") as process:
        robot.spin_until(lambda: process.poll() is not None)
        assert process.returncode == 1 and not robot.commands
    assert "is damaged" in (tmp_path / "log").read_text()


def test_default_policy_stands_still_until_it_has_the_geometry(start_deploy, make_node):
    robot = RobotNode(make_node())
    publisher = robot.node.create_publisher(String, "robot_description", LATCHED_QOS)
    with start_deploy(robot, policy=None):
        robot.wait_for_diagnostic("publish robot_description")
        assert not any(map(any, robot.commands))
        publisher.publish(String(data=(ROBOT_CASES / "camera_10deg_up.urdf").read_text()))
        robot.spin_until(lambda: any(map(any, robot.commands)))


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("max_linear_sped:=0.1", "Did you mean 'max_linear_speed'"),
        ("max_linear_speed:=-1", "greater than 0"),
        ("horizontal_fov:=62", "in radians"),
        ("policy:=nowhere.onnx", "Cannot read"),
        (f"policy:={STORED}/format_1", "cannot drive a robot"),
    ],
)
def test_invalid_parameters_are_rejected(parameter, message):
    result = run_cli("deploy", "--ros-args", "-p", parameter, timeout=30)
    assert result.returncode == 1 and message in result.stderr


def test_goal_mode_drives_only_with_a_goal_and_fresh_odometry(start_deploy, make_node):
    robot, arrivals = RobotNode(make_node()), []
    odometry, odometry_paused = Odometry(header=Header(frame_id="odom")), []
    odom = robot.node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
    goals = robot.node.create_publisher(PoseStamped, "goal_pose", 1)
    robot.node.create_subscription(PoseStamped, "goal_reached", arrivals.append, 1)

    def publish_odometry():
        odometry.header.stamp = robot.node.get_clock().now().to_msg()
        odometry_paused or odom.publish(odometry)

    def send_goal(frame="odom"):
        goals.publish(build_goal_message(frame, np.array([1.0, 0.0]), odometry.header.stamp))

    robot.node.create_timer(0.05, publish_odometry)
    with start_deploy(robot, policy=GOAL_POLICY):
        robot.wait_for_diagnostic("no goal")
        robot.spin_until(goals.get_subscription_count)
        assert not robot.collect_commands(0.5)
        send_goal()
        robot.wait_until_driving()
        odometry_paused.append(True)
        robot.wait_until_stopped()
        robot.wait_for_diagnostic("odometry is stale")
        odometry_paused.clear()
        robot.wait_until_driving()

        robot.set_enabled(False)
        send_goal()
        robot.wait_until_stopped()
        robot.set_enabled(True)
        robot.wait_for_diagnostic("no goal")

        send_goal()
        robot.wait_until_driving()
        send_goal("map")
        robot.wait_until_stopped()
        robot.wait_for_diagnostic("frame 'map'")

        send_goal()
        robot.wait_until_driving()
        odometry.pose.pose.position.x = 0.8
        robot.wait_until_stopped()
        robot.wait_for_diagnostic("arrived")
        assert [goal.pose.position.x for goal in arrivals] == [1]


def test_positional_policy_and_flags_apply(policy, start_deploy, make_node):
    robot = RobotNode(make_node())
    example = ROOT / "config/deploy.yaml"
    flags = [policy, "--max-linear-speed", "0.1", "--start-enabled"]
    with start_deploy(robot, "--params-file", example, flags=flags, policy=None):
        robot.wait_until_driving()
        assert robot.commands[-1] == pytest.approx((0.1, 0.15))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.onnx --max-linear-speed 0.1", "Cannot read"),
        ("shipped extra", "Unexpected argument 'extra'"),
        ("--max-linear-sped 0.1", "Did you mean '--max-linear-speed'"),
        ("-p start_enabled:=false", "Put --ros-args before it"),
        ("start_enabled:=false", "Put --ros-args before it"),
        ("--ros-args start_enabled:=false", "Put -p or -r before"),
        ("--ros-args --max-linear-speed 0.1", "check --ros-args"),
        ("--ros-args -p policy:=shipped -- extra words", "Unexpected argument 'words'"),
        ("--ros-args -p rover_dqn:start_enabled:=false", "does not apply to this node"),
        ("--ros-args -r cmdvel:=/mux/input", "Did you mean 'cmd_vel:=/mux/input'"),
        ("shipped --ros-args -p policy:=shipped-goal", "Remove one"),
    ],
)
def test_arguments_that_would_be_ignored_are_rejected(arguments, message):
    result = run_cli("deploy", *arguments.split(), timeout=30)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("module", ["deploy", "env", "trainer", "sim", "scan_node"])
def test_node_executables_print_help_and_reject_unknown_arguments(module):
    def run_node(*arguments):
        command = [sys.executable, "-m", f"rover_dqn.nodes.{module}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)

    assert "usage:" in run_node("--ros-args", "--help").stdout
    assert "Unknown option '--bogus'" in run_node("--bogus").stderr


@pytest.mark.parametrize(
    "content",
    [
        "",
        "# start_enabled: false\n",
        "rover_dqn: {ros__parameters: {start_enabled: false}}",
        "/**: {ros__parameters: {use_sim_time: false}}\n"
        "rover_dqn: {ros__parameters: {start_enabled: false}}",
    ],
)
def test_parameter_file_without_this_nodes_section_is_rejected(content, tmp_path):
    (tmp_path / "parameters.yaml").write_text(content)
    result = run_cli(
        "deploy", "--ros-args", "--params-file", tmp_path / "parameters.yaml", timeout=30
    )
    assert result.returncode == 1 and "section named '/deploy:'" in result.stderr


def test_parameters_and_remappings_from_a_launch_file_are_accepted(
    start_deploy, make_node, tmp_path
):
    robot = RobotNode(make_node())
    clock_file, own_file = tmp_path / "clock.yaml", tmp_path / "own.yaml"
    clock_file.write_text("/**: {ros__parameters: {use_sim_time: false}}")
    section = f"{robot.node.get_namespace()}/deploy"
    own_file.write_text(f"{section}: {{ros__parameters: {{max_linear_speed: 0.2}}}}")
    arguments = ["--params-file", clock_file, "--params-file", own_file, "-r", "/tf:=tf"]
    with start_deploy(robot, *arguments):
        robot.wait_until_driving()
        assert robot.commands[-1] == pytest.approx((0.2, 0.3))


def test_frozen_camera_stops_the_robot_until_its_image_changes(start_deploy, make_node):
    robot = RobotNode(make_node())
    with start_deploy(robot):
        robot.wait_until_driving()
        robot.frame, command_count = build_raw_image(), len(robot.commands)
        robot.wait_until_stopped()
        assert sum(map(any, robot.commands[command_count:])) <= 5
        robot.wait_for_diagnostic("frozen")
        robot.frame = build_raw_image
        robot.wait_until_driving()


@pytest.mark.parametrize(
    ("delay", "frame_interval", "reason"), [(3, 0.05, "3.0 s late"), (0, 1 / 1.5, "1.5 Hz")]
)
def test_late_or_slow_camera_never_drives(delay, frame_interval, reason, start_deploy, make_node):
    robot = RobotNode(make_node())
    robot.get_stamp = lambda: time.time() - delay
    robot.camera_timer.timer_period_ns = int(frame_interval * 1e9)
    with start_deploy(robot):
        robot.wait_for_diagnostic(reason)
        robot.set_enabled(False)
        robot.set_enabled(True)
        robot.collect_commands(2)
        assert not any(map(any, robot.commands))


def test_camera_info_fields_reach_the_pipeline(start_deploy, make_node):
    robot = RobotNode(make_node(), topic="camera/image_rect_color")
    robot.info = info = CameraInfo(width=640, height=480, k=[268.0, 0, 320, 0, 268, 240, 0, 0, 1])
    with start_deploy(robot, "-r", "camera/image_raw:=camera/image_rect_color"):
        robot.wait_for_diagnostic("camera_info.p has the focal lengths 0")
        info.p = [268.0, 0, 320, 0, 0, 268, 240, 0, 0, 0, 1, 0]
        robot.wait_for_diagnostic("describes 640x480 frames, and the frames are 160x120")
        info.roi = RegionOfInterest(x_offset=240, y_offset=180, width=160, height=120)
        robot.wait_for_diagnostic("33 degrees wide")
        assert not any(map(any, robot.commands))
        info.roi, info.binning_x, info.binning_y = RegionOfInterest(), 4, 4
        robot.set_enabled(True)
        robot.wait_until_driving()


def test_second_node_on_one_cmd_vel_does_not_drive_or_take_over(start_deploy, make_node, tmp_path):
    robot = RobotNode(make_node())
    with start_deploy(robot, "-r", "__node:=first") as first:
        robot.wait_until_driving()
        command_count = len(robot.commands)
        with start_deploy(robot, max_linear_speed=0.1, log="second"):
            robot.wait_for_diagnostic("another deploy node")
            robot.set_enabled(True, expected_success=False)
            robot.collect_commands(2)
            assert (0.4, 0.6) in robot.commands[command_count:]
            first.terminate()
            robot.wait_until_stopped()
            assert set(robot.commands) == {(0.4, 0.6), (0, 0)}
            assert robot.commands[command_count:].count((0, 0)) <= 8
            robot.spin_until(lambda: first.poll() is not None)
            robot.collect_commands(0.5)
            robot.set_enabled(True)
            robot.wait_until_driving()
            assert robot.commands[-1] == pytest.approx((0.1, 0.15))
    assert "already publishes" in (tmp_path / "second").read_text()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_stop_guard_stops_the_robot_when_the_node_dies_or_hangs(
    signal_number, start_deploy, make_node
):
    robot = RobotNode(make_node())
    prelude = SIGNAL_AFTER_FIRST_COMMAND.format(signal_number)
    with start_deploy(robot, prelude=prelude) as process:
        children = wait_until(process.children)
        robot.wait_until_driving()
        robot.wait_until_stopped()
        process.kill()
        process.wait()
        wait_until(lambda: have_processes_exited(children), 10)


def test_node_stops_the_robot_and_exits_when_its_stop_guard_dies(start_deploy, make_node):
    robot = RobotNode(make_node())
    with start_deploy(robot) as process:
        robot.wait_until_driving()
        [guard] = process.children()
        guard.kill()
        robot.wait_until_stopped()
        assert process.wait(10) == 1
