"""The NoisyNet layer."""

import torch

from rover_dqn.learning.networks.noisy_linear import NoisyLinear, set_noise_generator


def test_noise_is_factorized_resampled_and_independent_of_training_mode():
    layer, inputs = NoisyLinear(4, 3, sigma=0.5).eval(), torch.rand(2, 4)
    mean = inputs @ layer.weight.T + layer.bias
    assert torch.allclose(layer.train()(inputs), mean) and (layer.weight_sigma == 0.25).all()

    set_noise_generator(layer.eval(), torch.Generator().manual_seed(1))
    normal = torch.randn(7, generator=torch.Generator().manual_seed(1))
    input_noise, output_noise = (normal.sign() * normal.abs().sqrt()).split([4, 3])
    expected = mean + 0.25 * (inputs @ torch.outer(input_noise, output_noise) + output_noise)
    assert torch.allclose(layer(inputs), expected, atol=1e-6)
    assert not torch.allclose(layer(inputs), expected)
