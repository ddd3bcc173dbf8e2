"""Import of the official TurtleBot3 robot and world files."""

import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.evaluation.metrics import get_score
from tests.support.paths import ROVER_POLICY, SHARED

TURTLEBOT_DIRECTORY = SHARED / "turtlebot3"
WAFFLE_PI_PATH = TURTLEBOT_DIRECTORY / "models/turtlebot3_waffle_pi/model.sdf"

pytestmark = pytest.mark.skipif(not TURTLEBOT_DIRECTORY.exists(), reason="no ../shared/turtlebot3")


def test_waffle_pi_parameters_are_read_from_file():
    robot = Robot(WAFFLE_PI_PATH)
    config = resolve_config({"robot": WAFFLE_PI_PATH, "init": "shipped"})
    wheel_geometry = robot.drive.wheel_radius, robot.drive.wheel_separation
    assert wheel_geometry == pytest.approx((0.033, 0.288), abs=1e-3)
    assert (robot.camera.height, robot.camera.ahead) == pytest.approx((0.103, 0.076), abs=1e-3)
    assert (config.env, config.rover.image_size) == ("explore", (128, 96))


@pytest.mark.parametrize(
    ("world_name", "robot", "policy", "episode_count"),
    [("world", None, str(ROVER_POLICY), 4), ("dqn_stage2", WAFFLE_PI_PATH, "shipped-goal", 1)],
)
def test_policy_succeeds_in_turtlebot_world(world_name, robot, policy, episode_count):
    world = TURTLEBOT_DIRECTORY / f"worlds/turtlebot3_{world_name}.world"
    options = {"policy": policy, "episodes": episode_count, "world": world, "robot": robot}
    assert get_score(run_evaluation(EvaluateConfig.parse_values(options))) >= 0.75
