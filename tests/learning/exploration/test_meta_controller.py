"""The bandit that selects Agent57's policies."""

import numpy as np

from rover_dqn.learning.exploration.meta_controller import SlidingWindowUCB


def test_bandit_ignores_returns_outside_window():
    bandit = SlidingWindowUCB(3, window_size=5, epsilon=0)
    for arm, episode_return in [(2, 100), (0, 1), (0, 2), (0, 3), (0, 2)]:
        bandit.record_return(arm, episode_return)
    assert bandit.compute_upper_bounds().tolist() == [2 + 1 / 2, np.inf, 101]
    assert bandit.select_arm(np.random.default_rng(0)) == 1
    bandit.record_return(1, 1.6)
    assert bandit.compute_upper_bounds().tolist() == [2.5, 2.6, np.inf]
