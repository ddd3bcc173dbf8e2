"""R2D2's value rescaling."""

import numpy as np
import torch

from rover_dqn.learning.networks.value_rescaling import invert_rescaling, rescale_values


def test_rescaling_matches_formula():
    values = torch.tensor([0.0, 3, -8, 99])
    np.testing.assert_allclose(rescale_values(values), [0, 1.003, -2.008, 9.099], 1e-6)


def test_inverse_is_accurate_at_all_magnitudes():
    magnitudes = torch.logspace(-8, 6, 200)
    for values in (magnitudes, -magnitudes):
        np.testing.assert_allclose(invert_rescaling(rescale_values(values)), values, 2e-6)
