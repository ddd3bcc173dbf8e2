"""Robots imported from a user's SDF or URDF file."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.envs.gazebo.metrics import CoverageTracker
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.sdf import WORLDS_DIRECTORY
from rover_dqn.errors import SettingsError
from rover_dqn.evaluation.command import run_evaluation
from tests.support.model_files import write_robot
from tests.support.paths import ROVER_POLICY


@pytest.fixture
def robot_path(tmp_path):
    return tmp_path / "round.urdf"


def test_urdf_robot_follows_commands_and_detects_contacts(robot_path):
    arguments = {"robot": write_robot(robot_path), "max_linear_speed": 0.4, "arenas": 1}
    with closing(gymnasium.make_vec("rover_dqn/Rover-v0", 4, **arguments)) as env:
        assert env.metadata["drive"]["camera"] == pytest.approx(
            {"horizontal_fov": 1.4, "height": 0.31, "pitch": 0.2, "ahead": 0.13}, abs=1e-3
        )
        env.reset(seed=0)
        radii = np.linalg.norm(env.fleet.robot.footprint - (-0.02, 0), axis=1)
        np.testing.assert_allclose(radii, 0.2, atol=1e-3)
        velocities = [env.step(np.array([0, 5] * 2))[4]["velocity"] for _ in range(2)]
        np.testing.assert_allclose(velocities[-1], [[0.4, 0], [0, 1.5]] * 2, atol=0.06)
        steps = [env.step(np.zeros(4, int)) for _ in range(100)]
    contact_clearances = np.concatenate(
        [info["clearance"][terminated] for _, _, terminated, _, info in steps]
    )
    assert len(contact_clearances) >= 4
    assert contact_clearances.max() < 0.04


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="camera"', 'type="imu"', "has no camera"),
        ("continuous", "fixed", "has no differential drive"),
        ('rpy="0 0.2 0"', 'rpy="0 0 3.14"', "faces forward"),
        *(
            (
                '.so"/>',
                f'.so"><max_linear_velocity>{text}</max_linear_velocity></plugin>',
                "above 0",
            )
            for text in ("0,3", "-1", "nan", "")
        ),
    ],
)
def test_invalid_robot_is_rejected_with_reason(old, new, message, robot_path):
    with pytest.raises(SettingsError, match=message):
        Robot(write_robot(robot_path, old, new))


def test_reference_rover_is_unchanged_by_import():
    expected, actual = Robot(), Robot(WORLDS_DIRECTORY / "rover/model.sdf")
    assert actual.camera.model_dump() == pytest.approx(expected.camera.model_dump(), abs=1e-6)
    np.testing.assert_allclose(actual.footprint, expected.footprint, atol=1e-6)
    np.testing.assert_allclose(
        np.hstack(actual.drive[1:]), np.hstack(expected.drive[1:]), atol=1e-6
    )
    assert actual.get_visual_meshes(gui_enabled=False), "The body is in the camera's field of view."


def test_coverage_threshold_is_lower_for_slower_robot():
    tracker = CoverageTracker(1, speed_scale=0.5)
    for x in np.arange(0, 5.2, 0.1):
        tracker.update_coverage(np.array([[x, 0]]), np.array([x == 0]))
    assert tracker.meets_coverage_threshold[0]


def test_evaluation_rejects_robot_with_different_camera(robot_path):
    options = {
        "policy": str(ROVER_POLICY),
        "robot": write_robot(robot_path),
        "env_args": {"actions": ()},
    }
    with pytest.raises(SettingsError, match=r"0\.31 m above the floor.*--robot"):
        run_evaluation(EvaluateConfig.parse_values(options))
