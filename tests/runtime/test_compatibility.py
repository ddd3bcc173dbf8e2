"""`evaluate`, `drive` and `deploy` accept and reject the same robots."""

import numpy as np
import pytest

from rover_dqn.bringup.node_specs import build_drive_nodes
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.core.timing import ClockReading
from rover_dqn.core.urdf_geometry import read_urdf_geometry
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.evaluation.robot_policy import RobotPolicy, load_policy_for_robot
from rover_dqn.geometry.se3 import OPTICAL_AXES, build_rotation
from rover_dqn.perception.canonical_view import FULL_SIZE
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.compatibility import build_policy_rectifier, get_policy_view
from rover_dqn.runtime.options import DeployOptions
from rover_dqn.runtime.pipeline import CameraFrame, DrivePipeline
from rover_dqn.runtime.status import DriveState
from tests.support.model_files import write_case
from tests.support.paths import ROBOT_CASES, ROVER_POLICY
from tests.support.policies import build_rover_policy

UPSIDE_DOWN = ("0.22 0 0.2618", "0.22 3.14159 0.2618")
RECTIFIABLE_CASES = [
    ("wider_lens.urdf", ()),
    ("camera_10deg_up.urdf", ()),
    ("camera_10deg_down.urdf", ()),
    ("no_speed_limit.urdf", UPSIDE_DOWN),
]


class NullPublisher:
    def publish_velocity(self, linear, angular): ...

    def publish_stop(self): ...


@pytest.fixture(scope="module")
def scan_policy(tmp_path_factory):
    """The path of a policy that embeds the shipped estimator."""
    path = tmp_path_factory.mktemp("policy") / "policy.onnx"
    path.write_bytes(build_rover_policy(estimator="shipped")[1])
    return str(path)


def run_deploy_pipeline(path, policy=str(ROVER_POLICY), knows_geometry=True):
    horizontal_fov = Robot(path).lens.horizontal_fov
    options = DeployOptions.parse_values({"horizontal_fov": horizontal_fov, "policy": policy})
    pipeline = DrivePipeline(options, NullPublisher())
    pipeline.set_geometry(
        read_urdf_geometry(path.read_text(), "base_link") if knows_geometry else None
    )
    pixels = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)
    for time in (1.0, 1.25, 1.5):
        frame = CameraFrame(time, lambda: pixels.repeat(10, 0).repeat(10, 1))
        pipeline.process_frame(frame, ClockReading(time, time, time))
    return pipeline


def render_directions(camera, orientation):
    """Return an image whose channels encode each pixel's direction in the base frame."""
    columns, rows = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(camera.matrix).T
    rays = rays @ (build_rotation(*orientation) @ OPTICAL_AXES).T
    return (rays / np.linalg.norm(rays, axis=2, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "edit"),
    RECTIFIABLE_CASES,
)
def test_rectifiable_camera_gives_the_policy_its_view_in_every_command(name, edit, tmp_path):
    robot = Robot(path := write_case(tmp_path, name, *edit))
    assert run_deploy_pipeline(path).status.state is DriveState.DRIVING
    assert build_drive_nodes({"policy": str(ROVER_POLICY), "robot": path, "headless": True}, None)
    assert RobotPolicy(str(ROVER_POLICY), {"robot": path}, {}).env_arguments["image_size"] == (
        320,
        240,
    )
    policy, camera = Policy.load(ROVER_POLICY), robot.get_intrinsics()
    frame = render_directions(camera, robot.geometry.camera_orientation)
    actual = build_policy_rectifier(policy, camera, robot.geometry)(frame)
    expected = render_directions(get_policy_view(policy), (0, policy.spec.drive.camera.pitch, 0))
    assert np.quantile(np.abs(actual - expected), 0.9) < 1e-3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("0 0 0.22", "0 0 0.4"), "0.40 m above the floor, and the policy needs 0.22 m"),
        (("0.2618", "0.8"), "points 31 degrees away"),
        (("1.7453", "1.4"), "80 degrees wide, and the policy needs 100"),
    ],
)
def test_other_camera_is_rejected_with_one_message_in_every_command(edit, message, tmp_path):
    path = write_case(tmp_path, "no_speed_limit.urdf", *edit)
    state, reason = run_deploy_pipeline(path).status
    assert state is DriveState.FAULT and message in reason
    with pytest.raises(SettingsError) as drive_error:
        build_drive_nodes({"policy": str(ROVER_POLICY), "robot": path, "headless": True}, None)
    with pytest.raises(SettingsError) as evaluate_error:
        run_evaluation(EvaluateConfig.parse_values({"policy": str(ROVER_POLICY), "robot": path}))
    assert reason in str(drive_error.value) == str(evaluate_error.value)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        *RECTIFIABLE_CASES,
        ("no_speed_limit.urdf", ("0 0 0.22", "0 0 0.4")),
    ],
)
def test_policy_with_an_estimator_scans_from_the_robots_own_mounting(
    name, edit, scan_policy, tmp_path
):
    robot = Robot(path := write_case(tmp_path, name, *edit))
    pipeline = run_deploy_pipeline(path, scan_policy)
    assert pipeline.status.state is DriveState.DRIVING and pipeline.scan_view.size == FULL_SIZE
    np.testing.assert_array_equal(pipeline.scan.bearings, pipeline.scan_view.bearings[::-1])
    assert pipeline.scan_view.camera_height == pytest.approx(robot.camera.height, abs=1e-3)
    np.testing.assert_allclose(
        pipeline.scan_view.rotation, build_rotation(*robot.geometry.camera_orientation), atol=1e-3
    )
    assert load_policy_for_robot(scan_policy, robot).has_estimator


def test_policy_with_an_estimator_assumes_its_training_robot_without_geometry(scan_policy):
    pipeline = run_deploy_pipeline(ROBOT_CASES / "wider_lens.urdf", scan_policy, False)
    assert pipeline.status.state is DriveState.DRIVING
    assert pipeline.scan_view.robot == Robot().geometry


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("0 0 0.22", "0 0 1.0"), "1.00 m above the floor"),
        (("1.7453", "1.4"), "does not cover the policy's"),
    ],
)
def test_policy_with_an_estimator_rejects_a_camera_in_every_command(
    edit, message, scan_policy, tmp_path
):
    path = write_case(tmp_path, "no_speed_limit.urdf", *edit)
    pipeline = run_deploy_pipeline(path, scan_policy)
    state, reason = pipeline.status
    assert state is DriveState.FAULT and message in reason and pipeline.scan is None
    with pytest.raises(SettingsError, match=message):
        build_drive_nodes({"policy": scan_policy, "robot": path, "headless": True}, None)
    with pytest.raises(SettingsError, match=message):
        run_evaluation(EvaluateConfig.parse_values({"policy": scan_policy, "robot": path}))


def test_slower_robot_with_a_pitched_camera_is_scored(tmp_path, caplog):
    path = write_case(tmp_path, "no_speed_limit.urdf", "0.2618", "0.0873")
    options = {"policy": str(ROVER_POLICY), "robot": path, "episodes": 1}
    assert run_evaluation(EvaluateConfig.parse_values(options))["clean_share"] == 1
    assert caplog.text.count("Limits assumed") == 1


def test_drive_gives_the_deploy_node_the_robots_speed_limit():
    settings = {"robot": ROBOT_CASES / "no_speed_limit.urdf", "headless": True}
    assert 'max_linear_speed:="0.26"' in build_drive_nodes(settings, None)[1].arguments
