"""Each kind of robot file that is easy to misread, and what is read from it."""

import math
from contextlib import closing

import numpy as np
import pytest

from rover_dqn.envs.gazebo.fleet import Fleet
from rover_dqn.envs.gazebo.options import RoverOptions
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import SettingsError
from rover_dqn.geometry.camera import CameraIntrinsics
from rover_dqn.perception.rectification import Rectifier
from rover_dqn.tasks.registry import get_task
from tests.support.model_files import write_case
from tests.support.paths import ROBOT_CASES

REFERENCE_VALUES = {
    "fov_degrees": 100,
    "camera_height": 0.22,
    "camera_pitch": 0.2618,
    "length": 0.28,
    "wheel_radius": 0.04,
    "wheel_separation": 0.18,
    "velocity": (0.5, 1.5),
    "acceleration": (2, 8),
}
BODY = '<box size="0.28 0.26 0.08"/>'
CLASSIC_PLUGIN = '</camera><plugin name="camera" filename="libgazebo_ros_camera.so"/>'
CASTER = """<link name="fork"/><link name="caster">
  <collision><geometry><sphere radius="0.04"/></geometry></collision></link>
  <joint name="swivel" type="continuous"><parent link="base_link"/><child link="fork"/>
    <origin xyz="-0.08 0 0.04"/><axis xyz="0 0 1"/></joint>
  <joint name="roll" type="continuous"><parent link="fork"/><child link="caster"/>
    <origin xyz="-0.01 0 0"/><axis xyz="0 1 0"/></joint></robot>"""


def read_values(robot):
    return {
        "fov_degrees": math.degrees(robot.lens.horizontal_fov),
        "camera_height": robot.camera.height,
        "camera_pitch": robot.camera.pitch,
        "length": np.ptp(robot.footprint[:, 0]),
        "wheel_radius": robot.drive.wheel_radius,
        "wheel_separation": robot.drive.wheel_separation,
        "velocity": tuple(robot.drive.max_velocity),
        "acceleration": tuple(robot.drive.max_acceleration),
    }


@pytest.mark.parametrize(
    ("name", "edit", "differences", "warning"),
    [
        ("minimal.urdf.xacro", (), {}, ""),
        ("intrinsics.urdf", (), {}, ""),
        ("escaped_name.urdf", (), {}, ""),
        ("escaped_name.urdf", ("A small robot", "-- A small robot --"), {}, ""),
        ("depth.urdf", (), {}, "is a depth camera"),
        ("depth.urdf", ("<near>0.03", "<near>0.3"), {}, "nearer than 0.3 m"),
        ("camera_pose.urdf", (), {}, "<pose> inside <camera>"),
        (
            "camera_pose.urdf",
            ("</camera>", CLASSIC_PLUGIN),
            {"camera_height": 0.22 + 0.1 * math.cos(0.2618), "camera_pitch": 0.4618},
            "",
        ),
        ("max_velocity.urdf", (), {"velocity": (0.1, 0.1)}, ""),
        (
            "max_velocity.urdf",
            ("<left_joint>", "<max_angular_velocity>1</max_angular_velocity><left_joint>"),
            {"velocity": (0.1, 1)},
            "",
        ),
        (
            "max_velocity.urdf",
            ("max_velocity", "max_acceleration"),
            {"velocity": (0.26, 1.5), "acceleration": (0.1, 0.1)},
            "0.26 m/s",
        ),
        ("rocker.urdf", (), {}, "locked at position zero: jrocker_l, jrocker_r"),
        ("rocker.urdf", ("0.2 0.02 0.12", "0.12 0.02 0.12"), {}, "jrocker_l"),
        ("rocker.urdf", ("</robot>", CASTER), {}, ""),
        ("rocker.urdf", ('<mass value="1"/>', '<mass value="0"/>'), {}, ""),
        ("rocker.urdf", ("<wheel_radius>0.04", "<wheel_radius>0.08"), {}, "is 0.08 m"),
        ("ros2_control_only.urdf", (), {"velocity": (0.26, 1.5)}, "0.26 m/s"),
        ("no_speed_limit.urdf", ('velocity="20"', 'velocity="2"'), {"velocity": (0.08, 8 / 9)}, ""),
    ],
)
def test_robot_is_read_like_the_reference_rover_except_for_its_differences(
    name, edit, differences, warning, tmp_path
):
    robot = Robot(write_case(tmp_path, name, *edit))
    for key, actual in read_values(robot).items():
        assert actual == pytest.approx((REFERENCE_VALUES | differences)[key], rel=2e-3), key
    assert warning in " ".join(robot.warnings)


def test_skid_steer_plugin_is_a_drive():
    drive = Robot(ROBOT_CASES / "skid_steer.urdf").drive
    assert (drive.wheel_radius, drive.wheel_separation) == pytest.approx((0.05, 0.3), rel=1e-3)


def test_limits_are_read_from_controller_parameters(tmp_path):
    (tmp_path / "control.yaml").write_text(
        "base:\n  ros__parameters:\n    left_wheel_names: [jl]\n    linear.x.max_velocity: 0.4\n"
        "    linear.x.max_acceleration: .NAN\n"
        "    angular: {z: {has_velocity_limits: false, max_velocity: 0.0, max_acceleration: 3.0}}"
        "\nmecanum: {ros__parameters: {linear.x.max_velocity: 0.9}}"
    )
    plugin = """<gazebo><plugin name="control" filename="gz_ros2_control-system">
      <parameters>control.yaml</parameters></plugin></gazebo></robot>"""
    values = read_values(Robot(write_case(tmp_path, "ros2_control_only.urdf", "</robot>", plugin)))
    assert (values["velocity"], values["acceleration"]) == ((0.4, 1.5), (2, 3))


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("ackermann.urdf", (), "steers its wheels with the joints jk0, jk1"),
        ("rocker.urdf", ("DiffDrive", "AckermannSteering"), "steers its wheels with the plugin"),
        ("depth.urdf", ("0.26 0.08", "0.26 ${height}"), r"<box size> of 'base_link'.*xacro"),
        ("rocker.urdf", (BODY, '<mesh filename="package://absent/lost.stl"/>'), "lost.stl"),
        ("depth.urdf", ("1.7453", "3.2"), "wideanglecamera"),
        ("intrinsics.urdf", ("<cx>320", "<cx>900"), "no valid projection"),
    ],
)
def test_unsupported_robot_is_rejected_with_cause(name, edit, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        Robot(write_case(tmp_path, name, *edit))


def render_frame(robot):
    options = RoverOptions.parse_values({"arenas": 1, "image_size": robot.get_intrinsics()[:2]})
    fleet = Fleet(1, robot, options, np.random.default_rng(1))
    with closing(fleet.simulator):
        return fleet.step(np.zeros((1, 2)), np.ones(1, bool))[0].images[0]


def test_frames_show_the_lens_and_rectify_to_the_training_view(tmp_path):
    off_center_lens = (
        *("wideanglecamera", "camera", "<type>equidistant</type>"),
        "<intrinsics><fx>100</fx><fy>90</fy><cx>145</cx><cy>130</cy><s>0</s></intrinsics>",
    )
    fisheye = Robot(ROBOT_CASES / "fisheye.sdf")
    assert fisheye.get_intrinsics().is_fisheye
    assert fisheye.get_intrinsics().fx == pytest.approx(160 / 1.5)
    pinhole = Robot(ROBOT_CASES / "fisheye.sdf", rectified=True)
    view = CameraIntrinsics.from_horizontal_fov(pinhole.camera.horizontal_fov, 160, 120)
    expected = Rectifier(pinhole.get_intrinsics(), view)(render_frame(pinhole)).astype(float)
    for robot in (fisheye, Robot(write_case(tmp_path, "fisheye.sdf", *off_center_lens))):
        frame = render_frame(robot)
        assert np.abs(Rectifier(robot.get_intrinsics(), view)(frame) - expected).mean() < 1
        assert np.abs(frame[::2, ::2] - expected).mean() > 4


def test_training_environment_renders_the_rectified_view():
    with closing(get_task("rover").make_env(1, {"robot": ROBOT_CASES / "fisheye.sdf"})) as env:
        assert env.unwrapped.robot.lens.is_centered_pinhole
        assert env.metadata["drive"]["camera"]["horizontal_fov"] == math.radians(100)
