"""The lifelong part of the intrinsic reward."""

from torch import tensor

from rover_dqn.learning.exploration.intrinsic_reward import compute_lifelong_multiplier


def test_lifelong_multiplier_is_clipped_standard_score_plus_one():
    multipliers = compute_lifelong_multiplier(tensor([0.0, 3, 99]), tensor(2), tensor(0.5))
    assert multipliers.tolist() == [1, 3, 5]
