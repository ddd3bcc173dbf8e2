"""The shipped goal-conditioned policy in evaluation, training and deployment."""

import re

import numpy as np
import pytest

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import EvaluateConfig
from rover_dqn.evaluation.command import run_evaluation
from rover_dqn.learning.agent import Agent
from tests.support.paths import GOAL_POLICY, ROVER_POLICY
from tests.support.processes import run_cli


def evaluate_on_goals(policy):
    settings = {"policy": policy, "env": "rover-goal", "episodes": 4, "seed": 100}
    return run_evaluation(EvaluateConfig.parse_values(settings))


def test_shipped_policy_reaches_goals_and_random_policy_does_not():
    summary = evaluate_on_goals("shipped")
    assert summary["goal_share"] == 1 and "clean_share" not in summary
    assert evaluate_on_goals("random")["goal_share"] < 0.3


def test_goal_training_loads_the_range_estimator_of_an_exploration_policy():
    config = resolve_config({"env": "rover-goal", "init": ROVER_POLICY, "num_envs": 1})
    assert config.rover.reward == "reach" and config.learner.epsilon_start == 1
    agents = [Agent(config.make_training_env(), config.learner_options) for _ in range(2)]
    for agent, policy_path in zip(agents, (ROVER_POLICY, GOAL_POLICY), strict=True):
        agent.load_pretrained_weights(policy_path.read_bytes())
    weights = [agent.preprocessor.range_estimator.head.weight.numpy() for agent in agents]
    np.testing.assert_equal(*weights)


def test_deploy_node_reaches_a_goal_in_gazebo():
    pytest.importorskip("rclpy")
    flags = ["--headless", "--world", "arenas", "--seed", 100, "--seconds", 20]
    result = run_cli("drive", "shipped-goal", *flags)
    assert result.returncode == 0 and "stopped: arrived" in result.stderr, result.stderr
    assert re.search(r"contacts: 0, goals reached: [1-9]", result.stderr)
