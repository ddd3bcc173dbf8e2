"""The novelty of positions relative to the path history."""

import numpy as np

from rover_dqn.navigation.path_history import PathHistory


def test_novelty_is_high_only_in_unvisited_area():
    path_history = PathHistory(1)
    novelties = [
        path_history.update_and_compute_novelty(np.array([[x, 0]]), np.array([x == 0]))[0]
        for x in [*np.arange(0, 3, 0.1), *np.arange(3, 0, -0.1)]
    ]
    assert min(novelties[10:30]) > 0.99 and max(novelties[40:]) < 0.01
