"""The parameters of Agent57's family of policies."""

import numpy as np

from rover_dqn.learning.options import PolicyFamilyOptions


def compute_betas_and_gammas(options: PolicyFamilyOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return each policy's intrinsic reward weight and discount factor. The first weight is 0."""
    logits = np.linspace(-10, 10, max(options.policies - 1, 1))
    betas = options.novelty_weight / (1 + np.exp(-logits))
    betas = np.append(betas, options.novelty_weight)[: options.policies]
    betas[0] = 0
    horizon_fractions = options.explorer_horizon ** np.linspace(0, 1, options.policies)
    return betas, (1 - (1 - options.gamma) / horizon_fractions).clip(0)
