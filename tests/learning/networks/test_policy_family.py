"""The parameters of Agent57's policies."""

import numpy as np

from rover_dqn.learning.networks.policy_family import compute_betas_and_gammas
from rover_dqn.learning.options import PolicyFamilyOptions


def test_policy_family_has_increasing_betas_and_decreasing_gammas():
    options = PolicyFamilyOptions(policies=4, gamma=0.999, explorer_horizon=0.001)
    np.testing.assert_allclose(
        compute_betas_and_gammas(options), [[0, 0.15, 0.3, 0.3], [0.999, 0.99, 0.9, 0]], atol=1e-4
    )
