"""A linear layer with optional learned noise on its weights (NoisyNet)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NoisyLinear(nn.Linear):
    """If `sigma` > 0 and `noise_generator` is set, each pass samples new factorized noise."""

    def __init__(self, in_features: int, out_features: int, sigma: float = 0) -> None:
        super().__init__(in_features, out_features)
        self.is_noisy = sigma > 0
        self.noise_generator: torch.Generator | None = None
        if self.is_noisy:
            initial_sigma = sigma / in_features**0.5
            self.weight_sigma = nn.Parameter(torch.full((out_features, in_features), initial_sigma))
            self.bias_sigma = nn.Parameter(torch.full((out_features,), initial_sigma))

    def forward(self, features: Tensor) -> Tensor:
        if not self.is_noisy or self.noise_generator is None:
            return super().forward(features)
        sizes = [self.in_features, self.out_features]
        normal = torch.randn(sum(sizes), generator=self.noise_generator, device=features.device)
        noise = normal.abs().sqrt_().copysign_(normal)
        input_noise, output_noise = noise.split(sizes)
        weight = torch.addcmul(self.weight, self.weight_sigma * input_noise, output_noise[:, None])
        bias = torch.addcmul(self.bias, self.bias_sigma, output_noise)
        return functional.linear(features, weight, bias)


def set_noise_generator(network: nn.Module, noise_generator: torch.Generator | None) -> None:
    """Set the generator of each `NoisyLinear` in `network`. None selects the mean weights."""
    for layer in network.modules():
        if isinstance(layer, NoisyLinear):
            layer.noise_generator = noise_generator
