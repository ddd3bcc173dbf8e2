"""The numerical robustness of the sum tree."""

import numpy as np
import pytest

from rover_dqn.learning.replay.sum_tree import SumTree


class ExtremeGenerator:
    """Alternates between the smallest and the largest value that `random` can return."""

    def random(self, count):
        return np.resize([0, np.nextafter(1, 0)], count)


def test_sum_tree_does_not_drift_or_sample_a_zero_weight():
    tree, rng = SumTree(1000), np.random.default_rng(0)
    weights = 10 ** rng.uniform(-12, 12, 10**6) * (rng.random(10**6) < 0.5)
    tree.set_weights(rng.integers(1000, size=10**6), weights)
    large_indices = np.flatnonzero(tree.weights > 1e-6)
    tree.set_weights(large_indices, np.zeros(len(large_indices)))
    assert tree.total_weight == pytest.approx(tree.weights.sum(), rel=1e-14, abs=0)
    assert tree.weights[tree.sample_indices(10**5, rng)].all()
    assert tree.weights[tree.sample_indices(8, ExtremeGenerator())].all()
