"""The range of returns that C51's support is fitted to."""

import numpy as np

from rover_dqn.core.steps import StepBatch
from rover_dqn.learning.algorithms.value_support import ReturnRange


def test_return_range_covers_a_gain_that_follows_a_cost():
    return_range, zeros, false = ReturnRange(1, gamma=1), np.zeros(1, int), np.zeros(1, bool)
    for reward in (-8, -8, 12, 4):
        batch = StepBatch(zeros, {}, zeros, np.array([reward]), false, false, false, {})
        return_range.add_steps(batch)
    assert (return_range.low, return_range.high) == (-20, 20)
