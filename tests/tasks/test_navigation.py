"""Training of navigation policies, and their deployment."""

from dataclasses import replace

import numpy as np
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.core.urdf_geometry import read_urdf_geometry
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.navigation.goal import Goal
from rover_dqn.policy.frozen import Policy
from rover_dqn.runtime.status import DriveState
from rover_dqn.training.run import train
from tests.support.paths import ROBOT_CASES
from tests.support.pipeline_harness import PipelineHarness

GEOMETRY = read_urdf_geometry((ROBOT_CASES / "wider_lens.urdf").read_text(), "base_link")
SETTINGS = {"num_envs": 2, "steps": 120, "validation.episodes": 0}
SETTINGS |= {"learner": {"warmup_steps": 60, "batch_size": 8, "sequences": 2, "hidden": [8]}}


def evaluate_in_floor_plans(policy):
    settings = {"policy": policy, "env": "navigate-planar", "episodes": 8}
    return run_evaluation(EvaluateConfig.parse_values(settings))


def test_shipped_policy_drives_random_robots_to_their_goals():
    assert evaluate_in_floor_plans("shipped")["goal_share"] >= 0.75


@pytest.mark.parametrize("agent", ["dqn", "rainbow", "agent57"])
def test_every_kind_of_agent_trains_a_policy_that_the_deploy_node_runs(agent, tmp_path):
    harness = PipelineHarness(train(env="navigate-planar", agent=agent, out=tmp_path, **SETTINGS))
    harness.pipeline.set_geometry(GEOMETRY)
    harness.pipeline.set_goal(Goal.from_position("odom", 3, 1), harness.now)
    harness.advance_time(1)
    assert harness.pipeline.command_count > 2
    np.testing.assert_allclose(harness.pipeline.plan[[0, -1]], [[0, 0], [3, 1]], atol=0.01)


def test_default_training_gives_an_exploring_policy_that_assumes_its_robot(tmp_path):
    policy_path = train(world="arenas", out=tmp_path, rover={"arenas": 2}, **SETTINGS)
    spec = Policy.load(policy_path).spec
    assert spec.navigation.geometry == Robot().geometry and not spec.is_goal_conditioned
    harness = PipelineHarness(policy_path)
    harness.advance_time(1)
    assert harness.pipeline.status.state is DriveState.DRIVING


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (None, "publish robot_description"),
        ({"footprint": None}, "set footprint"),
        ({"footprint": ((20, 15), (-20, 15), (-20, -15))}, "40.00 m long"),
        ({"camera_position": (-15, 0, 0.22)}, "15.00 m from the base frame"),
    ],
)
def test_shipped_policy_stands_still_without_a_valid_geometry(parameters, message):
    harness = PipelineHarness("shipped")
    if parameters:
        harness.pipeline.set_geometry(replace(GEOMETRY, **parameters))
    assert not any(harness.advance_time(1)) and message in harness.pipeline.status.reason


def test_odometry_jump_clears_the_costmap():
    harness = PipelineHarness("shipped")
    harness.pipeline.set_geometry(GEOMETRY)
    harness.advance_time(1)
    seen_count = (harness.pipeline.local_costmap.occupancy >= 0).sum()
    harness.pose = np.array([0, 0, 3.0])
    harness.advance_time(1)
    origin, resolution, occupancy = harness.pipeline.local_costmap
    seen_x = origin[0] + resolution * np.nonzero(occupancy >= 0)[1]
    assert seen_count > 50 and seen_x.max() < 0.4


@pytest.mark.parametrize(("name", "env"), [("shipped", "explore"), ("shipped-goal", "navigate")])
def test_name_of_the_shipped_policy_selects_the_task_of_fine_tuning(name, env):
    assert resolve_config({"init": name}).env == env
