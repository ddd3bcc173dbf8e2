"""Tabular Q-learning and Double Q-learning."""

import runpy

import gymnasium
import numpy as np
import pytest

from rover_dqn.errors import SettingsError
from rover_dqn.learning.tabular import TabularAgent
from tests.support.paths import ROOT


def test_table_updates_match_hand_computed_values():
    env, allowed_actions = gymnasium.make("FrozenLake-v1"), np.arange(3)
    single_agent = TabularAgent(env, step_size=0.5, gamma=0.5)
    single_agent.tables[0, 1] = [4, 8, 0, 99]
    single_agent.update_table(0, 2, 1, 1, allowed_actions)
    single_agent.update_table(0, 3, 1, None, allowed_actions)
    assert single_agent.tables[0, 0].tolist() == [0, 0, 2.5, 0.5]

    outcomes = set()
    for seed in range(10):
        double_agent = TabularAgent(env, double=True, step_size=0.5, gamma=0.5, seed=seed)
        double_agent.tables[:, 1] = [[4, 8, 0, 0], [6, 2, 0, 0]]
        double_agent.update_table(0, 2, 1, 1, allowed_actions)
        outcomes.add(tuple(double_agent.tables[:, 0, 2]))
    assert outcomes == {(1, 0), (0, 1.5)}


@pytest.mark.parametrize("double", [False, True])
def test_tabular_agent_finds_the_shortest_path_in_cliff_walking(double):
    agent = TabularAgent(gymnasium.make("CliffWalking-v1"), double, step_size=1, epsilon=0.5)
    for _ in range(200):
        agent.episode()
    agent.epsilon = 0
    assert len(agent.episode()) == 13


def test_maximization_bias_appears_only_without_double_q_learning():
    example_path = ROOT / "examples/maximisation_bias.py"
    measure_left_fraction = runpy.run_path(str(example_path))["measure_left_fraction"]
    single, double = (measure_left_fraction(double, run_count=100) for double in (False, True))
    assert single[15:25].mean() > 0.85 > 0.4 > double[15:25].mean()
    assert single[-50:].mean() > 0.1 > double[-50:].mean()


def test_tabular_agent_rejects_continuous_observations():
    with pytest.raises(SettingsError, match="Discrete observations"):
        TabularAgent(gymnasium.make("CartPole-v1"))
