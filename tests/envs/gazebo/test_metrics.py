import numpy as np
import pytest

from rover_dqn.envs.gazebo.metrics import (
    CoverageTracker,
    compute_barn_scores,
    compute_spl,
    compute_time_limits,
)


@pytest.mark.parametrize(
    ("total_distance", "corridor_length", "expected"),
    [(10.5, 10.5, True), (9.8, 9.8, False), (30, 9, False)],
)
def test_coverage_threshold_requires_distance_and_cells(total_distance, corridor_length, expected):
    tracker = CoverageTracker(1)
    for distance in np.arange(0, total_distance, 0.05):
        x = corridor_length - abs(corridor_length - distance % (2 * corridor_length))
        tracker.update_coverage(np.array([[x, 0.1]]), np.array([distance == 0]))
    assert tracker.meets_coverage_threshold[0] == expected


def test_goal_metrics_match_their_definitions():
    info = {
        "arrived": np.array([True, True, True, False]),
        "path_length": np.array([4, 10, 12, 10]),
        "goal_tolerance": np.ones(4),
        "metres": np.array([2.9, 18, 11, 9]),
        "pace": np.array([1, 1, 0.5, 1]),
    }
    assert compute_spl(info).tolist() == [1, 0.5, 1, 0]
    assert compute_barn_scores(info, np.array([3, 20, 99, 20])).tolist() == [0.5, 0.25, 0.125, 0]
    assert compute_time_limits(info).tolist() == [60, 120, 288, 120]
